"""Graphs as LangGraph's and LangChain's tutorials write them: synchronous, and catching every exception."""

import asyncio
import threading

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call, wrap_tool_call
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

import sayso
from sayso.testing import ScriptedModel, call
from tests.agents.graphs.runs import decided, started
from tests.agents.templates.driving import send_tool


@wrap_model_call
def choose_model(request, handler):
    return handler(request)


@wrap_tool_call
def handle_errors(request, handler):
    try:
        return handler(request)
    except Exception as error:
        return ToolMessage(f"Tool error: {error}", tool_call_id=request.tool_call["id"])


@wrap_tool_call
async def handle_errors_async(request, handler):
    try:
        return await handler(request)
    except Exception as error:
        return ToolMessage(f"Tool error: {error}", tool_call_id=request.tool_call["id"])


def loop(model, tools):
    builder = StateGraph(MessagesState)
    builder.add_node("chatbot", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("tools", tools).add_edge(START, "chatbot").add_edge("tools", "chatbot")
    return builder.add_conditional_edges("chatbot", tools_condition)


def with_middleware(middleware):
    return lambda model, tools: create_agent(model, tools, middleware=[middleware, sayso.GateMiddleware()])


def with_fallbacks(model, tools):
    apology = RunnableLambda(lambda state: {"messages": [ToolMessage("Error.", tool_call_id="call_0_0")]})
    return loop(model, sayso.toolbox(tools).with_fallbacks([apology], exception_key="error"))


def as_subgraph(model, tools):
    inner = with_middleware(handle_errors)(model, tools)
    return StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner")


GRAPHS = {
    "sync model middleware": with_middleware(choose_model),
    "sync error middleware": with_middleware(handle_errors),
    "async error middleware": with_middleware(handle_errors_async),
    "fallbacks": with_fallbacks,
    "subgraph": as_subgraph,
}


@pytest.mark.parametrize("build", GRAPHS.values(), ids=GRAPHS)
async def test_a_pause_holds_and_an_edit_runs_once(build, sqlite_db, effects, caplog):
    model = ScriptedModel([[call("send", to="a"), call("send", to="b")], "Done."])
    agent = sayso.Agent("post", graph=build(model, [send_tool(effects)]))
    run = await started(agent, sqlite_db, interrupt=True)
    assert (len(run.pauses), len(model.requests), effects.all()) == (2, 1, [])
    run = await decided(agent, sqlite_db, run, sayso.Edit(args={"to": "c"}))
    run = await decided(agent, sqlite_db, run, sayso.Reject())
    assert (run.output, effects.all()) == ("Done.", [("send", {"to": "c"})])
    assert "Error" not in str([each.text.title() for each in model.requests[-1]])
    assert not [each for each in caplog.records if each.levelname in ("WARNING", "ERROR")]


async def test_an_abort_stops_a_graph_that_runs_in_a_thread(sqlite_db, effects):
    asked, go_on = threading.Event(), threading.Event()

    def slow(messages):
        asked.set()
        go_on.wait(60)
        return call("send", to="a")

    graph = with_middleware(choose_model)(ScriptedModel(slow), [send_tool(effects)])
    async with sayso.Runtime([sayso.Agent("post", graph=graph)], db=sqlite_db) as runtime:
        run = await runtime.start("post", "Go.")
        await asyncio.to_thread(asked.wait, 60)
        threads = [each for each in threading.enumerate() if each.name.startswith("sayso-graph")]
        await runtime.abort(run.id)
        go_on.set()
        for thread in threads:
            await asyncio.to_thread(thread.join, 60)
        assert threads and not any(thread.is_alive() for thread in threads)
        assert ((await runtime.wait(run.id)).status, effects.all()) == ("aborted", [])


async def test_the_input_may_hold_message_objects(sqlite_db):
    given = [
        SystemMessage("Be brief."),
        HumanMessage([{"type": "text", "text": "Send it."}], name="ops"),
        AIMessage("", tool_calls=[{"name": "send", "args": {"to": "a"}, "id": "1"}]),
        ToolMessage("No.", tool_call_id="1", status="error"),
    ]
    model = ScriptedModel(["It failed."])
    agent = sayso.Agent("post", graph=loop(model, sayso.toolbox([])))
    assert (await started(agent, sqlite_db, {"messages": given})).output == "It failed."
    assert [each.model_dump(exclude={"id"}) for each in model.requests[0]] == [
        each.model_dump(exclude={"id"}) for each in given
    ]
