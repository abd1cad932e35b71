"""The built-in agent loop, framework adapters and the MCP gateway."""
