"""The process behind `qosgate serve`: HTTP, lifecycle, logs, metrics, the policy store and certificates."""
