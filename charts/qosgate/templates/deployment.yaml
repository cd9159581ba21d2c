{{- $selfManaged := eq .Values.tls.mode "selfManaged" }}
{{- if eq (int .Values.port) (int .Values.metricsPort) }}{{ fail "port and metricsPort must differ" }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "qosgate.metadata" (list . "") | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- else }}
  {{- /* Dropping the field from a running Deployment would scale it to one. */}}
  {{- with dig "spec" "replicas" 0 (lookup "apps/v1" "Deployment" .Release.Namespace (include "qosgate.name" .)) }}
  replicas: {{ . }}
  {{- end }}
  {{- end }}
  minReadySeconds: 3
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "qosgate.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "qosgate.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "qosgate.podSpec" . | nindent 6 }}
      serviceAccountName: {{ include "qosgate.name" . }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 10 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "qosgate.selectorLabels" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: qosgate
          {{- include "qosgate.container" . | nindent 10 }}
          args:
            - serve
            - --policy-configmap={{ .Release.Namespace }}/{{ include "qosgate.configMapName" . }}
            - --host=$(POD_IP)
            - --port={{ .Values.port }}
            - --metrics-port={{ .Values.metricsPort }}
            - --drain={{ .Values.drainSeconds }}
            {{- if include "qosgate.isOn" .Values.probeNodes }}
            - --probe-nodes={{ .Release.Namespace }}/$(POD_NAME)
            {{- end }}
            {{- if include "qosgate.isOn" .Values.podEvents }}
            - --pod-events
            {{- end }}
            {{- if $selfManaged }}
            - --tls-secret={{ .Release.Namespace }}/{{ include "qosgate.secretName" . }}
            - --tls-name={{ include "qosgate.host" . }}
            - --tls-overlap={{ int .Values.tls.overlapSeconds }}
            - --webhook-configuration={{ include "qosgate.configurationName" . }}
            {{- else }}
            - --tls-dir=/tls
            {{- end }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {apiVersion: v1, fieldPath: status.podIP}
            - name: POD_NAME
              valueFrom:
                fieldRef: {apiVersion: v1, fieldPath: metadata.name}
          ports:
            - {name: https, containerPort: {{ .Values.port }}, protocol: TCP}
            - {name: metrics, containerPort: {{ .Values.metricsPort }}, protocol: TCP}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 5
          {{- if not $selfManaged }}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: {{ include "qosgate.secretName" . | quote }}
          {{- end }}
