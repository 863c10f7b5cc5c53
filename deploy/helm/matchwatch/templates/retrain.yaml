{{- $retrain := .Values.retrain }}
{{- if and $retrain.models (not .Values.models.existingClaim) }}
{{- fail "retraining writes the model, so it needs models.existingClaim" }}
{{- end }}
{{- $kafka := mergeOverwrite (deepCopy .Values.kafka) $retrain.kafka }}
{{- $settings := mergeOverwrite (deepCopy .Values.settings) $retrain.settings }}
{{- $tag := $retrain.imageTag | default (printf "%s-train" (include "matchwatch.tag" .)) }}
{{- $with := dict "root" . "kafka" $kafka "settings" $settings "tag" $tag "readOnly" false }}
{{- range $retrain.models }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "matchwatch.name" $ }}-retrain-{{ sha256sum . | trunc 6 }}
  labels:
    {{- include "matchwatch.instance" $ | nindent 4 }}
spec:
  schedule: {{ quote $retrain.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: {{ int $retrain.deadlineSeconds }}
      template:
        metadata:
          labels:
            {{- include "matchwatch.instance" $ | nindent 12 }}
            app.kubernetes.io/component: retrain
        spec:
          {{- include "matchwatch.pod" $with | nindent 10 }}
          restartPolicy: Never
          containers:
            - name: retrain
              {{- /* Keeping the current model is no failure of the job. */}}
              args: [retrain, --model, {{ printf "/models/%s" . | quote }}, --kept-status, "0"]
              {{- include "matchwatch.container" $with | nindent 14 }}
              resources: {{ toJson $retrain.resources }}
{{- end }}
