"""qosgate rollout: surveys the namespaces, asks, runs a loop in each, and says what has come of it."""
