# Audit everywhere, and move one namespace at a time:
#   kubectl label namespace shop qosgate.io/mode=warn
#   qosgate rollout start -n shop
mode: audit
overrides:
  - name: warned
    match:
      namespaceSelector:
        matchLabels: {qosgate.io/mode: warn}
    mode: warn
  - name: enforced
    match:
      namespaceSelector:
        matchLabels: {qosgate.io/mode: enforce}
    mode: enforce
