"""Enforces in a namespace and restarts its workloads, paced and watched. All state is in the cluster."""
