{{- define "qosgate.name" -}}
{{- ternary .Release.Name (printf "%s-qosgate" .Release.Name) (contains "qosgate" .Release.Name) | trunc 53 | trimSuffix "-" -}}
{{- end -}}

{{/* Mutating webhooks run in the order of their names, and this one should see the injected sidecars. */}}
{{- define "qosgate.configurationName" -}}
zz-{{ include "qosgate.name" . }}
{{- end -}}

{{- define "qosgate.configMapName" -}}
{{- .Values.existingConfigMap | default (printf "%s-policy" (include "qosgate.name" .)) -}}
{{- end -}}

{{- define "qosgate.secretName" -}}
{{- if eq .Values.tls.mode "existingSecret" -}}
{{- required "tls.mode existingSecret needs tls.secretName" .Values.tls.secretName -}}
{{- else -}}
{{- include "qosgate.name" . }}-{{ ternary "tls" "serving" (eq .Values.tls.mode "selfManaged") -}}
{{- end -}}
{{- end -}}

{{- define "qosgate.host" -}}
{{ include "qosgate.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "qosgate.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end -}}

{{- define "qosgate.selectorLabels" -}}
app.kubernetes.io/name: qosgate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: webhook
{{- end -}}

{{- define "qosgate.labels" -}}
{{ include "qosgate.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Takes the root context, a name (empty for the release's) and optionally more labels. */}}
{{- define "qosgate.metadata" -}}
{{- $root := first . -}}
name: {{ index . 1 | default (include "qosgate.name" $root) }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "qosgate.labels" $root | nindent 2 }}
  {{- range slice . 2 }}{{ range $key, $value := . }}
  {{ $key }}: {{ $value | quote }}
  {{- end }}{{ end }}
{{- end -}}

{{/* What the webhook's pods and the test's have in common. Together with the next, it passes `restricted`. */}}
{{- define "qosgate.podSpec" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with get $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "qosgate.container" -}}
image: {{ include "qosgate.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{- define "qosgate.policyText" -}}
{{- .Values.policyFile | default (printf "%s\n" (toYaml (.Values.policy | default dict))) -}}
{{- end -}}

{{/* The release's own namespace is among them, so that qosgate can always come back. */}}
{{- define "qosgate.excludedNamespaces" -}}
{{- $listed := (include "qosgate.policyText" . | fromYaml).excludedNamespaces -}}
{{- if kindIs "invalid" $listed }}{{ $listed = list "kube-system" "kube-node-lease" }}{{ end -}}
{{- append $listed .Release.Namespace | uniq | toJson -}}
{{- end -}}

{{/* Takes a value that is on by default. Under `helm upgrade --reuse-values`, a new one is unset. */}}
{{- define "qosgate.isOn" -}}
{{- if ne (toString .) "false" }}true{{ end -}}
{{- end -}}
