"""JSON, YAML and printable text, as Kubernetes and terminals read them."""
