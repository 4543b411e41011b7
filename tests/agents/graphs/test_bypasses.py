import asyncio

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent

import sayso
from sayso.testing import ScriptedModel, call, reply
from tests.agents.graphs.runs import started


@tool
def wipe() -> str:
    """Wipe."""
    return "wiped"


def around(node):
    return StateGraph(MessagesState).add_node("node", node).add_edge(START, "node")


REFUSED = {
    "a tool as a node": (lambda: around(wipe), "is a tool"),
    "a ToolNode with no checkpoints": (
        lambda: around(around(ToolNode([wipe])).compile(checkpointer=False)),
        '"node/node".*cannot pause',
    ),
    "no checkpoints": (
        lambda: around(around(sayso.toolbox([wipe])).compile(checkpointer=False)),
        "cannot pause",
    ),
    "breakpoint": (
        lambda: around(sayso.toolbox([wipe])).compile(interrupt_before=["node"]),
        "interrupt_before",
    ),
    "not a graph": (lambda: around, "should be a LangGraph graph"),
    "no entry": (lambda: StateGraph(MessagesState), "does not compile"),
}


@pytest.mark.parametrize(("graph", "told"), REFUSED.values(), ids=REFUSED)
async def test_a_graph_that_could_get_past_the_gate_is_refused_at_load(graph, told, sqlite_db):
    with pytest.raises(sayso.ConfigError, match=told):
        async with sayso.Runtime([sayso.Agent("own", graph=graph())], db=sqlite_db):
            pass


@pytest.mark.filterwarnings("ignore:create_react_agent")
@pytest.mark.parametrize("create", [create_react_agent, create_agent])
def test_a_toolbox_in_place_of_a_list_of_tools_says_what_to_write(create):
    with pytest.raises(sayso.ConfigError, match="GateMiddleware"):
        create(ScriptedModel([]), sayso.toolbox([wipe]))


async def test_the_policy_is_checked_against_the_tools_in_the_graph(sqlite_db):
    agent = sayso.Agent("own", graph=around(sayso.toolbox([wipe])), policy=sayso.Policy(ask=["wpie"]))
    with pytest.raises(sayso.ConfigError, match='Did you mean "wipe"'):
        await started(agent, sqlite_db)


@pytest.mark.parametrize("way", ["by hand", "caught", "ToolNode", "own thread", "no checkpoints"])
async def test_a_way_round_that_load_cannot_see_is_stopped_before_the_tool_runs(way, sqlite_db, effects):
    @tool
    def send() -> str:
        """Send."""
        effects.add("send")
        return "sent"

    async def node(state):
        state = {"messages": [reply({**call("send"), "id": "1"})]}
        if way == "by hand":
            return {"messages": [await send.ainvoke({})]}
        if way == "caught":
            return {"messages": str(await asyncio.gather(send.ainvoke({}), return_exceptions=True))}
        if way == "no checkpoints":
            return await around(sayso.toolbox([send])).compile(checkpointer=False).ainvoke(state)
        if way == "ToolNode":
            return await ToolNode([send]).ainvoke(state)
        return (
            await around(sayso.toolbox([send])).compile().ainvoke(state, {"configurable": {"thread_id": "1"}})
        )

    run = await started(sayso.Agent("own", graph=around(node)), sqlite_db)
    assert (run.status, run.error.code, effects.all()) == ("failed", "config", [])


def test_a_gate_outside_a_runtime_says_so():
    agent = create_agent(ScriptedModel([call("wipe")]), [wipe], middleware=[sayso.GateMiddleware()])
    for graph in (agent, around(sayso.toolbox([wipe])).compile()):
        with pytest.raises(sayso.ConfigError, match="outside a Runtime"):
            graph.invoke({"messages": [reply({**call("wipe"), "id": "1"})]})
