# The defaults, written out. An empty file means the same.
version: 1
mode: audit
excludedNamespaces: [kube-system, kube-node-lease]
rules:
  requests:
    missing: warn
    defaults: {}
  memoryLimit:
    missing: warn
    equalsRequest: ignore
  cpuLimit:
    action: remove
    ceiling: {factor: 4, minimum: 1, nodePercent: 50}
    protect: [nodeAgents, jvmLoad]
    guaranteed: keep
    owners: []
    runtimeClasses: []
    allowOptOut: true
    retrySeconds: 600
  runtimes:
    pin: true
    cgroup: auto
    minimum: 1
    images: []
    unknown: pinAll
    envFrom: keepLimit
  bounds:
    action: deny
    cpu: {}
    memory: {}
  qos:
    action: deny
    allowed: [Guaranteed, Burstable, BestEffort]
overrides: []
exemptions: []
