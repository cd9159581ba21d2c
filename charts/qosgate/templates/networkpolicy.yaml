{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "qosgate.metadata" (list . "") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "qosgate.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ .Values.port }}}]
      {{- with .Values.networkPolicy.apiServerCidrs }}
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: qosgate, app.kubernetes.io/component: test}
        {{- range . }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- end }}
      {{- end }}
    - ports: [{port: {{ .Values.metricsPort }}}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
{{- end }}
