"""The way to an API server: login, requests, lists and watches."""
