"""Tools that never return, or that kill their process."""

import asyncio
import os
import signal

import pytest
from langchain.agents import create_agent
from langgraph.types import interrupt

import sayso
from sayso import Policy, Respond, Runtime
from sayso.ledger import late
from sayso.limits import ATTEMPTS
from sayso.runtime import advance
from sayso.testing import ScriptedModel, call
from tests.shop import begin, decide, process, release, shop, statuses
from tests.waiting import until


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(advance, "SHUTDOWN_SECONDS", 0.02)
    monkeypatch.setattr(advance, "LET_GO_SECONDS", 0.02)
    monkeypatch.setattr(late, "CLOSING_SECONDS", 0.02)


def slow_or_quick(messages):
    return call("slow", label="a") if messages[-1].text == "slow" else "Done."


async def test_aborted_runs_free_their_slots_and_a_tool_that_finishes_is_still_recorded(
    db, effects, monkeypatch, caplog
):
    monkeypatch.setattr(advance, "LET_GO_SECONDS", 0.05)
    async with Runtime([shop(effects, slow_or_quick)], db=db, concurrency=3) as runtime:
        stuck = [await runtime.start("shop", "slow") for _ in range(3)]
        await until(lambda: len(effects.all()) == 3)
        for run in stuck:
            await runtime.abort(run.id)
        assert (await begin(runtime, "quick")).status == "done"
        await until(lambda: caplog.text.count('its tool "slow" is still running') == 3)
        assert [await statuses(runtime, run) for run in stuck] == [["unknown"]] * 3
        release(effects)
    async with Runtime(db=db) as runtime:
        assert [await statuses(runtime, run) for run in stuck] == [["done"]] * 3


async def test_a_shutdown_gives_up_on_a_tool_that_never_returns(db, effects, impatient):

    async def hang():
        effects.add("hang")
        await asyncio.Event().wait()

    agent = sayso.Agent("shop", model=ScriptedModel([call("hang")]), tools=[hang])
    async with Runtime([agent], db=db) as runtime:
        run = await runtime.start("shop", "go")
        await until(effects.all)
    async with Runtime([agent], db=db) as runtime:
        [pause] = (await runtime.wait(run.id)).pauses
    assert (pause.reasons[0].kind, effects.names()) == ("unknown_outcome", ["hang"])


async def test_a_shutdown_waits_for_as_long_as_a_tools_own_limit(sqlite_db, effects, impatient):
    async with Runtime([shop(effects, slow_or_quick, timeout="1h")], db=sqlite_db) as runtime:
        run = await runtime.start("shop", "slow")
        await until(effects.all)
        asyncio.get_running_loop().call_later(0.3, release, effects)
    async with Runtime(db=sqlite_db) as runtime:
        assert await statuses(runtime, run) == ["done"]


def killer(effects):
    def convert():
        effects.add("convert")
        os.kill(os.getpid(), signal.SIGKILL)

    model = ScriptedModel(lambda messages: call("convert") if messages[-1].type == "human" else "Done.")
    return sayso.Agent("shop", model=model, tools=[convert], policy=Policy(idempotent=["convert"]))


async def carry_on(db, effects, run):
    async with Runtime([killer(effects)], db=db, origin="test") as runtime:
        await runtime.wait(run)


async def test_an_idempotent_tool_that_kills_its_process_goes_to_a_person_after_a_few_tries(
    sqlite_db, effects
):
    async with Runtime([killer(effects)], db=sqlite_db, origin="test", advance="none") as runtime:
        run, exits = await runtime.start("shop", "go"), []
        for _ in range(ATTEMPTS + 1):
            with process(carry_on, sqlite_db, effects, run.id) as child:
                await asyncio.to_thread(child.join)
                exits.append(child.exitcode)
        assert exits == [-signal.SIGKILL] * ATTEMPTS + [0]
        [pause] = (await runtime.run(run.id)).pauses
    assert f"started {ATTEMPTS} times" in pause.reasons[0].message
    assert len(effects.all()) == ATTEMPTS


async def test_an_idempotent_tools_own_questions_do_not_count_as_tries(sqlite_db):
    def interview() -> list:
        """Ask several questions."""
        return [interrupt(f"Question {number}?") for number in range(ATTEMPTS + 1)]

    model = ScriptedModel([call("interview"), "Done."])
    graph = create_agent(model, [interview], middleware=[sayso.GateMiddleware()])
    agent = sayso.Agent("shop", graph=graph, policy=Policy(idempotent=["interview"]))
    async with Runtime([agent], db=sqlite_db) as runtime:
        run = await begin(runtime)
        for number in range(ATTEMPTS + 1):
            assert run.pauses[0].call.kind == "question"
            run = await decide(runtime, run.pauses[0], Respond(result=number))
        assert run.status == "done"
