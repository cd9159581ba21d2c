"""Kustomize trees, by way of the real program: what they build, where each value lives, and edits that hold."""
