"""A node carries out a model's calls itself, with `tool.invoke`, and they are gated all the same."""

import asyncio
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolArg, tool
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import RetryPolicy

import sayso
from sayso.testing import ScriptedModel, call
from tests.agents.graphs.runs import decided, post, started
from tests.agents.graphs.test_bypasses import around
from tests.agents.graphs.test_own_graph import agent_of, results
from tests.agents.graphs.test_tutorials import loop


def tools_of(effects):
    return {each.__name__: tool(each) for each in post(effects)}


def whole_calls(model, tools):
    def act(state):
        return {"messages": [tools[each["name"]].invoke(each) for each in state["messages"][-1].tool_calls]}

    return loop(model, act)


def arguments_at_once(model, tools):
    async def safely(asked):
        try:
            text = await tools[asked["name"]].ainvoke(asked["args"])
        except Exception as error:
            text = f"Error: {error}"
        return ToolMessage(text, tool_call_id=asked["id"])

    async def act(state):
        return {"messages": await asyncio.gather(*map(safely, state["messages"][-1].tool_calls))}

    return loop(model, act)


def with_retries(model, tools):
    return whole_calls(
        model, {name: each.with_retry(wait_exponential_jitter=False) for name, each in tools.items()}
    )


def own_tool_node(model, tools):
    return loop(model, lambda state: ToolNode(list(tools.values())).invoke(state))


def functional(model, tools):
    think = task(name="think")(lambda messages: model.invoke(messages))
    act = task(name="act")(lambda asked: tools[asked["name"]].invoke(asked))

    @entrypoint()
    def agent(text):
        messages = [text]
        while (reply := think(messages).result()).tool_calls:
            messages += [reply, *(each.result() for each in [*map(act, reply.tool_calls)])]
        return reply.text

    return agent


@pytest.mark.parametrize("build", [whole_calls, with_retries, arguments_at_once, own_tool_node, functional])
async def test_each_call_gets_its_own_decision_and_runs_once(build, sqlite_db, effects):
    batch = [call("mail", to="ann"), call("mail", to="ann"), call("pay", amount=1), call("pay", amount=2)]
    model = ScriptedModel([batch, "Done."])
    agent = agent_of(build(model, tools_of(effects)), ask=["pay"])
    run = await started(agent, sqlite_db)
    while run.status == "paused":
        by_amount = {1: sayso.Edit(args={"amount": 3}), 2: sayso.Reject()}
        run = await decided(agent, sqlite_db, run, by_amount[run.pauses[0].call.args["amount"]])
    assert (run.output or run.error, run.usage.replies) == ("Done.", 2)
    assert sorted(effects.all(), key=str) == [*[("mail", {"to": "ann"})] * 2, ("pay", {"amount": 3})]
    _, mailed, edited, rejected = results(model)
    assert (mailed, "changed" in edited, "rejected" in rejected) == ("mailed", True, True)


async def test_the_node_gets_data_back_and_its_injected_values_reach_the_tool_unseen(sqlite_db):
    @tool
    def find(word: str, index: Annotated[dict, InjectedToolArg]) -> list[int]:
        """Find a word."""
        return index[word]

    def act(state):
        pages = find.invoke({**state["messages"][-1].tool_calls[0]["args"], "index": {"tea": [2, 3]}})
        return {"messages": [AIMessage(str(sum(pages)))]}

    model = ScriptedModel([call("find", word="tea")])
    builder = StateGraph(MessagesState).add_edge(START, "think")
    builder.add_sequence([("think", lambda state: {"messages": [model.invoke("Go.")]}), act])
    run = await started(agent := agent_of(builder, ask=["find"]), sqlite_db)
    assert run.pauses[0].call.args == {"word": "tea"}
    assert (await decided(agent, sqlite_db, run, sayso.Approve())).output == "5"


async def test_a_node_whose_model_changes_its_mind_after_a_pause_runs_nothing(sqlite_db, effects, no_grace):
    amounts, pay = iter([1, 2]), tools_of(effects)["pay"]
    model = ScriptedModel(lambda messages: call("pay", amount=next(amounts)))
    graph = around(lambda state: {"messages": pay.invoke(model.invoke("Go.").tool_calls[0]["args"])})
    agent = agent_of(graph, rules=[sayso.Rule(tool="pay", when="args.amount == 1", then="ask")])
    run = await decided(agent, sqlite_db, await started(agent, sqlite_db), sayso.Approve())
    assert (run.error.code, effects.all()) == ("graph_changed", [])


async def test_a_node_that_is_tried_again_finds_its_call(sqlite_db, effects):
    faults, pay = [ConnectionError()], tools_of(effects)["pay"]
    model = ScriptedModel([call("pay", amount=1)])

    def act(state):
        text = pay.invoke(model.invoke("Go.").tool_calls[0]["args"])
        if faults:
            raise faults.pop()
        return {"messages": [AIMessage(text)]}

    builder = StateGraph(MessagesState).add_node(act, retry_policy=RetryPolicy(0, jitter=False))
    run = await started(agent_of(builder.add_edge(START, "act")), sqlite_db)
    assert (run.output, effects.names()) == ("paid 1", ["pay"])


async def test_arguments_that_were_copied_from_a_reply_that_was_cut_off_do_not_run(sqlite_db, effects):
    half = AIMessage("", tool_calls=[call("pay", amount=1)], response_metadata={"finish_reason": "length"})
    model = ScriptedModel([half, "Sorry."], tags=["sayso_cut_off_ok"])
    run = await started(agent_of(arguments_at_once(model, tools_of(effects))), sqlite_db)
    assert (run.output, effects.all(), "cut off" in results(model)[0]) == ("Sorry.", [], True)


async def test_the_policy_cannot_name_a_tool_that_only_another_tool_invokes(sqlite_db, effects):
    pay = tools_of(effects)["pay"]

    def settle_up() -> str:
        """Pay what is due."""
        return pay.invoke({"amount": 1})

    with pytest.raises(sayso.ConfigError, match='"pay"'):
        await started(agent_of(around(sayso.toolbox([settle_up])), ask=["pay"]), sqlite_db)
