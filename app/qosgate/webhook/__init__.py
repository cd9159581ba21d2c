"""The AdmissionReview protocol, with one handler for each of the chart's webhooks."""
