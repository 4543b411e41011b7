"""What holds for a user's graph, whether it has a toolbox or the middleware."""

import asyncio
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.channels.delta import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import InjectedState, ToolRuntime
from langgraph.types import Command, interrupt
from pydantic import BaseModel

import sayso
from sayso.examples import weather
from sayso.testing import ScriptedModel, call, reply
from tests.agents.graphs.runs import asked, decided, resumed, started


class State(AgentState):
    account: str


def by_hand(model, tools, state=State, node="tools", context=None):
    async def think(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    def route(state):
        return node if state["messages"][-1].tool_calls or state["messages"][-1].invalid_tool_calls else END

    builder = StateGraph(state, context_schema=context).add_node(think).add_node(node, sayso.toolbox(tools))
    return builder.add_edge(START, "think").add_conditional_edges("think", route).add_edge(node, "think")


def prebuilt(model, tools, state=State, context=None):
    gate = [sayso.GateMiddleware()]
    return create_agent(model, tools, middleware=gate, state_schema=state, context_schema=context)


def inside_a_sync_node(model, tools, state=State, context=None):
    inner = prebuilt(model, tools, state, context)

    def outer(state):
        return inner.invoke(state)

    return StateGraph(state, context_schema=context).add_node(outer).add_edge(START, "outer")


def as_a_subgraph(model, tools, state=State, context=None):
    inner = by_hand(model, tools, state, context=context).compile()
    return StateGraph(state, context_schema=context).add_node("inner", inner).add_edge(START, "inner")


@pytest.fixture(params=[by_hand, prebuilt, inside_a_sync_node, as_a_subgraph])
def build(request):
    return request.param


@pytest.fixture
def pay(effects):
    def pay(amount: int) -> str:
        """Pay."""
        effects.add("pay", amount=amount)
        return f"paid {amount}"

    return pay


def agent_of(graph, **policy):
    return sayso.Agent("own", graph=graph, policy=sayso.Policy(**policy))


def results(model):
    return [each.text for each in model.requests[-1] if isinstance(each, ToolMessage)]


async def test_each_call_of_a_batch_gets_its_own_decision_and_runs_once(build, pay, db, effects):
    model = ScriptedModel([["Paying.", *(call("pay", amount=n) for n in (1, 20, 30))], "Done."])
    agent = agent_of(build(model, [pay]), rules=[sayso.Rule(tool="pay", when="args.amount > 9", then="ask")])
    run = await started(agent, db)
    amounts = [pause.call.args["amount"] for pause in run.pauses]
    assert (sorted(amounts), run.pauses[0].call.said) == ([20, 30], "Paying.")

    run = await decided(agent, db, run, sayso.Edit(args={"amount": 3}), amounts.index(30))
    run = await decided(agent, db, run, sayso.Reject(message="Too much."))

    assert (run.status, run.output, run.usage.replies, run.usage.tokens) == ("done", "Done.", 2, 30)
    assert effects.all() == [("pay", {"amount": 1}), ("pay", {"amount": 3})]
    first, second, third = results(model)
    assert (first, "Too much." in second, "changed" in third) == ("paid 1", True, True)
    roles = [each.role for each in await asked(agent, db, "messages", run.thread)]
    assert roles == ["user", "assistant", "tool", "tool", "tool", "assistant"]


async def test_a_tool_reads_state_and_its_command_outlasts_a_pause(build, pay, sqlite_db, effects):
    @dataclass
    class Caller:
        region: str

    @tool
    def switch(
        to: str,
        old: Annotated[str, InjectedState("account")],
        id: Annotated[str, InjectedToolCallId],
        runtime: ToolRuntime[Caller],
    ) -> Command:
        """Switch accounts."""
        effects.add("switch", old=old, region=runtime.context.region)
        return Command(update={"account": to, "messages": [ToolMessage("switched", tool_call_id=id)]})

    model = ScriptedModel([[call("switch", to="b"), call("pay", amount=1)], "Done."])
    agent = agent_of(build(model, [switch, pay], context=Caller), ask=["*"])
    run = await started(agent, sqlite_db, {"messages": "Go.", "account": "a"}, context={"region": "eu"})
    names = [pause.call.name for pause in run.pauses]
    assert list(run.pauses[names.index("switch")].schema["properties"]) == ["to"]

    run = await decided(agent, sqlite_db, run, sayso.Edit(args={"to": "c"}), names.index("switch"))
    run = await decided(agent, sqlite_db, run, sayso.Approve())

    assert (run.output["account"], run.output["messages"][-1]["content"]) == ("c", "Done.")
    assert effects.all() == [("switch", {"old": "a", "region": "eu"}), ("pay", {"amount": 1})]
    assert results(model)[0].startswith("[A reviewer changed") and results(model)[0].endswith("switched")


async def test_a_method_gets_the_state_too_and_the_model_cannot_set_it(sqlite_db, effects):
    class Bank:
        def close(self, account: Annotated[str, InjectedState("account")]) -> None:
            effects.add("close", account=account)

    model = ScriptedModel([call("close", account="theirs"), call("close"), "Done."])
    await started(agent_of(by_hand(model, [Bank().close])), sqlite_db, {"messages": "Go.", "account": "own"})
    assert effects.all() == [("close", {"account": "own"})]


def test_a_type_that_is_only_named_like_langgraphs_leaves_a_function_plain():
    class ShellCommand(BaseModel):
        line: str

    def deploy(config: ShellCommand) -> None: ...

    assert list(sayso.toolbox([deploy]).schemas()[0]["parameters"]["properties"]) == ["config"]


@pytest.mark.parametrize("build", [by_hand, prebuilt])
async def test_after_an_abort_the_thread_goes_on_and_each_call_has_its_result(build, pay, db, effects):
    model = ScriptedModel([[call("pay", amount=1), call("pay", amount=20)], "Hello."])
    agent = agent_of(build(model, [pay]), rules=[sayso.Rule(tool="pay", when="args.amount > 9", then="ask")])
    run = await decided(agent, db, await started(agent, db), sayso.Abort())

    run = await started(agent, db, "Never mind.", thread=run.thread)

    assert (run.output, effects.names()) == ("Hello.", ["pay"])
    assert [each.type for each in model.requests[-1]] == ["human", "ai", "tool", "tool", "human"]
    assert results(model)[0] == "paid 1" and "did not run" in results(model)[1]


@pytest.mark.parametrize(
    ("first", "told"),
    [
        (
            AIMessage("", tool_calls=[call("pay", amount=1)], response_metadata={"finish_reason": "length"}),
            "cut off",
        ),
        (
            AIMessage("", invalid_tool_calls=[{"name": "pay", "args": "{amount", "id": "x"}]),
            "not a JSON object",
        ),
        (call("pya", amount=1), 'Did you mean "pay"'),
        (call("pay", amount=1, amuont=2), "amuont"),
    ],
)
@pytest.mark.parametrize("build", [by_hand, prebuilt])
async def test_a_call_that_cannot_be_trusted_runs_nothing(build, first, told, pay, sqlite_db, effects):
    model = ScriptedModel([first, "Sorry."])
    run = await started(agent_of(build(model, [pay])), sqlite_db)
    assert (run.output, effects.all()) == ("Sorry.", [])
    assert told in results(model)[0]


async def test_a_spent_budget_holds_the_next_request(build, pay, sqlite_db, effects, caplog):
    model = ScriptedModel([reply(call("pay", amount=1), usage=(90, 20)), "Done."])
    agent = agent_of(build(model, [pay]), budget={"tokens": 100})
    run = await started(agent, sqlite_db)
    assert (run.pauses[0].reasons[0].kind, len(model.requests)) == ("cost", 1)
    while run.status == "paused":
        assert len(model.requests) == 1
        run = await decided(agent, sqlite_db, run, sayso.Approve())
    assert (run.output, run.usage.tokens, effects.names(), caplog.messages) == ("Done.", 125, ["pay"], [])


async def test_a_model_that_never_stops_fails_at_max_steps(build, pay, sqlite_db):
    model = ScriptedModel(lambda messages: call("pay", amount=len(messages)))
    run = await started(agent_of(build(model, [pay]), max_steps=3), sqlite_db)
    assert (run.error.code, run.usage.replies) == ("max_steps", 3)


async def test_a_node_that_blocks_on_its_model_is_counted_too(sqlite_db):
    model = ScriptedModel(["Hello."])

    async def think(state):
        return {"messages": [model.invoke(state["messages"])]}

    run = await started(
        agent_of(StateGraph(MessagesState).add_node(think).add_edge(START, "think")), sqlite_db
    )
    assert (run.output, run.usage.tokens) == ("Hello.", 15)

    graph = StateGraph(MessagesState).add_node(think).add_edge(START, "think")
    run = await started(agent_of(graph, budget={"tokens": 100}), sqlite_db)
    assert ("ainvoke" in run.error.message, run.usage.tokens) == (True, 15)


async def test_middleware_that_retries_does_not_repeat_a_tool(sqlite_db, effects):
    def flaky() -> str:
        """Fail halfway."""
        effects.add("flaky")
        raise OSError("lost")

    model = ScriptedModel([call("flaky"), "It failed."])
    graph = create_agent(model, [flaky], middleware=[ToolRetryMiddleware(), sayso.GateMiddleware()])
    agent = agent_of(graph, ask=["flaky"])
    run = await decided(agent, sqlite_db, await started(agent, sqlite_db), sayso.Approve())
    assert (run.output, effects.names(), results(model)) == ("It failed.", ["flaky"], ["OSError: lost"])


async def test_structured_output_is_the_output_of_the_run(pay, sqlite_db):
    class Receipt(BaseModel):
        total: int

    model = ScriptedModel([call("pay", amount=5), call("Receipt", total=5)])
    graph = create_agent(
        model, [pay], middleware=[sayso.GateMiddleware()], response_format=ToolStrategy(Receipt)
    )
    agent = agent_of(graph, ask=["pay"])
    run = await decided(agent, sqlite_db, await started(agent, sqlite_db), sayso.Approve())
    assert run.output == {"total": 5}


class Order(BaseModel):
    amount: int


async def test_a_graph_keeps_its_own_keys_classes_and_output(pay, sqlite_db):
    class Books(BaseModel):
        order: Order
        todo: list = []
        done: list = []

    class Out(TypedDict):
        receipt: str

    builder = StateGraph(Books, output_schema=Out).add_edge(START, "plan")
    builder.add_sequence(
        [
            ("plan", lambda state: {"todo": [{"name": "pay", "args": {"amount": state.order.amount}}]}),
            ("act", sayso.toolbox([pay], messages_key="todo", results_key="done")),
            ("end", lambda state: {"receipt": f"{state.done[0].text} of {state.order.amount}"}),
        ]
    )
    theirs = InMemorySaver()
    agent = agent_of(builder.compile(checkpointer=theirs), ask=["pay"])
    run = await started(agent, sqlite_db, {"order": {"amount": 7}})
    run = await decided(agent, sqlite_db, run, sayso.Approve())
    assert (run.output, dict(theirs.storage)) == ({"receipt": "paid 7 of 7"}, {})

    for bad, field in [
        ({"ordre": {}}, "input.ordre"),
        ({"order": {"amount": "x"}}, "input.order.amount"),
        ([1], "input"),
    ]:
        with pytest.raises(sayso.Invalid) as refusal:
            await started(agent, sqlite_db, bad)
        assert list(refusal.value.fields) == [field]


def _add_all(held, batches):
    for batch in batches:
        held = add_messages(held, batch)
    return held


@pytest.mark.parametrize(
    "channel", [add_messages, DeltaChannel(_add_all, snapshot_frequency=4), TranscriptChannel]
)
async def test_each_kind_of_channel_outlasts_pauses_and_an_abort(channel, pay, sqlite_db):
    state = TypedDict("state", {"messages": Annotated[list, channel]})  # noqa: UP013
    model = ScriptedModel([*(call("pay", amount=n) for n in range(4)), "Done."])
    agent = agent_of(by_hand(model, [pay], state), ask=["pay"])
    run = await started(agent, sqlite_db)
    for decision in (sayso.Approve(), sayso.Approve(), sayso.Abort()):
        run = await decided(agent, sqlite_db, run, decision)
    run = await decided(agent, sqlite_db, await started(agent, sqlite_db, thread=run.thread), sayso.Approve())
    kinds = [each.type for each in (await asked(agent, sqlite_db, "state", run.thread))["messages"]]
    assert kinds == ["human", *["ai", "tool"] * 3, "human", "ai", "tool", "ai"]


async def test_checkpoints_grow_in_step_with_the_thread(pay, tmp_path):
    async def stored(steps):
        model = ScriptedModel([*(call("pay", amount=n) for n in range(steps)), "Done."])
        file = tmp_path / f"{steps}.db"
        assert (await started(agent_of(as_a_subgraph(model, [pay])), f"sqlite:///{file}")).output == "Done."
        with closing(sqlite3.connect(file)) as ledger:
            return ledger.execute("SELECT count(*), sum(length(value)) FROM sayso_checkpoints").fetchone()

    (_, short), (rows, long) = await stored(8), await stored(24)
    assert rows == 1 and long < 3.2 * short


@pytest.mark.parametrize("nested", [False, True])
async def test_a_node_renamed_under_a_pause_is_foreseen_and_nothing_is_lost(nested, pay, sqlite_db, effects):
    def version(node):
        graph = by_hand(ScriptedModel([call("pay", amount=1), "Done."]), [pay], node=node).compile()
        outer = StateGraph(State).add_node("inner", graph).add_edge(START, "inner")
        return agent_of(outer if nested else graph, ask=["pay"])

    old, new = version("tools"), version("act")
    run = await started(old, sqlite_db)
    assert await asked(old, sqlite_db, "obstacles") == {}
    assert 'tools"' in (await asked(new, sqlite_db, "obstacles"))[run.id]

    run = await decided(new, sqlite_db, run, sayso.Approve())
    assert (run.error.code, effects.all()) == ("graph_changed", [])
    assert ((await resumed(old, sqlite_db, run)).output, effects.names()) == ("Done.", ["pay"])


async def test_a_graph_can_be_a_worker_twice_at_once(build, pay, sqlite_db, effects):
    def rules(messages):
        return messages[-1].text if len(messages) > 1 else call("pay", amount=int(messages[0].text))

    boss = ScriptedModel([[call("own", task="1"), call("own", task="2")], "Both paid."])
    worker = agent_of(build(ScriptedModel(rules), [pay]), ask=["pay"])
    agent = sayso.Agent("boss", template="meta", model=boss, workers=[worker])
    run = await started(agent, sqlite_db)
    assert [pause.call.path for pause in run.pauses] == [["boss", "own"]] * 2
    for _ in range(2):
        run = await decided(agent, sqlite_db, run, sayso.Approve())
    assert (run.output, run.usage.replies, len(effects.all())) == ("Both paid.", 6, 2)
    assert results(boss) == ["paid 1", "paid 2"]


@pytest.mark.parametrize("idempotent", [True, False])
@pytest.mark.parametrize("build", [by_hand, prebuilt])
async def test_a_tool_that_asks_is_entered_again_only_if_idempotent(build, idempotent, sqlite_db, effects):
    def ask() -> str:
        """Ask."""
        effects.add("ask")
        return interrupt("Which?")

    model = ScriptedModel([call("ask"), "Done."])
    agent = agent_of(build(model, [ask]), idempotent=["ask"] if idempotent else [])
    run = await started(agent, sqlite_db)
    if idempotent:
        run = await decided(agent, sqlite_db, run, sayso.Respond(result="That one."))
    assert (run.output, len(effects.all())) == ("Done.", 1 + idempotent)
    assert ("That one." if idempotent else "Declare it idempotent") in results(model)[0]


async def test_the_weather_agent_streams_an_answer_that_says_it_is_sample_data(sqlite_db):
    async with sayso.Runtime([weather.agent()], db=sqlite_db) as runtime:
        run = await runtime.start(
            "weather", "weather in paris and the price of AAPL?", interrupt=["get_weather"]
        )
        run = await runtime.wait(run.id)
        await runtime.decide(run.pauses[0].id, sayso.Edit(args={"city": "Tokyo"}), by="ops")
        said = "".join([event.text async for event in runtime.stream(run.id) if event.type == "text"])
        run = await runtime.wait(run.id)
    assert run.output == said == "Tokyo: 25 °C, sun (sample data)\nAAPL: $190.00 (sample data)"
    assert run.usage.estimated


async def test_the_weather_agent_runs_both_tools_at_the_same_time(sqlite_db):
    both = asyncio.Barrier(2)

    async def get_weather(city: str) -> str:
        await asyncio.wait_for(both.wait(), 60)
        return city

    async def get_stock_price(symbol: str) -> str:
        await asyncio.wait_for(both.wait(), 60)
        return symbol

    graph = weather.graph((get_weather, get_stock_price))
    agent = sayso.Agent("weather", graph=graph, model=weather.WeatherModel())
    assert (await started(agent, sqlite_db, "Paris and MSFT")).output == "Paris\nMSFT"
