{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "matchwatch.metadata" . | nindent 2 }}
    {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "matchwatch.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: metrics, interval: 15s}
{{- end }}
{{- with $monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "matchwatch.metadata" $ | nindent 2 }}
    {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- nindent 2 . }}
{{- end }}
{{- with $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "matchwatch.name" $ }}-dashboard
  labels:
    {{- include "matchwatch.instance" $ | nindent 4 }}
    grafana_dashboard: "1"
data:
  matchwatch.json: {{ toJson . }}
{{- end }}
