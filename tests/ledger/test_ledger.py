import asyncio
import sqlite3
import subprocess
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import sayso
from sayso import Approve, Edit, Reject, Runtime
from sayso.ledger import Ledger, tables
from sayso.testing import call
from tests.shop import begin, decide, release, shop, statuses
from tests.waiting import until


def on_disk(folder):
    return b"".join(file.read_bytes() for file in folder.glob("ledger.db*") if file.is_file())


async def everything(db):
    def dump(tx):
        return repr([tx.execute(table.select()).all() for table in tables.metadata.tables.values()])

    async with Ledger.open(db) as ledger:
        return await ledger.read(dump)


async def test_migrations_and_tables_agree(db):
    def differences(tx):
        options = {"include_name": lambda name, kind, _: kind != "table" or name in tables.metadata.tables}
        return compare_metadata(MigrationContext.configure(tx.connection, opts=options), tables.metadata)

    async with Ledger.open(db) as ledger:
        assert await ledger.read(differences) == []


async def test_forget_erases_content_everywhere_and_keeps_who_decided_what(db, effects, tmp_path):
    script = [
        ["SECRET said", call("send", to="SECRET-1"), call("delete", path="SECRET-2"), call("SECRET_3")],
        "SECRET answer",
        call("send", to="SECRET-4"),
    ]
    rule = sayso.Rule(tool="send", then="ask", facts=lambda args: {"owner": "SECRET fact"})
    async with Runtime([shop(effects, script, ask=["delete"], rules=[rule])], db=db) as runtime:
        run = await begin(runtime, "SECRET input", context={"customer": "SECRET"})
        await decide(runtime, run.pauses[0], Edit(args={"to": "SECRET-5"}, note="SECRET note"))
        await decide(runtime, run.pauses[1], Reject(message="SECRET message"), by="legal")
        paused = await begin(runtime, "SECRET again", thread=run.thread)
        assert "SECRET" in await everything(db)

        await runtime.forget(run.thread, by="ops")

        assert b"SECRET" not in on_disk(tmp_path)
        assert "SECRET" not in await everything(db)
        kept = [
            (p.call.name, p.status, [(v.type, v.by) for v in p.decisions])
            for p in await runtime.pauses(status=None)
        ]
        assert kept == [
            ("send", "decided", [("edit", "ops")]),
            ("delete", "decided", [("reject", "legal")]),
            ("send", "cancelled", []),
        ]
        assert (await runtime.run(paused.id)).status == "aborted"
        assert await runtime.messages(run.thread) == []
        assert [event async for event in runtime.stream(run.id)][-1].status == "done"
        with pytest.raises(sayso.Conflict, match="forgotten"):
            await runtime.start("shop", "hi", thread=run.thread)


async def test_tool_that_finishes_after_forget_brings_nothing_back(db, effects):
    async with Runtime([shop(effects, [call("slow", label="SECRET"), "Done."])], db=db) as runtime:
        run = await runtime.start("shop", "go")
        await until(effects.names)
        await runtime.forget(run.thread)
        release(effects)
    assert "SECRET" not in await everything(db)


async def test_forget_leaves_other_threads_whole(db, effects):
    async with Runtime([shop(effects, [call("pay", amount=1), "Done."], ask=["pay"])], db=db) as runtime:
        gone, kept = await begin(runtime), await begin(runtime)
        await runtime.forget(gone.thread)
        assert (await decide(runtime, kept.pauses[0], Approve())).output == "Done."


async def test_disk_grows_linearly_with_a_threads_length(tmp_path, effects):
    async def size(steps):
        folder = tmp_path / str(steps)
        script = [*(call("send", to=f"{n:200}") for n in range(steps)), "Done."]
        async with Runtime([shop(effects, script, max_steps=1000)], db=folder / "ledger.db") as runtime:
            assert (await begin(runtime)).status == "done"
        return len(on_disk(folder))

    empty, short, long = await size(0), await size(50), await size(200)
    assert long - empty < 4.5 * (short - empty)


async def test_ledger_that_cannot_be_written_runs_nothing(sqlite_db, effects, tmp_path):
    def sql(statement):
        with closing(sqlite3.connect(tmp_path / "ledger.db")) as connection:
            connection.execute(statement)

    async with Runtime(
        [shop(effects, [call("pay", amount=1), "Done."], ask=["pay"])], db=sqlite_db
    ) as runtime:
        run = await begin(runtime)
        sql(
            "CREATE TRIGGER full BEFORE UPDATE ON sayso_calls WHEN NEW.status = 'running' "
            "BEGIN SELECT RAISE(FAIL, 'disk full'); END"
        )
        with pytest.raises(sayso.LedgerError, match="disk full"):
            await decide(runtime, run.pauses[0], Approve())
        assert (effects.all(), await statuses(runtime, run)) == ([], ["approved"])
        sql("DROP TRIGGER full")
        assert (await runtime.wait(run.id)).status == "done"
    assert len(effects.all()) == 1


async def test_newer_ledger_is_refused_untouched(sqlite_db, tmp_path):
    await everything(sqlite_db)
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as connection, connection:
        connection.execute("UPDATE sayso_version SET version_num = '9999'")
    before = on_disk(tmp_path)
    with pytest.raises(sayso.LedgerError, match="newer sayso"):
        await everything(sqlite_db)
    assert on_disk(tmp_path) == before


@pytest.mark.parametrize(
    ("place", "cause"),
    [
        ("notes.txt", "not a database"),
        (".", "unable to open"),
        ("notes.txt/ledger.db", "notes.txt"),
        (":memory:", "outlive"),
        ("mysql://host/db", "postgresql://"),
    ],
)
async def test_place_that_cannot_hold_a_ledger_gets_a_clear_error(place, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("precious " * 100)
    with pytest.raises(sayso.SaysoError, match=cause):
        await everything(place)
    assert (tmp_path / "notes.txt").read_text() == "precious " * 100


async def test_new_ledger_is_readable_by_its_owner_alone(blank_sqlite_db, tmp_path):
    await everything(blank_sqlite_db)
    assert (tmp_path / "ledger.db").stat().st_mode & 0o077 == 0


async def test_write_that_finds_the_file_locked_waits_without_holding_up_the_loop(
    sqlite_db, effects, tmp_path
):
    async with Runtime(
        [shop(effects, [call("pay", amount=1), "Done."], ask=["pay"])], db=sqlite_db
    ) as runtime:
        run = await begin(runtime)
        with closing(sqlite3.connect(tmp_path / "ledger.db")) as other:
            other.execute("BEGIN IMMEDIATE")
            deciding = asyncio.create_task(decide(runtime, run.pauses[0], Approve()))
            await asyncio.sleep(0.2)
            assert (deciding.done(), await runtime.pauses()) == (False, run.pauses)
        assert (await deciding).status == "done"


async def test_a_ledger_in_a_folder_of_its_own_stays_out_of_git(tmp_path, effects):
    def git(*args):
        return subprocess.run(["git", *args], cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    git("init")
    async with Runtime(
        [shop(effects, [call("pay", amount=1)], ask=["pay"])], db=tmp_path / "new/a.db"
    ) as runtime:
        await begin(runtime)
        (tmp_path / "new/notes").touch()
        assert git("status", "--porcelain", "--untracked-files=all", "new") == "?? new/notes\n"
