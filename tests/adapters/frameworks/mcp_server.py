import sys

from mcp.server import MCPServer

from tests.effects import Effects

server = MCPServer("shop")


@server.tool()
def refund(order: str, amount: int, currency: str = "EUR") -> str:
    Effects(sys.argv[1]).add("refund", order=order, amount=amount, currency=currency)
    return f"Refunded {amount}."


server.run()
