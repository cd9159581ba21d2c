"""Manifests as people keep them: reading them with positions, and editing them in place."""
