"""A `ToolNode` is gated wherever it lies in a graph, and is itself left as it was."""

import asyncio
import threading
from types import SimpleNamespace

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

import sayso
from sayso import limits
from sayso.testing import ScriptedModel, call
from tests.agents.graphs.runs import asked, decided, post, started
from tests.agents.graphs.test_bypasses import around
from tests.agents.graphs.test_tutorials import loop


def in_a_closure(model, tools):
    inner = create_agent(model, tools)
    return around(lambda state: inner.invoke(state))


def on_an_object(model, tools):
    class Node:
        def __init__(self):
            self.parts = SimpleNamespace(tools=ToolNode(tools))

        def __call__(self, state):
            return self.run(state)

        def run(self, state):
            return self.parts.tools.invoke(state)

    return loop(model, Node())


def subclassed(model, tools):
    class Shouting(ToolNode):
        async def _arun_one(self, *args):
            message = await super()._arun_one(*args)
            return message.model_copy(update={"content": message.text.upper()})

    return loop(model, Shouting(tools))


def with_a_sync_wrapper(model, tools):
    both = threading.Barrier(2)  # at a pause, LangGraph puts off a call whose thread has not begun

    def wrapper(request, run):
        both.wait(60)
        return run(request)

    return loop(model, ToolNode(tools, wrap_tool_call=wrapper, handle_tool_errors=True))


GRAPHS = {
    "ToolNode": lambda model, tools: loop(model, ToolNode(tools)),
    "fallbacks": lambda model, tools: loop(
        model, ToolNode(tools).with_fallbacks([RunnableLambda(lambda _: {})])
    ),
    "sync wrapper": with_a_sync_wrapper,
    "subclass": subclassed,
    "create_agent": create_agent,
    "gate not last": lambda model, tools: create_agent(
        model, tools, middleware=[sayso.GateMiddleware(), ToolRetryMiddleware()]
    ),
    "subgraph": lambda model, tools: around(create_agent(model, tools)),
    "closure": in_a_closure,
    "object": on_an_object,
}


@pytest.mark.parametrize("build", GRAPHS.values(), ids=GRAPHS)
async def test_its_calls_pause_and_an_edit_runs_once(build, sqlite_db, effects):
    model = ScriptedModel([[call("pay", amount=1), call("mail", to="ann")], "Done."])
    agent = sayso.Agent("own", graph=build(model, post(effects)), policy=sayso.Policy(ask=["pay"]))
    run = await started(agent, sqlite_db)
    assert effects.names() == ["mail"]
    run = await decided(agent, sqlite_db, run, sayso.Edit(args={"amount": 2}))
    assert (run.output, effects.all()) == ("Done.", [("mail", {"to": "ann"}), ("pay", {"amount": 2})])
    assert model.requests[-1][-1].text == ("MAILED" if build is subclassed else "mailed")


async def test_calls_with_one_id_are_separate_calls(sqlite_db, effects):
    twice = AIMessage("", tool_calls=[{**call("pay", amount=1), "id": "same"} for _ in range(2)])
    agent = sayso.Agent("own", graph=subclassed(ScriptedModel([twice, "Done."]), post(effects)))
    assert len((await started(agent, sqlite_db, interrupt=True)).pauses) == 2


async def test_an_agent_that_is_built_during_the_run_gets_the_default(sqlite_db, effects):
    model = ScriptedModel([call("pay", amount=1), "Done."])
    graph = around(lambda state: create_agent(model, post(effects)).invoke(state))
    agent = sayso.Agent("own", graph=graph, policy=sayso.Policy(default="ask"))
    run = await started(agent, sqlite_db)
    assert effects.all() == []
    assert ((await decided(agent, sqlite_db, run, sayso.Approve())).output, effects.names()) == (
        "Done.",
        ["pay"],
    )


async def test_the_users_graph_still_runs_by_itself(sqlite_db, effects):
    def respond(messages):
        return "Done." if messages[-1].type == "tool" else call("pay", amount=1)

    graph = create_agent(ScriptedModel(respond), post(effects))
    before = dict(vars(graph.nodes["tools"].bound))
    assert (await started(sayso.Agent("own", graph=graph), sqlite_db, interrupt=True)).status == "paused"
    await graph.ainvoke({"messages": "Go."})
    assert (effects.names(), vars(graph.nodes["tools"].bound)) == (["pay"], before)


async def test_a_prebuilt_agent_cannot_take_its_calls_in_order(sqlite_db, effects):
    agent = sayso.Agent("own", graph=in_a_closure(ScriptedModel([]), post(effects)), parallel=False)
    with pytest.raises(sayso.ConfigError, match="parallel cannot be false"):
        await started(agent, sqlite_db)


async def test_tools_of_one_name_each_check_their_own_edits_and_run_for_their_own_agent(sqlite_db, effects):
    def writer():
        def save(text: str) -> str:
            """Save a text."""
            effects.add("writer", text=text)

        return create_agent(ScriptedModel([call("save", text="a"), "Saved."]), [save])

    def counter():
        def save(number: int) -> str:
            """Save a number."""
            effects.add("counter", number=number)

        script = ScriptedModel([call("save", number=1), "Saved."])
        inner = create_agent(script, [save])
        return lambda state: inner.invoke({"messages": "Count."})

    team = StateGraph(MessagesState).add_sequence([("writer", writer()), ("counter", counter())])
    agent = sayso.Agent("team", graph=team.add_edge(START, "writer"), policy=sayso.Policy(ask=["save"]))
    run = await decided(agent, sqlite_db, await started(agent, sqlite_db), sayso.Edit(args={"text": "b"}))
    assert await asked(agent, sqlite_db, "obstacles") == {}
    with pytest.raises(sayso.Invalid, match="number"):
        await decided(agent, sqlite_db, run, sayso.Edit(args={"text": "c"}))
    run = await decided(agent, sqlite_db, run, sayso.Edit(args={"number": 2}))
    assert effects.all() == [("writer", {"text": "b"}), ("counter", {"number": 2})]
    assert [each.status for each in await asked(agent, sqlite_db, "calls", run.id)] == ["done", "done"]


async def test_a_reply_with_too_many_calls_runs_none(sqlite_db, effects, monkeypatch):
    monkeypatch.setattr(limits, "CALLS_PER_REPLY", 2)
    model = ScriptedModel([[call("pay", amount=n) for n in range(3)], "Sorry."])
    run = await started(sayso.Agent("own", graph=create_agent(model, post(effects))), sqlite_db)
    assert (run.output, effects.all(), "2 calls at most" in model.requests[-1][-1].text) == (
        "Sorry.",
        [],
        True,
    )


async def test_langgraph_is_as_it_was_outside_a_run_even_while_one_is_under_way(sqlite_db, effects):
    began, go_on = asyncio.Event(), asyncio.Event()

    async def wait(state):
        began.set()
        await go_on.wait()

    pay = tool(post(effects)[1])
    plain = StateGraph(MessagesState).add_edge(START, "ask")
    plain.add_sequence([("ask", lambda state: interrupt("Go?") and {}), ("tools", ToolNode([pay]))])
    plain, config = plain.compile(checkpointer=InMemorySaver()), {"configurable": {"thread_id": "1"}}
    asked = {**call("pay", amount=1), "id": "1"}
    async with sayso.Runtime([sayso.Agent("own", graph=around(wait))], db=sqlite_db) as runtime:
        run = await runtime.start("own", "Go.", interrupt=True)
        await began.wait()
        assert plain.invoke({"messages": [AIMessage("", tool_calls=[asked])]}, config)["__interrupt__"]
        assert (await plain.ainvoke(Command(resume=True), config))["messages"][-1].text == "paid 1"
        assert (pay.invoke(input=asked).text, await pay.ainvoke({"amount": 2})) == ("paid 1", "paid 2")
        go_on.set()
        await runtime.wait(run.id)
        assert await runtime.calls(run.id) == []
