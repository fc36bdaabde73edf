"""The tools of MCP servers. Only `connection`, `results` and `transports` import the SDK, which is slow to load."""
