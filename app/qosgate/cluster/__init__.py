"""The API server: a thin client, one list-and-watch loop, and the facts cached from it."""
