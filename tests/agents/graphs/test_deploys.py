"""A deploy changes a user's graph while a run waits in it. No call runs twice."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware, before_model
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Send, interrupt

import sayso
from sayso.testing import ScriptedModel, call
from tests.agents.graphs.runs import decided, post, resumed, started
from tests.agents.graphs.test_bypasses import around
from tests.agents.graphs.test_tutorials import loop


def billing():
    def respond(messages):
        return "Done." if messages[-1].type == "tool" else [call("mail", to="ann"), call("pay", amount=40)]

    return ScriptedModel(respond)


def joined(builder, node, by="xy"):
    """With one more way into the node, which changes the id that LangGraph works out for its tasks."""
    for name in by:
        builder.add_node(name, lambda state: {})
    return builder.add_edge(list(by), node) if by else builder


def agent_of(graph):
    return sayso.Agent("own", graph=graph, policy=sayso.Policy(ask=["pay"]))


def toolbox(tools, by):
    return joined(loop(billing(), sayso.toolbox(tools)), "tools", by)


def subgraph(tools, by):
    return joined(around(toolbox(tools, by).compile()), "node", by)


def middleware(tools, by):
    inner = create_agent(billing(), tools, middleware=[sayso.GateMiddleware()])
    return joined(around(lambda state: inner.invoke(state)), "node", by)


def sent(tools, by):
    builder = StateGraph(MessagesState).add_node("node", subgraph(tools, by).compile())
    return joined(builder.add_conditional_edges(START, lambda state: [Send("node", state)]), "node", by)


@pytest.mark.parametrize(("before", "after"), [("", "xy"), ("xy", "")], ids=["added", "removed"])
@pytest.mark.parametrize("build", [toolbox, subgraph, middleware, sent])
async def test_other_edges_leave_each_call_where_it_was(build, before, after, sqlite_db, effects):
    run = await started(agent_of(build(post(effects), before)), sqlite_db)
    run = await decided(agent_of(build(post(effects), after)), sqlite_db, run, sayso.Approve())
    assert (run.output, run.usage.replies, effects.names()) == ("Done.", 2, ["mail", "pay"])


async def test_a_finished_sibling_and_an_answer_outlast_other_edges(sqlite_db, effects):
    def version(by):
        builder = StateGraph(MessagesState)
        builder.add_node("quick", lambda state: effects.add("quick") or {}).add_edge(START, "quick")
        builder.add_node("ask", lambda state: {"messages": [("ai", interrupt("A?") + interrupt("B?"))]})
        joined(joined(builder.add_edge(START, "ask"), "ask", by), "quick", by.upper())
        return sayso.Agent("own", graph=builder)

    run = await decided(
        version(""), sqlite_db, await started(version(""), sqlite_db), sayso.Respond(result="a")
    )
    run = await decided(version("xy"), sqlite_db, run, sayso.Respond(result="b"))
    assert (run.output, effects.names()) == ("ab", ["quick"])


async def test_a_tool_that_finishes_during_a_shutdown_is_found_under_other_edges(sqlite_db, effects):
    began = asyncio.Event()

    async def pay(amount: int) -> str:
        """Pay slowly."""
        began.set()
        effects.add("pay")
        await asyncio.sleep(0.2)

    def version(by):
        graph = loop(ScriptedModel([call("pay", amount=1), "Done."]), sayso.toolbox([pay]))
        return sayso.Agent("own", graph=joined(graph, "tools", by))

    async with sayso.Runtime([version("xy")], db=sqlite_db) as runtime:
        run = await runtime.start("own", "Go.")
        await began.wait()
    async with sayso.Runtime([version("vw")], db=sqlite_db) as runtime:
        assert ((await runtime.wait(run.id)).output, effects.names()) == ("Done.", ["pay"])


@pytest.mark.parametrize("order", [1, -1], ids=["added", "removed"])
@pytest.mark.parametrize(
    "versions",
    [
        lambda tools: [
            create_agent(billing(), tools, middleware=each) for each in ([], [ToolRetryMiddleware()])
        ],
        lambda tools: [
            loop(billing(), sayso.toolbox(tools)),
            loop(billing(), ToolNode(tools, awrap_tool_call=lambda request, run: run(request))),
        ],
    ],
    ids=["create_agent", "toolbox"],
)
async def test_middleware_may_come_and_go(versions, order, sqlite_db, effects):
    old, new = map(agent_of, versions(post(effects))[::order])
    run = await decided(new, sqlite_db, await started(old, sqlite_db), sayso.Approve())
    assert (run.output, effects.names()) == ("Done.", ["mail", "pay"])


def direct(tools):
    return loop(billing(), sayso.toolbox(tools))


def nested(tools):
    return loop(billing(), around(sayso.toolbox(tools)).compile())


def moved(tools):
    return loop(billing(), lambda state: {}).add_node("act", sayso.toolbox(tools)).add_edge("tools", "act")


@pytest.mark.parametrize(("old", "new"), [(direct, nested), (nested, direct), (direct, moved)])
async def test_a_node_that_does_not_come_back_to_its_calls_runs_nothing(
    old, new, sqlite_db, effects, no_grace
):
    old, new = agent_of(old(post(effects))), agent_of(new(post(effects)))
    run = await decided(new, sqlite_db, await started(old, sqlite_db), sayso.Reject())
    run = await resumed(new, sqlite_db, run)
    assert (run.error.code, '"tools"' in run.error.message, effects.names()) == (
        "graph_changed",
        True,
        ["mail"],
    )
    assert ((await resumed(old, sqlite_db, run)).output, effects.names()) == ("Done.", ["mail"])


async def test_a_subgraph_that_has_moved_down_in_its_node_asks_before_it_repeats(sqlite_db, effects):
    script = [call("pay", amount=1), call("mail", to="ann"), call("pay", amount=2), "Done."]
    first, second = (create_agent(ScriptedModel(script), post(effects)) for _ in range(2))
    old = agent_of(around(lambda state: second.invoke(state)))
    run = await decided(old, sqlite_db, await started(old, sqlite_db), sayso.Approve())
    new = agent_of(around(lambda state: first.invoke(state) and second.invoke(state)))
    run = await decided(new, sqlite_db, run, sayso.Approve())
    assert "already took effect" in run.pauses[0].reasons[-1].message
    run = await decided(new, sqlite_db, run, sayso.Reject())
    assert (run.pauses[0].call.name, effects.names()) == ("mail", ["pay", "mail", "pay"])


@pytest.mark.parametrize("defer", [False, True])
async def test_a_node_that_is_deferred_by_a_deploy_or_no_longer_is_loses_nothing(defer, sqlite_db, effects):
    def version(defer):
        builder = StateGraph(MessagesState).add_node("node", direct(post(effects)).compile(), defer=defer)
        return agent_of(builder.add_edge(START, "node"))

    run = await decided(
        version(not defer), sqlite_db, await started(version(defer), sqlite_db), sayso.Reject()
    )
    if run.status == "failed":
        run = await resumed(version(defer), sqlite_db, run)
    assert (run.output, effects.names()) == ("Done.", ["mail"])


async def test_middleware_that_reroutes_the_tools_does_not_split_the_agent_in_two(sqlite_db, effects):
    old = create_agent(billing(), post(effects))
    new = create_agent(billing(), post(effects), middleware=[before_model(lambda state, runtime: None)])
    run = await decided(agent_of(new), sqlite_db, await started(agent_of(old), sqlite_db), sayso.Approve())
    assert (run.output, run.usage.replies, effects.names()) == ("Done.", 2, ["mail", "pay"])


@pytest.mark.parametrize("steps", [["note", "bill"], ["charge"]], ids=["put ahead", "renamed"])
async def test_an_entrypoint_whose_tasks_have_moved_runs_nothing(steps, sqlite_db, effects):
    def version(steps):
        inner = create_agent(billing(), post(effects))

        def step(name):
            return task(name=name)(lambda: name == "note" or (inner.invoke({"messages": "Go."}) and "Done."))

        @entrypoint()
        def flow(text):
            return [step(name)().result() for name in steps][-1]

        return sayso.Agent("own", graph=flow, policy=sayso.Policy(ask=["pay"]))

    old = version(["bill"])
    run = await decided(version(steps), sqlite_db, await started(old, sqlite_db), sayso.Approve())
    assert (run.error.code, effects.names()) == ("graph_changed", ["mail"])
    assert ((await resumed(old, sqlite_db, run)).output, effects.names()) == ("Done.", ["mail", "pay"])


async def test_a_subgraph_that_has_lost_its_own_state_asks_before_it_repeats(sqlite_db, effects):
    old, new = (agent_of(around(direct(post(effects)).compile(checkpointer=each))) for each in (True, None))
    run = await decided(new, sqlite_db, await started(old, sqlite_db), sayso.Approve())
    assert ("already took effect" in run.pauses[0].reasons[-1].message, effects.names()) == (True, ["mail"])
