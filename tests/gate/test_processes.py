"""Races, kills and deploys, with real processes."""

import asyncio
import signal
from contextlib import ExitStack

import pytest

import sayso
from sayso import Abort, Approve, Edit, Reject, Respond, Retry, Runtime
from sayso.testing import call
from tests.shop import barrier, begin, decide, process, queue, release, results, shop, statuses
from tests.waiting import until

SLOW = [call("slow", label="a"), call("pay", amount=1), "Done."]


@pytest.fixture(autouse=True)
def _quick_takeover(monkeypatch):
    monkeypatch.setattr("sayso.runtime.heartbeat.GONE_SECONDS", 0.2)


async def approve_at_once(db, effects, pause, by, together, outcomes):
    async with Runtime([shop(effects, SLOW)], db=db) as runtime:
        await asyncio.to_thread(together.wait)
        try:
            await runtime.decide(pause.id, Approve(), by=by)
            outcomes.put((by, None))
        except sayso.Conflict as conflict:
            outcomes.put((by, conflict.message))
        await runtime.wait(pause.run)


async def test_two_processes_approve_at_once_and_the_tool_runs_once(db, effects):
    release(effects)
    async with Runtime([shop(effects, SLOW)], db=db) as runtime:
        [pause] = (await begin(runtime, interrupt=["slow"])).pauses
    together, outcomes = barrier(2), queue()
    with (
        process(approve_at_once, db, effects, pause, "ops-1", together, outcomes) as one,
        process(approve_at_once, db, effects, pause, "ops-2", together, outcomes) as two,
    ):
        await until(lambda: (one.exitcode, two.exitcode) == (0, 0))
    (winner, _), (_, told) = sorted([outcomes.get(), outcomes.get()], key=lambda each: each[1] or "")
    assert told.startswith(f"{winner} already approved")
    assert effects.names() == ["slow", "pay"]


async def run_slow(db, effects):
    async with Runtime([shop(effects, SLOW)], db=db) as runtime:
        await begin(runtime)
        await asyncio.Event().wait()


async def killed_inside_the_tool(db, effects):
    with process(run_slow, db, effects):
        await until(effects.names)
    release(effects)
    async with Runtime(db=db) as runtime:
        [run] = await runtime.runs()
    return run


@pytest.mark.parametrize(
    ("decision", "status", "runs", "told"),
    [
        (Retry(), "done", 2, "finished a"),
        (Respond(result="it went through"), "answered", 1, "it went through"),
        (Reject(), "unknown", 1, "unknown"),
        (Abort(), "unknown", 1, None),
    ],
)
async def test_kill_inside_a_tool_leaves_an_unknown_outcome_to_a_person(
    db, effects, decision, status, runs, told
):
    run, agent = await killed_inside_the_tool(db, effects), shop(effects, SLOW)
    async with Runtime([agent], db=db) as runtime:
        [pause] = (await runtime.wait(run.id)).pauses
        assert ([each.kind for each in pause.reasons], pause.call.status) == (["unknown_outcome"], "unknown")
        for blind in (Approve(), Edit(args={"label": "b"})):
            with pytest.raises(sayso.Invalid, match="may already have run"):
                await runtime.decide(pause.id, blind, by="script")
        assert effects.names() == ["slow"]
        run = await decide(runtime, pause, decision)
        assert (await statuses(runtime, run))[0] == status
    assert effects.names().count("slow") == runs
    assert told in results(agent)[0] if told else run.status == "aborted"


async def test_idempotent_tool_is_retried_after_a_kill_with_the_same_key(db, effects):
    run = await killed_inside_the_tool(db, effects)
    async with Runtime([shop(effects, SLOW, idempotent=["slow"])], db=db) as runtime:
        assert (await runtime.wait(run.id)).status == "done"
    first, second, _ = effects.all()
    assert first == second


async def test_wait_with_a_review_function_stands_in_for_a_process_that_dies_meanwhile(db, effects):
    agent, seen = shop(effects, SLOW), Respond(result="it went through")
    async with Runtime([agent], db=db, advance="own", review=lambda pause: seen) as runtime:
        with process(run_slow, db, effects):
            await until(effects.names)
            [run] = await runtime.runs()
            waiting = asyncio.create_task(runtime.wait(run.id, timeout=20))
            await asyncio.sleep(0.2)
        assert (await waiting).status == "done"
    assert effects.names() == ["slow", "pay"]


async def test_sigterm_lets_the_tool_finish_and_the_next_process_carries_on(db, effects):
    with process(run_slow, db, effects) as child:
        await until(effects.names)
        child.terminate()
        await asyncio.sleep(1)
        assert child.is_alive()
        release(effects)
        await until(lambda: child.exitcode == -signal.SIGTERM)
    assert effects.names() == ["slow"]
    async with Runtime([shop(effects, SLOW)], db=db) as runtime:
        await until(lambda: effects.names() == ["slow", "pay"])  # picked up, with nobody waiting for it
        [run] = await runtime.runs()
        assert await statuses(runtime, await runtime.wait(run.id)) == ["done", "done"]


async def pause_and_idle(db, effects):
    async with Runtime([shop(effects, SLOW)], db=db) as runtime:
        await begin(runtime, interrupt=["slow"])
        await asyncio.Event().wait()


async def test_pause_survives_a_kill(db, effects):
    release(effects)
    async with Runtime(db=db) as watcher:
        with process(pause_and_idle, db, effects):
            [run] = await until(lambda: watcher.runs(status="paused"))
    async with Runtime([shop(effects, SLOW)], db=db) as runtime:
        assert (await decide(runtime, run.pauses[0], Approve())).status == "done"
    assert effects.names() == ["slow", "pay"]


async def begin_together(db, effects, together):
    await asyncio.to_thread(together.wait)
    async with Runtime([shop(effects, ["Done."])], db=db) as runtime:
        await begin(runtime)


async def test_processes_that_start_at_once_on_a_new_file_all_get_their_run(blank_sqlite_db, effects):
    together = barrier(4)
    with ExitStack() as stack:
        children = [
            stack.enter_context(process(begin_together, blank_sqlite_db, effects, together)) for _ in range(4)
        ]
        await until(lambda: all(child.exitcode == 0 for child in children))
    async with Runtime(db=blank_sqlite_db) as runtime:
        assert [run.status for run in await runtime.runs()] == ["done"] * 4
