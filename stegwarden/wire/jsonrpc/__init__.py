"""MCP and A2A, the JSON-RPC protocols by which agents talk to tools and to each other."""
