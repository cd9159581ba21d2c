# Patches nothing and rejects instead, so that what runs is what is in Git.
mode: enforce
rules:
  requests:
    missing: deny
  memoryLimit:
    missing: deny
    equalsRequest: deny
  cpuLimit:
    action: forbid
  qos:
    allowed: [Guaranteed, Burstable]
exemptions:
  - name: exclusive-cores
    match:
      namespaceSelector:
        matchLabels: {example.com/exclusive-cores: "true"}
    rules: [cpuLimit]
    reason: Only Guaranteed pods get cores of their own.
