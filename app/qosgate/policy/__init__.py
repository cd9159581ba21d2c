"""The policy document: its schema, loading it, and matching it to a pod."""
