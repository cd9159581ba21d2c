"""What enforcing a policy does to a pod. It does no I/O and reads no clock, so a preview is the real thing."""
