"""Reads manifests, each object with the place where it is written."""
