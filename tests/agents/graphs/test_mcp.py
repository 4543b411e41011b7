import sys

import sayso
from sayso.examples import weather
from sayso.testing import ScriptedModel, call
from tests.agents.graphs.runs import decided, started

SERVER = """
from mcp.server.mcpserver import MCPServer

server = MCPServer("shouter")

@server.tool()
def shout(text: str) -> str:
    return text.upper()

server.run()
"""


async def test_a_toolbox_offers_and_gates_the_tools_of_an_mcp_server(sqlite_db):
    server = sayso.McpServer("shouter", command=sys.executable, args=["-c", SERVER])
    model = ScriptedModel([call("shout", text="a"), lambda messages: messages[-1].text])
    agent = sayso.Agent(
        "own", graph=weather.graph((server,)), model=model, policy=sayso.Policy(ask=["shout"])
    )
    run = await decided(agent, sqlite_db, await started(agent, sqlite_db), sayso.Edit(args={"text": "b"}))
    assert (run.output.splitlines()[-1], [each["name"] for each in model.tools]) == ("B", ["shout"])
