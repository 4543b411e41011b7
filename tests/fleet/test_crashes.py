"""`kill -9` at every commit of one run, which another process then finishes."""

import asyncio
import itertools
import json
import os
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

import sayso
from sayso.ledger.postgres import Postgres
from sayso.ledger.sqlite import Sqlite
from sayso.runtime import heartbeat
from soak import checker, runners, shop
from tests.fleet.conftest import clerks, hurry, orders

DECISIONS = {10: sayso.Approve(), 20: None, 30: sayso.Reject()}


async def carry_out(db, name):
    """A supervisor's worker makes four calls at once: one is allowed, one approved, one edited, one rejected."""
    async with clerks(db, "all", origin=name) as runtime:
        run = await runtime.start("supervisor", orders(*DECISIONS, name=name), idempotency_key=name)
        while (run := await runtime.wait(run.id)).status == "paused":
            for pause in run.pauses:
                if "retry" not in pause.choices:
                    args = pause.shown.args
                    decision = DECISIONS[args["amount"]] or sayso.Edit(args=args | {"amount": 21})
                elif any(effect["call"] == pause.call.id for effect in shop.effects(Path())):
                    decision = sayso.Respond(result="seen")
                else:
                    decision = sayso.Retry()
                await runtime.decide(pause.id, decision, by="ops")
                with Path("receipts").open("a") as receipts:
                    receipts.write(json.dumps([pause.id, "ops", decision.type]) + "\n")
        return run


def crash(folder, db, name, moment, number):
    os.chdir(folder)
    hurry()
    kind = Sqlite if db.startswith("sqlite") else Postgres
    real, commits = kind.transaction, itertools.count(1)

    def wrote(connection):
        return (
            kind is Sqlite or connection.exec_driver_sql("SELECT pg_current_xact_id_if_assigned()").scalar()
        )

    @contextmanager
    def transaction(self, *, write):
        with real(self, write=write) as connection:
            yield connection
            last = write and wrote(connection) and next(commits) == number
            if last and moment == "before":
                os.kill(os.getpid(), signal.SIGKILL)
        if last:
            os.kill(os.getpid(), signal.SIGKILL)

    kind.transaction = transaction
    asyncio.run(carry_out(db, name))


@pytest.mark.timeout(600)
@pytest.mark.also_on_temporal(moment="before")
@pytest.mark.parametrize("moment", ["before", "after"])
async def test_a_run_survives_a_crash_at_every_commit(db, engine, fleet, monkeypatch, moment):
    async def finish(name):
        run = await carry_out(db, name)
        assert (run.status, run.output) == ("done", "Done."), (name, run.error)
        effects = [
            (it["tool"], it["args"].get("amount"))
            for it in shop.effects(fleet.folder)
            if name in it["args"]["order"]
        ]
        assert sorted(effects) == [("note", None), ("pay", 10), ("pay", 21)], name

    if not engine:
        monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 0.02)
        monkeypatch.setattr(heartbeat, "GONE_SECONDS", 0.02)
    async with asyncio.TaskGroup() as tasks:
        for number in itertools.count(1):
            name = f"{moment}-{number}-"
            process = runners.fork(crash, fleet.folder, db, name, moment, number)
            await asyncio.to_thread(process.join)
            if process.exitcode == 0:
                break
            assert process.exitcode == -signal.SIGKILL
            finishing = tasks.create_task(finish(name))
            if not engine:  # Temporal takes seconds to notice a death, so there the next crash does not wait
                await finishing

    receipts = [tuple(json.loads(line)) for line in Path("receipts").read_text().splitlines()]
    async with clerks(db) as api:
        evidence = await checker.Evidence.gather(api, shop.effects(fleet.folder), receipts)
    assert checker.check(evidence) == []
    assert len(evidence.runs) == number > 15
    # A crash inside a tool is among them: before its result is stored, or right after its claim.
    assert ("respond" if moment == "before" else "retry") in {type for *_, type in receipts}
