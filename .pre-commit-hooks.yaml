- id: qosgate-check
  name: qosgate check
  description: Fails on manifests that qosgate would change or deny.
  entry: qosgate check
  language: python
  files: \.ya?ml$
  # One run over all the files, so that a quota in one counts for a workload in another.
  require_serial: true
