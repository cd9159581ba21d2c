# Audit everywhere, and move one namespace at a time:
#   kubectl label namespace shop qosgate.io/mode=warn
#   kubectl label namespace shop qosgate.io/mode=enforce --overwrite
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
