"""An MCP server that puts a policy, the inbox and the record in front of other MCP servers."""

from sayso.gateway.gateway import Gateway

__all__ = ["Gateway"]
