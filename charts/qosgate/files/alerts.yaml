groups:
  - name: qosgate
    rules:
      # The API server's counters appear only with their first failure, which increase() alone would miss.
      - alert: QosgateFailingOpen
        expr: >-
          sum by (name) (
            increase(apiserver_admission_webhook_fail_open_count{name=~".+[.]qosgate[.]io"}[10m]) > 0
            or (apiserver_admission_webhook_fail_open_count{name=~".+[.]qosgate[.]io"}
                unless apiserver_admission_webhook_fail_open_count offset 10m)
          )
        labels: {severity: warning}
        annotations:
          summary: The API server could not reach {{ $labels.name }} and went on without it.
          description: Pods were admitted unpatched or unchecked. `qosgate scan` lists them.
      - alert: QosgateRefusingPods
        expr: >-
          sum by (name) (
            increase(apiserver_admission_webhook_rejection_count{name=~".+[.]qosgate[.]io", error_type!="no_error"}[10m]) > 0
            or (apiserver_admission_webhook_rejection_count{name=~".+[.]qosgate[.]io", error_type!="no_error"}
                unless apiserver_admission_webhook_rejection_count offset 10m)
          )
        labels: {severity: critical}
        annotations:
          summary: Pods are refused because calls to {{ $labels.name }} fail, not because of the policy.
      - alert: QosgateDown
        expr: absent(qosgate_policy_info)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica of qosgate is running with a policy.
      - alert: QosgatePolicyRefused
        expr: max(qosgate_policy_refused) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The stored policy is invalid or gone.
          description: Running replicas keep the last good one, but a new replica will not become ready.
      - alert: QosgateCacheStale
        expr: max by (resource) (qosgate_cache_stale) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: qosgate cannot watch {{ $labels.resource }}.
          description: Its log says why. Without namespaces, quotas, LimitRanges, Events or nodes, it keeps every CPU limit. Without DaemonSets, it raises those that it would remove.
      - alert: QosgateBackedOff
        expr: >-
          max by (namespace) (qosgate_refusals) > 0
          and on (namespace) qosgate_findings_total{reason="refused", mode="enforce"} > 0
        labels: {severity: warning}
        annotations:
          summary: Something refuses pods in {{ $labels.namespace }}, so qosgate leaves them their CPU limits.
          description: "`qosgate scan` quotes the refusal."
      - alert: QosgateNodesKeepLimits
        # Nodes on cgroup v1 are no obstacle where the policy says so, so those count only once a limit has been kept.
        expr: >-
          max by (state) (qosgate_nodes{state=~"failed|unproven"}) > 0
          or max by (state) (qosgate_nodes{state="v1"}) > 0
          and on () sum(increase(qosgate_findings_total{reason="cannot-pin"}[1h])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Pods that may run on {{ $value }} nodes keep their CPU limits, as those nodes are {{ $labels.state }}.
          description: "`qosgate scan` names the nodes and the remedy."
      - alert: QosgateCertificateUpkeepFailing
        expr: max(qosgate_certificate_upkeep_failing) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: qosgate can neither rotate its certificate nor restore its caBundle.
          description: Its log says why. If the TLS Secret was deleted, `helm upgrade` brings it back.
      - alert: QosgateCertificateExpiring
        expr: min(qosgate_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: qosgate's serving certificate expires in {{ $value | humanizeDuration }}.
  # From cAdvisor's and kube-state-metrics' series. A node whose pool is not among its exported labels is its own pool.
  - name: qosgate-fleet
    rules:
      - alert: QosgateContainerThrottled
        # Only while it runs in a tenth of the periods or more, since the share of a few says little.
        expr: |-
          max by (namespace, pod, container) (
            rate(container_cpu_cfs_throttled_periods_total{container!="", container!="POD"}[10m])
            / (rate(container_cpu_cfs_periods_total[10m]) > 1)
          ) > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.namespace }}/{{ $labels.pod }}: {{ $labels.container }} is throttled in
            {{ $value | humanizePercentage }} of its periods.
          description: >-
            `qosgate top -n {{ $labels.namespace }}` says what holds its limit, and
            `qosgate rollout start -n {{ $labels.namespace }}` relieves it if nothing does.
      - alert: QosgateUnlimitedContainerFailing
        # The last part is for a Job's pods, which are replaced and not restarted.
        expr: |-
          max by (namespace, pod, container) (
            increase(kube_pod_container_status_restarts_total[1h]) or increase(kube_pod_init_container_status_restarts_total[1h])
          ) > 2.5
          and
          max by (namespace, pod, container) (
            increase(kube_pod_container_status_restarts_total[20m]) or increase(kube_pod_init_container_status_restarts_total[20m])
          ) > 0
          and on (namespace, pod) kube_pod_info
          unless on (namespace, pod, container) (
            kube_pod_container_resource_limits{resource="cpu"} or kube_pod_init_container_resource_limits{resource="cpu"}
          )
          or count by (namespace, container) (
            max by (namespace, pod, container) (kube_pod_container_status_terminated_reason{reason="OOMKilled"} == 1)
            unless on (namespace, pod, container) kube_pod_container_status_terminated_reason{reason="OOMKilled"} offset 1h == 1
            unless on (namespace, pod, container) kube_pod_container_resource_limits{resource="cpu"}
          ) > 2.5
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.namespace }}{{ with $labels.pod }}/{{ . }}{{ end }}: {{ $labels.container }} has no CPU limit, and keeps
            being killed or restarting.
          description: >-
            `qosgate rollout status -n {{ $labels.namespace }}` says whether qosgate removed the limit, and gives the command
            that puts it back.
      - alert: QosgatePoolShortOfCpu
        expr: |-
          sum by (pool) (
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
          ) > 0.85
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Pods use {{ $value | humanizePercentage }} of the CPU of {{ $labels.pool }}.
          description: >-
            There a container gets only what it requests. `qosgate top -A` lists those that use far more. Raise their
            requests, so that the scheduler spreads them and the autoscaler adds nodes.
      - alert: QosgateContainerAboveRequest
        expr: |-
          (
            (
              max by (namespace, pod, container) (rate(container_cpu_usage_seconds_total{container!="", container!="POD"}[10m]))
              * on (namespace, pod) group_left (node) topk by (namespace, pod) (1, max by (namespace, pod, node) (kube_pod_info))
            ) > 0.1 unless on (namespace, pod, container) (
              max by (namespace, pod, container) (rate(container_cpu_usage_seconds_total[10m])) <= 2 *
              max by (namespace, pod, container) (kube_pod_container_resource_requests{resource="cpu"} or kube_pod_init_container_resource_requests{resource="cpu"})
            )
          ) * on (node) group_left (pool)
          max by (node, pool) (label_replace(label_join(kube_node_labels or on (node) kube_node_info, "pool", "/",
            "label_karpenter_sh_nodepool", "label_cloud_google_com_gke_nodepool", "label_eks_amazonaws_com_nodegroup",
            "label_kubernetes_azure_com_agentpool", "node"), "pool", "$1", "pool", "/*([^/]+).*"))
          and on (pool)
          sum by (pool) (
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
          ) > 0.85
        for: 30m
        labels: {severity: info}
        annotations:
          summary: >-
            {{ $labels.namespace }}/{{ $labels.pod }}: {{ $labels.container }} uses {{ $value | humanize }} cores, which is
            over twice its request, and {{ $labels.pool }} is short of CPU.
          description: Raise its CPU request. `qosgate report -n {{ $labels.namespace }}` suggests one.
      - alert: QosgateLimitsReturned
        # The share of a namespace's running containers that have a limit is half higher than a day ago.
        expr: |-
          count by (namespace) (
            max by (namespace, pod, container) ({__name__=~"kube_pod_(init_)?container_status_running"} == 1)
            and on (namespace, pod, container) {__name__=~"kube_pod_(init_)?container_resource_limits", resource="cpu"}
          ) / count by (namespace) (max by (namespace, pod, container) ({__name__=~"kube_pod_(init_)?container_status_running"} == 1))
          - (
            count by (namespace) (
              max by (namespace, pod, container) ({__name__=~"kube_pod_(init_)?container_status_running"} offset 1d == 1)
              and on (namespace, pod, container) {__name__=~"kube_pod_(init_)?container_resource_limits", resource="cpu"} offset 1d
            ) or 0 * count by (namespace) (max by (namespace, pod, container) ({__name__=~"kube_pod_(init_)?container_status_running"} offset 1d == 1))
          ) / count by (namespace) (max by (namespace, pod, container) ({__name__=~"kube_pod_(init_)?container_status_running"} offset 1d == 1)) > 0.5
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Most containers in {{ $labels.namespace }} have CPU limits again.
          description: >-
            Unless that was an undo, `qosgate scan -n {{ $labels.namespace }}` says why: a lost label, a new quota, or pods
            that were created while qosgate was down.
