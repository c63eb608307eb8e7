"""Private: Prometheus metrics and the terminal view."""
