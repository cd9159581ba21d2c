{{- $name := include "qosgate.name" . }}
{{- if eq .Values.tls.mode "selfManaged" }}
# Empty, for the replicas to fill: RBAC can grant `update` on one name, but not `create`.
apiVersion: v1
kind: Secret
metadata:
  {{- include "qosgate.metadata" (list . (include "qosgate.secretName" .)) | nindent 2 }}
type: Opaque
{{- else if eq .Values.tls.mode "certManager" }}
{{- if not .Values.tls.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "qosgate.metadata" (list . (printf "%s-root" $name)) | nindent 2 }}
spec:
  selfSigned: {}
---
# A long-lived CA that keeps its key, so that renewing the serving certificate never changes what is trusted.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "qosgate.metadata" (list . (printf "%s-ca" $name)) | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }}-ca
  secretName: {{ $name }}-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "qosgate.metadata" (list . "") | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "qosgate.metadata" (list . "") | nindent 2 }}
spec:
  secretName: {{ include "qosgate.secretName" . }}
  dnsNames: [{{ include "qosgate.host" . }}]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{ .Values.tls.issuerRef | default (dict "kind" "Issuer" "name" $name) | toJson }}
{{- end }}
