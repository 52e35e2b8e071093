"""The MCP door. Only `server` needs the SDK."""
