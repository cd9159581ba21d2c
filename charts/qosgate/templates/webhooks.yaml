{{- define "qosgate.configurationMetadata" -}}
name: {{ include "qosgate.configurationName" . }}
labels:
  {{- include "qosgate.labels" . | nindent 2 }}
annotations:
  # Or AKS would edit each namespaceSelector, and Helm 4's next upgrade or rollback would conflict with that.
  admissions.enforcer/disabled: "true"
{{- if eq .Values.tls.mode "certManager" }}
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "qosgate.name" . }}
{{- end }}
{{- end -}}

{{- /* Takes the root context and an endpoint. */}}
{{- define "qosgate.call" -}}
{{- $root := first . -}}
clientConfig:
  service:
    name: {{ include "qosgate.name" $root }}
    namespace: {{ $root.Release.Namespace | quote }}
    path: {{ last . }}
    port: 443
  {{- if eq $root.Values.tls.mode "existingSecret" }}
  caBundle: {{ required "tls.mode existingSecret needs tls.caBundle" $root.Values.tls.caBundle | b64enc }}
  {{- end }}
admissionReviewVersions: [v1]
sideEffects: None
timeoutSeconds: {{ $root.Values.webhook.timeoutSeconds }}
{{- end -}}

{{- define "qosgate.includedNamespaces" -}}
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ include "qosgate.excludedNamespaces" . }}
{{- end -}}

{{- define "qosgate.podCalls" -}}
{{ include "qosgate.includedNamespaces" . }}
rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
  - {apiGroups: [""], apiVersions: [v1], resources: [pods/resize], operations: [UPDATE], scope: Namespaced}
matchConditions:
  - name: not-a-mirror-pod
    expression: >-
      !(request.userInfo.username.startsWith('system:node:')
      && has(object.metadata.annotations) && 'kubernetes.io/config.mirror' in object.metadata.annotations)
{{- end -}}

apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "qosgate.configurationMetadata" . | nindent 2 }}
webhooks:
  - name: mutate.qosgate.io
    {{- include "qosgate.call" (list . "/mutate") | nindent 4 }}
    {{- include "qosgate.podCalls" . | nindent 4 }}
    failurePolicy: {{ .Values.webhook.mutationFailurePolicy }}
    reinvocationPolicy: IfNeeded
  - name: reapply.qosgate.io
    {{- include "qosgate.call" (list . "/mutate") | nindent 4 }}
    {{- include "qosgate.includedNamespaces" . | nindent 4 }}
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE], scope: Namespaced}
    matchConditions:
      - name: annotated
        expression: has(oldObject.metadata.annotations)
      - name: undoes-the-patch
        # A quota file loses its annotation, or the spec of a patched pod with no controller changes.
        expression: >-
          oldObject.metadata.annotations.exists(key, key.startsWith('qosgate.io/cpu-')
            && object.metadata.?annotations[?key].orValue('') != oldObject.metadata.annotations[key])
          || ('qosgate.io/changes' in oldObject.metadata.annotations
            && !oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))
            && object.spec != oldObject.spec)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "qosgate.configurationMetadata" . | nindent 2 }}
webhooks:
  - name: validate.qosgate.io
    {{- include "qosgate.call" (list . "/validate") | nindent 4 }}
    {{- include "qosgate.podCalls" . | nindent 4 }}
    failurePolicy: {{ .Values.webhook.failurePolicy }}
  - name: workloads.qosgate.io
    {{- include "qosgate.call" (list . "/validate") | nindent 4 }}
    {{- include "qosgate.includedNamespaces" . | nindent 4 }}
    failurePolicy: Ignore
    rules:
      - apiGroups: ["", apps, batch]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets, replicasets, replicationcontrollers, jobs, cronjobs]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    matchConditions:
      - name: not-made-by-another-workload
        expression: >-
          !has(object.metadata.ownerReferences)
          || !object.metadata.ownerReferences.exists(owner, owner.kind in ['Deployment', 'CronJob'])
      - name: template-is-new
        expression: >-
          oldObject == null || (has(object.spec.jobTemplate)
          ? object.spec.jobTemplate != oldObject.spec.jobTemplate
          : has(object.spec.template) && object.spec.template != oldObject.spec.template)
  # Always fails open: a replica with no good policy is not ready, and the policy must still be editable.
  - name: policy.qosgate.io
    {{- include "qosgate.call" (list . "/validate") | nindent 4 }}
    failurePolicy: Ignore
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE], scope: Namespaced}
    matchConditions:
      - name: the-policy
        expression: has(object.metadata.name) && object.metadata.name == {{ include "qosgate.configMapName" . | squote }}
