{{- $name := include "qosgate.name" . }}
{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "qosgate.metadata" (list . "" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "qosgate.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
      honorLabels: true # A finding's namespace is its pod's, not qosgate's.
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "qosgate.metadata" (list . "" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  groups:
    {{- range (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
    {{- $rules := list }}
    {{- range .rules }}
    {{- if not (has .alert ($.Values.prometheusRule.disabled | default list)) }}
    {{- $rules = append $rules . }}
    {{- end }}
    {{- end }}
    {{- if $rules }}
    {{- list (dict "name" .name "rules" $rules) | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
{{- if .Values.grafanaDashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "qosgate.metadata" (list . (printf "%s-dashboard" $name) .Values.grafanaDashboard.labels) | nindent 2 }}
data:
  qosgate.json: {{ .Files.Get "files/dashboard.yaml" | fromYaml | toJson | quote }}
{{- end }}
