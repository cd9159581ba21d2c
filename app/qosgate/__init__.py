"""A Kubernetes admission webhook that removes CPU limits without doing harm."""
