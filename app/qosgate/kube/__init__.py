"""What Kubernetes means: quantities, defaulting, QoS, and the objects that constrain a pod."""
