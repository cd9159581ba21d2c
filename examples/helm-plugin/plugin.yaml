# Helm 4 takes a post-renderer only as a plugin: helm plugin install examples/helm-plugin
apiVersion: v1
name: qosgate
version: 1.0.0
type: postrenderer/v1
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: qosgate
