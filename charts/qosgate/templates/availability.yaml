apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "qosgate.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "qosgate.selectorLabels" . | nindent 6 }}
{{- if .Values.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "qosgate.metadata" (list . "") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "qosgate.name" . }}}
  minReplicas: {{ .Values.replicas }}
  maxReplicas: {{ max .Values.replicas .Values.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: {{ quote .Values.autoscaling.cpuTarget }}}
{{- end }}
