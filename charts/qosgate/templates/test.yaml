apiVersion: v1
kind: Pod
metadata:
  name: {{ include "qosgate.name" . }}-test
  namespace: {{ quote .Release.Namespace }}
  labels: {app.kubernetes.io/name: qosgate, app.kubernetes.io/component: test}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  {{- include "qosgate.podSpec" . | nindent 2 }}
  restartPolicy: Never
  automountServiceAccountToken: false
  containers:
    - name: review
      {{- include "qosgate.container" . | nindent 6 }}
      command: [python, -c, {{ .Files.Get "files/smoke_test.py" | quote }}]
      args:
        - {{ include "qosgate.host" . }}
        - $({{ include "qosgate.name" . | upper | replace "-" "_" }}_SERVICE_HOST)
      env:
        - name: CA
          {{- if eq .Values.tls.mode "existingSecret" }}
          value: {{ quote .Values.tls.caBundle }}
          {{- else }}
          valueFrom:
            secretKeyRef: {name: {{ include "qosgate.secretName" . }}, key: ca.crt}
          {{- end }}
