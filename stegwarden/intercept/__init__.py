"""`stegwarden intercept`: mitmproxy terminates the agents' TLS, and forwards each request to the proxy."""
