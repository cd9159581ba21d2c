"""What containers really use, from Prometheus, and what follows for requests, autoscalers and capacity."""
