"""What the operator sees of a running proxy: Prometheus metrics and the process log."""
