"""`sayso ledger copy` and `sayso ledger prune`."""

import asyncio
import json
import os
from datetime import UTC, datetime

import pytest
from sqlalchemy import func, select

import sayso
from sayso.cli import main
from sayso.config import Config
from sayso.ledger import pruning, tables
from sayso.runtime import ledger_of
from sayso.testing import ScriptedModel
from soak import runners
from tests.fleet.conftest import clerks, orders


def command(folder, args):
    os.chdir(folder)
    os.dup2(os.open("output", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
    os.dup2(1, 2)
    main(args)


@pytest.fixture
def ledger_command(fleet):
    def run(*args):
        process = runners.fork(command, fleet.folder, ["ledger", *args])
        process.join()
        output = (fleet.folder / "output").read_text()
        return process.exitcode, json.loads(output) if "--json" in args else output

    return run


async def paused(runtime, *amounts, name="a", agent="clerk"):
    return await runtime.wait((await runtime.start(agent, orders(*amounts, name=name))).id)


async def done(runtime, name):
    run = await paused(runtime, 1, name=name)
    await runtime.decide(run.pauses[0].id, sayso.Approve())
    return await runtime.wait(run.id)


async def everything(runtime):
    runs = await runtime.runs()
    return [
        runs,
        await runtime.threads(),
        await runtime.pauses(status=None),
        [await runtime.calls(run.id) for run in runs],
        [await runtime.messages(run.thread) for run in runs],
    ]


async def test_a_copy_has_everything_and_its_runs_go_on(sqlite_db, blank_postgres_db, fleet, ledger_command):
    async with clerks(sqlite_db, "own") as old:
        await done(old, "done")
        half_approved = await paused(old, 950, name="large", agent="supervisor")
        await old.decide(half_approved.pauses[0].id, sayso.Approve(), by="finance-1")
        queued = await paused(old, 2, name="queued")
    async with clerks(sqlite_db) as old:
        await old.decide(queued.pauses[0].id, sayso.Approve())
        before = await everything(old)

        status, copied = ledger_command("copy", blank_postgres_db, "--db", sqlite_db, "--json")

        assert (status, copied) == (0, {"threads": 3, "runs": 3, "open_pauses": 1, "unfinished": {"soak": 2}})
        with pytest.raises(sayso.LedgerError, match="it was copied to postgresql://"):
            await old.decide(half_approved.pauses[0].id, sayso.Approve(), by="finance-2")
        assert await everything(old) == before

    async with clerks(blank_postgres_db) as new:
        assert await everything(new) == before
    async with clerks(blank_postgres_db, "all") as new:
        await new.decide(half_approved.pauses[0].id, sayso.Approve(), by="finance-2")
        assert [(await new.wait(run.id)).status for run in (half_approved, queued)] == ["done", "done"]
        assert (await done(new, "new")).status == "done"
    assert sorted(each["order"] for each in fleet.paid()) == ["done0", "large0", "new0", "queued0"]


async def test_runs_of_a_settings_file_still_find_their_agents(postgres_db, fleet, ledger_command):
    file = fleet.folder / "sayso.toml"
    file.write_text(
        'db = "elsewhere/ledger.db"\n[agents.shop]\nmodel = "ollama:none"\ntools = ["soak.shop:note"]\n'
    )
    old, new = Config(file), Config(file, db=postgres_db)
    assert old.origin != new.origin
    async with old.runtime(advance="none") as runtime:
        run = await runtime.start("shop", "Hello.")

    status, output = ledger_command("copy", postgres_db)

    assert (status, output.startswith("Copied 1 thread, 1 run and 0 open pauses")) == (0, True), output
    async with new.runtime(advance="none") as runtime:
        assert await runtime.owns(run.id)


async def test_another_origin_is_named_and_can_be_renamed(sqlite_db, postgres_db, ledger_command):
    agent = sayso.Agent("shop", model=ScriptedModel([]))
    async with sayso.Runtime([agent], db=sqlite_db, origin="python:script.py", advance="none") as runtime:
        run = await runtime.start("shop", "Hello.")
    copy = ("copy", postgres_db, "--db", sqlite_db, "--origin")

    assert 'Did you mean "python:script.py"' in ledger_command(*copy, "python:scirpt.py=billing")[1]
    assert 'start a Runtime with origin="billing"' in ledger_command(*copy, "python:script.py=billing")[1]

    async with sayso.Runtime([agent], db=postgres_db, origin="billing", advance="none") as runtime:
        assert await runtime.owns(run.id)


async def test_a_refused_copy_changes_neither_ledger(
    sqlite_db, postgres_db, blank_postgres_db, ledger_command
):
    async with clerks(sqlite_db) as old, clerks(postgres_db) as used:
        await used.start("clerk", "[]")
        await old.start("clerk", "[]")
        for args, cause in [
            ((postgres_db, "--db", sqlite_db), "is not empty"),
            (("other.db", "--db", sqlite_db), "has to be a PostgreSQL database"),
            ((blank_postgres_db, "--db", postgres_db), "in PostgreSQL already"),
            ((blank_postgres_db, "--db", "absent.db"), "There is no ledger at"),
            ((blank_postgres_db, "--db", sqlite_db, "--origin", "soak"), "OLD=NEW"),
        ]:
            status, output = ledger_command("copy", *args)
            assert (status, cause in output) == (1, True), output
        await old.start("clerk", "[]")
        assert len(await used.runs()) == 1


async def test_a_file_is_copied_to_one_database_only(
    sqlite_db, postgres_db, blank_postgres_db, ledger_command
):
    async with clerks(sqlite_db) as old:
        await old.start("clerk", "[]")
    assert ledger_command("copy", postgres_db, "--db", sqlite_db)[0] == 0
    _, refusal = ledger_command("copy", blank_postgres_db, "--db", sqlite_db, "--json")
    assert refusal["error"]["code"] == "already_copied"


async def test_pruning_deletes_ended_threads_whole_and_keeps_the_rest(db, fleet, ledger_command):
    def rows(tx):
        return {
            it.name: tx.execute(select(func.count()).select_from(it)).scalar()
            for it in tables.metadata.sorted_tables
            if it not in tables.DERIVED
        }

    async with clerks(db, "all") as runtime:
        waiting = await paused(runtime, 5)
        kept = await ledger_of(runtime).read(rows)
        await done(runtime, "old")
        await runtime.abort((await paused(runtime, 6, name="aborted")).id)
        await asyncio.sleep(0.02)

        prune = ("prune", "--db", db, "--older-than")
        assert ledger_command(*prune, "90d")[1].startswith("Deleted 0 threads")
        assert ledger_command(*prune, "0.01s", "--dry-run")[1].startswith("Would delete 2 threads")
        assert "not a duration" in ledger_command(*prune, "90")[1]
        assert ledger_command(*prune, "0.01s", "--json")[1]["threads"] == 2

        kept["sayso_chain"] += 2  # a tombstone for each
        assert await ledger_of(runtime).read(rows) == kept
        await runtime.decide(waiting.pauses[0].id, sayso.Approve())
        assert (await runtime.wait(waiting.id)).status == "done"


async def test_a_thread_that_is_continued_while_it_is_pruned_stays(db, fleet, monkeypatch):
    async with clerks(db, "own") as runtime:
        run = await done(runtime, "old")
    async with clerks(db) as runtime:
        ledger = ledger_of(runtime)
        write = ledger.write

        async def overtaken(work):
            monkeypatch.setattr(ledger, "write", write)
            await runtime.start("clerk", "[]", thread=run.thread)
            return await write(work)

        monkeypatch.setattr(ledger, "write", overtaken)
        assert await pruning.prune(ledger, datetime.now(UTC)) == 0
        assert len(await runtime.runs(thread=run.thread)) == 2
