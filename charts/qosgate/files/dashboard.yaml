title: qosgate
uid: qosgate
schemaVersion: 39
time: {from: now-6h, to: now}
templating:
  list:
    - {name: datasource, type: datasource, query: prometheus}
panels:
  - title: Pods judged per minute, by QoS class before and after
    type: timeseries
    datasource: &prometheus {type: prometheus, uid: "${datasource}"}
    gridPos: {x: 0, "y": 0, w: 12, h: 8}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: sum by (qos_before, qos_after) (rate(qosgate_pods_total[$__rate_interval])) * 60
        legendFormat: "{{qos_before}} to {{qos_after}}"
  - title: CPU limits removed, raised and kept per minute
    type: timeseries
    datasource: *prometheus
    gridPos: {x: 12, "y": 0, w: 12, h: 8}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: sum by (fate, mode) (rate(qosgate_cpu_limits_total[$__rate_interval])) * 60
        legendFormat: "{{fate}} ({{mode}})"
  - title: Why limits are kept, per minute
    type: timeseries
    datasource: *prometheus
    gridPos: {x: 0, "y": 8, w: 12, h: 8}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: sum by (reason) (rate(qosgate_findings_total{rule="cpuLimit", outcome="kept"}[$__rate_interval])) * 60
        legendFormat: "{{reason}}"
  - title: Violations per minute, by namespace
    type: timeseries
    datasource: *prometheus
    gridPos: {x: 12, "y": 8, w: 12, h: 8}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: topk(10, sum by (namespace, rule, mode) (rate(qosgate_findings_total{outcome="denied"}[$__rate_interval]))) * 60
        legendFormat: "{{namespace}}: {{rule}} ({{mode}})"
  - title: Reviews
    type: timeseries
    datasource: *prometheus
    gridPos: {x: 0, "y": 16, w: 12, h: 8}
    fieldConfig: {defaults: {unit: reqps}}
    targets:
      - refId: A
        expr: sum by (endpoint, result) (rate(qosgate_reviews_total[$__rate_interval]))
        legendFormat: "{{endpoint}} {{result}}"
  - title: Time in qosgate, 99th percentile
    type: timeseries
    datasource: *prometheus
    gridPos: {x: 12, "y": 16, w: 12, h: 8}
    fieldConfig: {defaults: {unit: s}}
    targets:
      - refId: A
        expr: histogram_quantile(0.99, sum by (endpoint, le) (rate(qosgate_review_duration_seconds_bucket[$__rate_interval])))
        legendFormat: "{{endpoint}}"
  - title: Calls that the API server failed open
    type: timeseries
    datasource: *prometheus
    gridPos: {x: 0, "y": 24, w: 12, h: 8}
    fieldConfig: {defaults: {unit: reqps}}
    targets:
      - refId: A
        expr: sum by (name) (rate(apiserver_admission_webhook_fail_open_count{name=~".+[.]qosgate[.]io"}[$__rate_interval]))
        legendFormat: "{{name}}"
  - title: Replicas
    type: timeseries
    datasource: *prometheus
    gridPos: {x: 12, "y": 24, w: 12, h: 8}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: count by (hash, mode) (qosgate_policy_info)
        legendFormat: "on policy {{hash}} ({{mode}})"
      - refId: B
        expr: sum(qosgate_policy_refused)
        legendFormat: "refusing the stored policy"
      - refId: C
        expr: sum(max without (resource) (qosgate_cache_stale))
        legendFormat: "with a stale cache"
  - title: Which namespaces keep limits, and why
    description: >-
      Containers of new pods that kept their CPU limit, since each replica started. In audit mode, those that would.
      `qosgate plan -n NAMESPACE` gives the remedy.
    type: table
    datasource: *prometheus
    gridPos: {x: 0, "y": 32, w: 24, h: 10}
    options: {sortBy: [{displayName: Containers, desc: true}]}
    transformations:
      - {id: organize, options: {excludeByName: {Time: true}, renameByName: {Value: Containers}}}
    targets:
      # Not increase(), which misses the first pod of each series, and so any namespace that has had only one.
      - refId: A
        expr: sum by (namespace, reason, mode) (max_over_time(qosgate_findings_total{rule="cpuLimit", outcome=~"kept|exempt"}[$__range]))
        format: table
        instant: true
  # The fleet, from cAdvisor's and kube-state-metrics' series.
  - title: Running containers with a CPU limit, by namespace
    type: timeseries
    datasource: *prometheus
    gridPos: {x: 0, "y": 42, w: 24, h: 8}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: |-
          count by (namespace) (
            max by (namespace, pod, container) ({__name__=~"kube_pod_(init_)?container_status_running"} == 1)
            and on (namespace, pod, container) {__name__=~"kube_pod_(init_)?container_resource_limits", resource="cpu"}
          )
          or 0 * count by (namespace) (max by (namespace, pod, container) ({__name__=~"kube_pod_(init_)?container_status_running"} == 1))
        legendFormat: "{{namespace}}"
  - title: The most throttled containers
    type: timeseries
    datasource: *prometheus
    gridPos: {x: 0, "y": 50, w: 12, h: 8}
    fieldConfig: {defaults: {unit: percentunit}}
    targets:
      - refId: A
        expr: |-
          topk(10, max by (namespace, pod, container) (
            rate(container_cpu_cfs_throttled_periods_total{container!="", container!="POD"}[10m])
            / (rate(container_cpu_cfs_periods_total[10m]) > 1)
          ) > 0.01)
        legendFormat: "{{namespace}}/{{pod}}: {{container}}"
  - title: Restarts an hour of containers with no CPU limit
    type: timeseries
    datasource: *prometheus
    gridPos: {x: 12, "y": 50, w: 12, h: 8}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: |-
          topk(10, max by (namespace, pod, container) (
            increase(kube_pod_container_status_restarts_total[1h]) or increase(kube_pod_init_container_status_restarts_total[1h])
          ) > 0 and on (namespace, pod) kube_pod_info unless on (namespace, pod, container) (
            kube_pod_container_resource_limits{resource="cpu"} or kube_pod_init_container_resource_limits{resource="cpu"}
          ))
        legendFormat: "{{namespace}}/{{pod}}: {{container}}"
  - title: CPU in use, by pool
    type: timeseries
    datasource: *prometheus
    gridPos: {x: 0, "y": 58, w: 12, h: 8}
    fieldConfig: {defaults: {unit: percentunit}}
    targets:
      - refId: A
        expr: |-
          topk(10, sum by (pool) (
            sum by (node) (
              max by (namespace, pod, container) (rate(container_cpu_usage_seconds_total{container!="", container!="POD"}[10m]))
              * on (namespace, pod) group_left (node) topk by (namespace, pod) (1, max by (namespace, pod, node) (kube_pod_info))
            ) * on (node) group_left (pool)
            max by (node, pool) (label_replace(label_join(kube_node_labels or on (node) kube_node_info, "pool", "/",
              "label_karpenter_sh_nodepool", "label_cloud_google_com_gke_nodepool", "label_eks_amazonaws_com_nodegroup",
              "label_kubernetes_azure_com_agentpool", "node"), "pool", "$1", "pool", "/*([^/]+).*"))
          ) / sum by (pool) (
            max by (node) (kube_node_status_allocatable{resource="cpu"}) * on (node) group_left (pool)
            max by (node, pool) (label_replace(label_join(kube_node_labels or on (node) kube_node_info, "pool", "/",
              "label_karpenter_sh_nodepool", "label_cloud_google_com_gke_nodepool", "label_eks_amazonaws_com_nodegroup",
              "label_kubernetes_azure_com_agentpool", "node"), "pool", "$1", "pool", "/*([^/]+).*"))
          ))
        legendFormat: "{{pool}}"
  - title: Cores used by containers at over twice their request
    type: timeseries
    datasource: *prometheus
    gridPos: {x: 12, "y": 58, w: 12, h: 8}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: |-
          topk(10, (
            max by (namespace, pod, container) (rate(container_cpu_usage_seconds_total{container!="", container!="POD"}[10m]))
            * on (namespace, pod) group_left (node) topk by (namespace, pod) (1, max by (namespace, pod, node) (kube_pod_info))
          ) > 0.1 unless on (namespace, pod, container) (
            max by (namespace, pod, container) (rate(container_cpu_usage_seconds_total[10m])) <= 2 *
            max by (namespace, pod, container) (kube_pod_container_resource_requests{resource="cpu"} or kube_pod_init_container_resource_requests{resource="cpu"})
          ))
        legendFormat: "{{namespace}}/{{pod}}: {{container}} on {{node}}"
