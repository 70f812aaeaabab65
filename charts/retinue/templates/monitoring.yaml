{{- define "retinue.monitoringMetadata" -}}
{{- $metadata := include "retinue.metadata" (initial .) | fromYaml }}
{{- merge $metadata (dict "labels" (last .).labels) | toYaml }}
{{- end }}

{{- with .Values.monitoring }}
{{- if .serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "retinue.monitoringMetadata" (list $ "metrics" .serviceMonitor) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "retinue.releaseSelector" $ | nindent 6 }}
  endpoints:
    - port: metrics
      relabelings:
        - sourceLabels: [__meta_kubernetes_service_label_app_kubernetes_io_component]
          targetLabel: role
{{- end }}
{{- if .alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "retinue.monitoringMetadata" (list $ "alerts" .alerts) | nindent 2 }}
spec:
  {{- $.Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "retinue.monitoringMetadata" (list $ "dashboard" .dashboard) | nindent 2 }}
data:
  retinue.json: {{ $.Files.Get "files/dashboard.json" | toJson }}
{{- end }}
{{- end }}
