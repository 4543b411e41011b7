"""`sayso init --from`: turns the settings of an MCP client into those of a gateway in front of its servers.

The gateway must offer no more than the client did. A server whose settings cannot be kept is left out.
"""
