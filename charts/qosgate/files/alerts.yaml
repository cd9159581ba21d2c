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
