"""The HTTP server that agents call."""
