apiVersion: v1
kind: Service
metadata:
  {{- include "qosgate.metadata" (list . "") | nindent 2 }}
spec:
  selector:
    {{- include "qosgate.selectorLabels" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https, protocol: TCP}
    - {name: metrics, port: 8080, targetPort: metrics, protocol: TCP}
