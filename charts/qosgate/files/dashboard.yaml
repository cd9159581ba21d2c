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
