"""Tools that the operator or a workspace adds: MCP servers and skills."""
