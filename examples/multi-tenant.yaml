# Tenants pay for what they request, and may burst to a multiple of that. Kubernetes itself enforces both, through
# two objects in each tenant's namespace:
#
#   apiVersion: v1
#   kind: ResourceQuota
#   metadata: {name: contract}
#   spec:
#     hard: {requests.cpu: 20, requests.memory: 64Gi}  # Not limits.cpu, which would charge for a raised limit.
#   ---
#   apiVersion: v1
#   kind: LimitRange
#   metadata: {name: contract}
#   spec:
#     limits:
#       - {type: Container, maxLimitRequestRatio: {cpu: 4}}
#
# qosgate lifts each limit to that ratio, and never removes one. The platform's own namespaces lose theirs.
mode: enforce
rules:
  requests:
    missing: deny
  memoryLimit:
    missing: deny
  cpuLimit:
    action: raise
    ceiling: {factor: 100}  # So high that the LimitRange's ratio, or else half of the node, decides.
overrides:
  - name: platform
    match:
      namespaces: [platform-*, monitoring]
    rules:
      cpuLimit: {action: remove, ceiling: null}
