# Tenants pay for a fixed share, so they must set CPU limits. The platform's own namespaces lose theirs.
mode: enforce
rules:
  requests:
    missing: deny
  memoryLimit:
    missing: deny
  cpuLimit:
    action: require
  bounds:
    cpu: {minRequest: 10m, maxLimit: 8, maxRatio: 4}
    memory: {maxLimit: 32Gi, maxRatio: 2}
overrides:
  - name: platform
    match:
      namespaces: [platform-*, monitoring]
    rules:
      cpuLimit:
        action: remove
      bounds: null
