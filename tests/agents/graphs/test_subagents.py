"""Agents inside a node or inside a tool, and hand-offs between agents."""

import asyncio
from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import get_runtime
from langgraph.types import Command, RetryPolicy, interrupt

import sayso
from sayso.testing import ScriptedModel, call
from tests.agents.graphs.runs import asked, decided, post, started
from tests.agents.graphs.test_bypasses import around
from tests.agents.graphs.test_own_graph import agent_of, by_hand, results


def payer(effects):
    """An agent that mails, pays the amount that it is told, and repeats the result."""

    def respond(messages):
        if messages[-1].type == "tool":
            return messages[-1].text
        return [call("mail", to=messages[0].text), call("pay", amount=int(messages[0].text))]

    return create_agent(ScriptedModel(respond), post(effects))


async def approved(agent, db, run):
    while run.status == "paused":
        run = await decided(agent, db, run, sayso.Approve())
    return run


def paid(effects):
    return sorted(args["amount"] for name, args in effects.all() if name == "pay")


@pytest.mark.parametrize("way", ["gather", "exceptions returned", "task group", "raised again"])
async def test_subgraphs_at_once_all_pause_whatever_their_node_catches(way, sqlite_db, effects):
    inner = payer(effects)

    async def ask(amount):
        return (await inner.ainvoke({"messages": amount}))["messages"][-1].text

    async def node(state):
        try:
            if way == "task group":
                async with asyncio.TaskGroup() as group:
                    tasks = [group.create_task(ask(each)) for each in "12"]
                texts = [each.result() for each in tasks]
            else:
                texts = await asyncio.gather(*map(ask, "12"), return_exceptions=way == "exceptions returned")
        except Exception as error:
            if way == "raised again":
                raise RuntimeError("It failed.") from error
            texts = ["It failed."]
        return {"messages": [AIMessage(", ".join(map(str, texts)))]}

    agent = agent_of(around(node), ask=["pay"])
    run = await started(agent, sqlite_db)
    assert len(run.pauses) == 2 or way == "task group"  # which cancels the other branch
    run = await approved(agent, sqlite_db, run)
    assert (run.output, paid(effects), effects.names().count("mail")) == ("paid 1, paid 2", [1, 2], 2)
    assert [each.content for each in await asked(agent, sqlite_db, "messages", run.thread)] == [
        "Go.",
        run.output,
    ]


async def test_agents_in_the_tasks_of_an_entrypoint_pause_and_go_on(sqlite_db, effects):
    inner = payer(effects)

    @task
    def bill(amount):
        return inner.invoke({"messages": amount})["messages"][-1].text

    @entrypoint()
    def flow(amounts):
        return [each.result() for each in [bill(amount) for amount in amounts]] + [bill("3").result()]

    agent = agent_of(flow, ask=["pay"])
    run = await approved(agent, sqlite_db, await started(agent, sqlite_db, "12"))
    assert (run.output, len(effects.all())) == (["paid 1", "paid 2", "paid 3"], 6)


async def test_a_subgraph_without_checkpoints_may_run_in_a_node_that_pauses(sqlite_db, effects):
    inner, helper = payer(effects), around(lambda state: {"messages": "7"}).compile(checkpointer=False)
    graph = around(lambda state: inner.invoke({"messages": helper.invoke({"messages": []})["messages"]}))
    agent = agent_of(graph, ask=["pay"])
    run = await approved(agent, sqlite_db, await started(agent, sqlite_db))
    assert (run.output, effects.names()) == ("paid 7", ["mail", "pay"])


async def test_a_node_that_is_tried_again_goes_on_with_its_subgraph(sqlite_db, effects):
    faults = [ConnectionError()]

    def answer(messages):
        if faults:
            raise faults.pop()
        return "Done."

    inner = create_agent(ScriptedModel([call("pay", amount=1), answer]), post(effects))
    builder = StateGraph(MessagesState).add_node("inner", inner, retry_policy=RetryPolicy(0, jitter=False))
    run = await started(agent_of(builder.add_edge(START, "inner")), sqlite_db)
    assert (run.output, effects.names()) == ("Done.", ["pay"])


@pytest.mark.parametrize("way", ["retry", "fallback"])
async def test_a_pause_that_is_taken_for_a_failure_starts_no_second_agent(way, sqlite_db, effects):
    inner = payer(effects)
    guarded = (
        inner.with_retry(wait_exponential_jitter=False) if way == "retry" else inner.with_fallbacks([inner])
    )
    agent = agent_of(around(lambda state: guarded.invoke(state)), ask=["pay"])
    run = await approved(agent, sqlite_db, await started(agent, sqlite_db, "1"))
    assert (run.output, effects.names()) == ("paid 1", ["mail", "pay"])


def delegating(effects, build, **policy):
    inner = payer(effects)

    async def delegate(amount: str) -> str:
        """Have an amount paid."""
        await asyncio.sleep(0.1 if amount == "1" else 0)
        return (await inner.ainvoke({"messages": amount}))["messages"][-1].text

    model = ScriptedModel([[call("delegate", amount="1"), call("delegate", amount="2")], "Done."])
    return model, agent_of(build(model, [delegate]), ask=["pay"], **policy)


@pytest.mark.parametrize("build", [by_hand, create_agent])
async def test_each_idempotent_tool_goes_on_with_its_own_sub_agent(build, sqlite_db, effects):
    model, agent = delegating(effects, build, idempotent=["delegate"])
    run = await approved(agent, sqlite_db, await started(agent, sqlite_db))
    assert (run.output, results(model), len(effects.all())) == ("Done.", ["paid 1", "paid 2"], 4)


@pytest.mark.parametrize("build", [by_hand, create_agent])
async def test_any_other_tool_ends_with_an_error_and_its_sub_agents_call_is_withdrawn(
    build, sqlite_db, effects
):
    model, agent = delegating(effects, build)
    run = await started(agent, sqlite_db)
    calls = await asked(agent, sqlite_db, "calls", run.id)
    assert (run.output, {each.status for each in calls if each.name == "pay"}) == ("Done.", {"cancelled"})
    assert paid(effects) == [] and all("Declare it idempotent" in each for each in results(model))


@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
async def test_a_graph_as_a_tool_only_hands_over_and_so_is_entered_again(sqlite_db, effects):
    model = ScriptedModel([call("clerk", messages="five"), call("clerk", messages="5"), "Done."])
    clerk = payer(effects).as_tool(name="clerk", description="Pays.", arg_types={"messages": str})
    agent = agent_of(create_agent(model, [clerk]), ask=["pay"])
    run = await approved(agent, sqlite_db, await started(agent, sqlite_db))
    assert (run.output, effects.names()) == ("Done.", ["mail", "pay"])
    assert results(model)[0].startswith("ValueError")


async def test_a_sub_agent_goes_on_while_a_sibling_of_its_tool_is_still_at_work(sqlite_db, effects):
    inner, done = payer(effects), asyncio.Event()

    async def delegate() -> str:
        """Have it paid."""
        await inner.ainvoke({"messages": "1"})
        done.set()

    async def wait() -> str:
        """Wait for the payment."""
        await asyncio.wait_for(done.wait(), 60)

    model = ScriptedModel([[call("delegate"), call("wait")], "Done."])
    agent = agent_of(by_hand(model, [delegate, wait]), ask=["pay"], idempotent=["delegate"])
    async with sayso.Runtime([agent], db=sqlite_db) as runtime:
        run = await runtime.start("own", "Go.")
        while not (pauses := await runtime.pauses(run.id)):
            await asyncio.sleep(0.05)
        await runtime.decide(pauses[0].id, sayso.Approve())
        assert ((await runtime.wait(run.id)).output, effects.names()) == ("Done.", ["mail", "pay"])


@pytest.mark.parametrize("build", [by_hand, create_agent])
async def test_each_question_of_each_tool_gets_its_own_answer(build, sqlite_db):
    async def ask(about: str) -> str:
        """Ask twice."""
        await asyncio.sleep(0.1 if about == "a" else 0)
        return interrupt(f"{about}1") + interrupt(f"{about}2")

    model = ScriptedModel([[call("ask", about="a"), call("ask", about="b")], "Done."])
    agent = agent_of(build(model, [ask]), idempotent=["ask"])
    run = await started(agent, sqlite_db)
    for _ in range(4):
        run = await decided(
            agent, sqlite_db, run, sayso.Respond(result=run.pauses[-1].call.args["question"]), -1
        )
    assert (run.output, results(model)) == ("Done.", ["a1a2", "b1b2"])


@pytest.mark.parametrize("build", [by_hand, create_agent])
async def test_a_hand_off_waits_for_the_call_beside_it_and_passes_its_result_on(build, sqlite_db, effects):
    def to_shipping(runtime: ToolRuntime) -> Command:
        """Hand over."""
        messages = [*runtime.state["messages"], ToolMessage("Over.", tool_call_id=runtime.tool_call_id)]
        return Command(goto="shipping", graph=Command.PARENT, update={"messages": messages})

    def shipping(state):
        return {
            "messages": [AIMessage(" ".join(each.text for each in state["messages"] if each.type == "tool"))]
        }

    billing = build(
        ScriptedModel([[call("pay", amount=1), call("to_shipping")]]), [*post(effects), to_shipping]
    )
    desk = StateGraph(MessagesState).add_node(shipping).add_edge(START, "billing")
    desk.add_node("billing", billing.compile() if build is by_hand else billing, destinations=("shipping",))
    agent = agent_of(desk, ask=["pay"])
    run = await approved(agent, sqlite_db, await started(agent, sqlite_db))
    assert (run.output, effects.names()) == ("Over. paid 1", ["pay"])


@dataclass
class Defaults:
    greeting: str = "Hello."


@dataclass
class Required:
    greeting: str


@pytest.mark.parametrize(("schema", "seen"), [(Defaults, Defaults()), (Required, None), (None, None)])
async def test_an_empty_context_has_the_defaults_of_its_schema(schema, seen, sqlite_db):
    builder = StateGraph(MessagesState, context_schema=schema).add_edge(START, "say")
    builder.add_node("say", lambda state: {"messages": [AIMessage(repr(get_runtime().context))]})
    assert (await started(agent_of(builder), sqlite_db, context={})).output == repr(seen)
