"""Old and new code serve one ledger side by side, and no approved call is lost to the wrong one."""

import asyncio
from contextlib import AsyncExitStack

import pytest
from langchain_core.messages import AIMessage
from langgraph.errors import GraphInterrupt
from langgraph.graph import START, MessagesState, StateGraph

import sayso
from sayso import Approve, Runtime
from sayso.runtime import declining, local
from sayso.testing import ScriptedModel, call
from tests.shop import begin, decide, process, queue, statuses


@pytest.fixture(autouse=True)
def _hurried(monkeypatch):
    monkeypatch.setattr(declining, "RETRY_SECONDS", (0.2, 0.2))
    monkeypatch.setattr(local, "SWEEP_SECONDS", 0.1)


def old(effects):
    def pay(amount: int):
        effects.add("old pay", amount=amount)

    return [pay]


def adds_a_tool(effects):
    def refund(amount: int):
        effects.add("new", amount=amount)

    return [*old(effects), refund]


def adds_an_argument(effects):
    def pay(amount: int, currency: str = "usd"):
        effects.add("new", amount=amount)

    return [pay]


def agent(tools, node=None):
    """It calls its last tool. With a `node`, it is an own graph."""
    name, policy = tools[-1].__name__, sayso.Policy(default="ask")
    if node is None:
        model = ScriptedModel(
            lambda messages: "Done." if messages[-1].type == "tool" else call(name, amount=5)
        )
        return sayso.Agent("shop", model=model, tools=tools, policy=policy)
    reply = AIMessage("", tool_calls=[{"name": name, "args": {"amount": 5}, "id": "1"}])
    steps = [("ask", lambda state: {"messages": reply}), (node, sayso.toolbox(tools))]
    graph = StateGraph(MessagesState).add_sequence(steps).add_edge(START, "ask")
    return sayso.Agent("shop", graph=graph, policy=policy)


def runner(db, tools, node=None, **options):
    return Runtime([agent(tools, node)], db=db, origin="shop", **options)


async def proposed(db, tools, count=1, node=None):
    """Pauses that this code opened, with no other runner to take its runs."""
    async with runner(db, tools, node) as new:
        return [(await begin(new)).pauses[0] for _ in range(count)]


async def declined(caplog, run):
    while not any(f"Run {run} waits for another runner" in each for each in caplog.messages):
        await asyncio.sleep(0.02)


@pytest.mark.parametrize(
    ("new", "nodes"),
    [
        (adds_a_tool, [None, None]),
        (adds_an_argument, [None, None]),
        (adds_a_tool, ["tools", "tools"]),
        (adds_a_tool, ["tools", "refunds"]),
    ],
    ids=["tool", "argument", "own graph", "node"],
)
async def test_every_call_of_the_new_code_runs_on_the_new_runner(db, effects, caplog, new, nodes):
    pauses = await proposed(db, new(effects), 4, nodes[1])
    async with (
        runner(db, old(effects), nodes[0]) as before,
        runner(db, new(effects), nodes[1], concurrency=1),
    ):
        for pause in pauses:
            await before.decide(pause.id, Approve())
        assert [(await before.wait(pause.run)).status for pause in pauses] == ["done"] * 4
    assert effects.all() == [("new", {"amount": 5})] * 4
    assert "waits for another runner" in caplog.text


def catching(tools):
    """An own graph that carries on whatever its tools raise."""
    inner = agent(tools, "tools").graph.compile()

    async def work(state):
        try:
            return await inner.ainvoke(state)
        except GraphInterrupt:
            raise
        except Exception:
            return {"messages": AIMessage("It failed.")}

    graph = StateGraph(MessagesState).add_node(work).add_edge(START, "work")
    return sayso.Agent("shop", graph=graph, policy=sayso.Policy(default="ask"))


def with_worker(tools):
    """Only code that has `refund` has the worker that calls it."""
    clerk = sayso.Agent(
        tools[-1].__name__ + "s", model=agent(tools).model, tools=tools, policy=sayso.Policy(default="ask")
    )
    boss = ScriptedModel(
        lambda messages: "Done." if messages[-1].type == "tool" else call(clerk.name, task="Go.")
    )
    return sayso.Agent("shop", template="meta", model=boss, workers=[clerk])


@pytest.mark.parametrize("build", [catching, with_worker])
async def test_a_call_is_declined_from_inside_a_worker_or_a_try(sqlite_db, effects, caplog, build):
    before = Runtime([build(old(effects))], db=sqlite_db, advance="own")
    after = Runtime([build(adds_a_tool(effects))], db=sqlite_db)
    async with before:
        async with after:
            [pause] = (await begin(after)).pauses
        await before.decide(pause.id, Approve())
        await declined(caplog, pause.run)
        async with after:
            assert (await after.wait(pause.run)).output != "It failed."
    assert effects.names() == ["new"]


@pytest.mark.also_on_temporal
async def test_a_call_that_no_runner_can_run_ends_once_each_has_tried(db, effects):
    [pause] = await proposed(db, adds_a_tool(effects))
    other = Runtime([sayso.Agent("other", model=ScriptedModel([]))], db=db, origin="shop")
    async with AsyncExitStack() as stack:
        for each in (other, runner(db, old(effects), advance="own"), runner(db, old(effects))):
            await stack.enter_async_context(each)
        runtime = await stack.enter_async_context(runner(db, old(effects)))
        run = await decide(runtime, pause, Approve())
        assert (run.status, await statuses(runtime, run), effects.all()) == ("done", ["error"], [])


@pytest.mark.parametrize("comes_back", [True, False])
async def test_a_call_waits_a_while_for_the_code_that_proposed_it(
    db, effects, caplog, monkeypatch, comes_back
):
    async with runner(db, old(effects), advance="own") as before:
        [pause] = await proposed(db, adds_a_tool(effects))
        await before.decide(pause.id, Approve())
        await declined(caplog, pause.run)
        assert await statuses(before, await before.run(pause.run)) == ["approved"]
        if comes_back:
            async with runner(db, adds_a_tool(effects)) as after:
                await after.wait(pause.run)
        monkeypatch.setattr(declining, "RESTART_SECONDS", 0)
        assert await statuses(before, await before.wait(pause.run)) == ["done" if comes_back else "error"]
    assert effects.names() == ["new"] * comes_back


async def serve_without_taking_runs(db, effects, ready):
    local.LocalRunner.nudge = lambda self, run: None
    async with runner(db, adds_a_tool(effects)):
        ready.put(True)
        await asyncio.Event().wait()


async def test_a_runner_waits_for_a_busy_process_and_not_for_a_dead_one(
    sqlite_db, effects, caplog, monkeypatch
):
    monkeypatch.setattr(declining, "RETRY_SECONDS", (1, 1))
    [pause] = await proposed(sqlite_db, adds_a_tool(effects))
    async with runner(sqlite_db, old(effects)) as before:
        with process(serve_without_taking_runs, sqlite_db, effects, ready := queue()):
            await asyncio.to_thread(ready.get)
            await before.decide(pause.id, Approve())
            await declined(caplog, pause.run)
        assert await statuses(before, await before.wait(pause.run)) == ["error"]
    assert caplog.text.count("waits for another runner") < 5


@pytest.mark.parametrize("node", [None, "tools"])
@pytest.mark.parametrize(
    ("new", "cause"), [(adds_a_tool, 'no longer has "refund"'), (adds_an_argument, '"currency"')]
)
async def test_obstacles_name_the_pauses_and_approved_calls_that_this_code_cannot_run(
    sqlite_db, effects, new, cause, node
):
    waiting, approved = await proposed(sqlite_db, new(effects), 2, node)
    async with runner(sqlite_db, new(effects), node, advance="none") as same:
        await same.decide(approved.id, Approve())
        assert await same.obstacles() == {}
    async with runner(sqlite_db, old(effects), node, advance="none") as rolled_back:
        found = await rolled_back.obstacles()
    assert waiting.id in found[waiting.run] and approved.call.id in found[approved.run]
    assert all(cause in each for each in found.values())
