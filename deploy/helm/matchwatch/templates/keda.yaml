{{- if .Values.keda.enabled }}
{{- $kafka := .Values.kafka }}
{{- $secrets := include "matchwatch.secrets" $kafka | fromYamlArray }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "matchwatch.metadata" . | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "matchwatch.name" . }}
  minReplicaCount: {{ .Values.keda.minReplicas }}
  maxReplicaCount: {{ .Values.keda.maxReplicas }}
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: {{ quote $kafka.bootstrapServers }}
        consumerGroup: {{ quote $kafka.group }}
        topic: {{ quote $kafka.scoresTopic }}
        lagThreshold: {{ int .Values.keda.lagThreshold | quote }}
        offsetResetPolicy: earliest
        tls: {{ ternary "enable" "disable" $kafka.tls.enabled }}
        sasl: {{ get (dict "" "none" "PLAIN" "plaintext" "SCRAM-SHA-256" "scram_sha256" "SCRAM-SHA-512" "scram_sha512") $kafka.sasl.mechanism }}
{{- if $secrets }}
      authenticationRef:
        name: {{ include "matchwatch.name" . }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  {{- include "matchwatch.metadata" . | nindent 2 }}
spec:
  secretTargetRef:
    {{- range $secrets }}
    - {parameter: {{ .keda }}, name: {{ quote .secret }}, key: {{ .key }}}
    {{- end }}
    {{- with $kafka.sasl.secret }}
    - {parameter: username, name: {{ quote . }}, key: username}
    {{- end }}
{{- end }}
{{- end }}
