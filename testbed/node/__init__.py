"""The sealed cluster with real kubelets."""
