"""Edits manifests in place, and leaves every other byte alone."""
