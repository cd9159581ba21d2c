{{- $name := printf "%s-policy" (include "qosgate.name" .) }}
{{- $text := include "qosgate.policyText" . }}
{{- with (fromYaml $text).Error }}{{ fail (printf "policyFile is not valid YAML: %s" .) }}{{ end }}
{{- $rendered := sha256sum $text }}
{{- $live := lookup "v1" "ConfigMap" .Release.Namespace $name }}

{{- /* Helm would overwrite or delete a hand edit without a word. `lookup` is empty in `helm template`. */}}
{{- with dig "metadata" "annotations" "qosgate.io/rendered-sha256" "" $live }}
  {{- if eq $.Values.existingConfigMap $name }}
    {{- fail (printf "existingConfigMap cannot be %s, which this upgrade would delete. Copy it to another name first." $name) }}
  {{- end }}
  {{- $liveText := dig "data" "policy.yaml" "" $live }}
  {{- $successor := $text }}
  {{- with $.Values.existingConfigMap }}
    {{- $successor = dig "data" "policy.yaml" "" (lookup "v1" "ConfigMap" $.Release.Namespace .) }}
  {{- end }}
  {{- $edit := printf "edit-%s" (sha256sum $liveText | trunc 8) }}
  {{- if deepEqual (fromYaml $liveText) (fromYaml $successor) }}
    {{- /* Comments that are not in the values remain a hand edit. */}}
    {{- if and (ne . (sha256sum $liveText)) (ne $liveText $text) }}
      {{- $text = $liveText }}
      {{- $rendered = ternary . (sha256sum $text) (contains "#" $text) }}
    {{- end }}
  {{- else if and (ne . (sha256sum $liveText)) (ne $.Values.discardPolicyEdit $edit) }}
    {{- fail (printf "ConfigMap %s was edited by hand, and this upgrade would undo that. Copy the edit into your values, or into a ConfigMap that you name in existingConfigMap, or drop it with --set discardPolicyEdit=%s (and, in Helm 4, --force-conflicts)." $name $edit) }}
  {{- end }}
{{- end }}

{{- if not .Values.existingConfigMap }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "qosgate.metadata" (list . $name) | nindent 2 }}
  annotations:
    qosgate.io/rendered-sha256: {{ quote $rendered }}
    qosgate.io/value: {{ if .Values.policyFile }}policyFile{{ else }}policy{{ end }}
{{ toYaml (dict "data" (dict "policy.yaml" $text)) }}
{{- end }}
