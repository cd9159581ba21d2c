"""Decisions as the commands show them: for one workload, and summed over a cluster."""
