"""An MCP server: each agent and workflow that a token may start is a tool."""
