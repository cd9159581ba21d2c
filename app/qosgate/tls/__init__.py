"""Issuing, rotating and reloading the serving certificate."""
