"""Backing up and restoring a ledger: nothing that ran after the backup runs again unasked."""

import shutil
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

import sayso
from sayso.ledger import Ledger, chain, events, seal_key, sealing, verification
from sayso.ledger.backup import back_up
from sayso.ledger.recovery import recover
from sayso.ledger.restore import restore
from sayso.runtime import ledger_of
from sayso.testing import ScriptedModel, call
from tests.fleet.test_ledger_commands import ledger_command  # noqa: F401
from tests.shop import shop as agent_with_tools


@pytest.fixture
def shop(effects, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def pay(amount: int) -> str:
        """Pay."""
        effects.add("pay", amount=amount)
        return "paid"

    def runtime(db, advance="all"):
        model = ScriptedModel([call("pay", amount=1), call("pay", amount=2), "Done."])
        agent = sayso.Agent("shop", model=model, tools=[pay], policy=sayso.Policy(default="allow"))
        return sayso.Runtime([agent], db=db, origin="shop", advance=advance)

    return runtime


async def waiting(runtime):
    return await runtime.wait((await runtime.start("shop", "Pay.", interrupt=True)).id)


async def finish(runtime, id):
    while (run := await runtime.wait(id)).pauses:
        await runtime.decide(run.pauses[0].id, sayso.Approve())
    assert run.status == "done"


async def three_runs(shop, db):
    """One whose call waits, one whose call is approved, and one that is queued and will ask nobody."""
    async with shop(db) as runtime:
        asked, approved = await waiting(runtime), await waiting(runtime)
    async with shop(db, "none") as runtime:
        await runtime.decide(approved.pauses[0].id, sayso.Approve())
        return asked.id, approved.id, (await runtime.start("shop", "Pay.")).id


@pytest.mark.also_on_temporal
async def test_nothing_that_ran_after_the_backup_runs_again_unasked(db, shop, effects, tmp_path):
    asked, approved, queued = ids = await three_runs(shop, db)
    async with shop(db, "none"):
        await back_up(db, file := tmp_path / "backup.db")
    async with shop(db) as runtime:
        for id in ids:
            await finish(runtime, id)
        seal_key.create(key := tmp_path / "key")
        seal = await sealing.seal(ledger_of(runtime), seal_key.read(key), "ann", force=False)
        end = await ledger_of(runtime).read(events.highest)
    before = file.read_bytes()

    restored = await restore(file, db, by="ann", replace=True)

    assert (restored.recovered.pauses, restored.recovered.stopped) == (2, [queued])
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (before, 0o600)
    async with shop(db) as runtime:
        ledger = ledger_of(runtime)
        assert await ledger.read(events.highest) < end
        runs = [await runtime.wait(id) for id in ids]
        assert [run.status for run in runs] == ["paused", "paused", "failed"]
        assert [run.pauses[0].call.status for run in runs[:2]] == ["unknown", "unknown"]
        await runtime.decide(runs[1].pauses[0].id, sayso.Respond(result="paid"))
        await runtime.resume(queued)
        assert [(await runtime.wait(id)).pauses[0].call.args["amount"] for id in (approved, queued)] == [2, 1]
        assert len(effects.all()) == 6
        await runtime.decide(runs[0].pauses[0].id, sayso.Retry())
        await finish(runtime, asked)
        assert len(effects.all()) == 8
        assert (await ledger.read(verification.verify)).findings == []
        against = await ledger.read(partial(verification.verify, against=seal))
        assert [each.kind for each in against.findings] == ["rolled_back"]
        notes = await ledger.read(lambda tx: list(chain.entries(tx, chain.LEDGER)))
        assert [each["by"] for each in notes if each["kind"] == "restored"] == ["ann"]
    async with shop(restored.kept, "none") as runtime:
        assert [run.status for run in await runtime.runs()] == ["done"] * 3


@pytest.mark.usefixtures("shop")
async def test_a_workers_calls_pause_after_a_restore_whatever_its_thread_was_allowed(db, effects, tmp_path):
    clerk = agent_with_tools(effects, [call("pay", amount=1), call("pay", amount=2), "Paid."])
    boss = sayso.Agent(
        "boss", template="meta", workers=[clerk], model=ScriptedModel([call("shop", task="Pay."), "Done."])
    )
    async with sayso.Runtime([boss], db=db) as runtime:
        run = await runtime.wait((await runtime.start("boss", "Pay.", interrupt=["pay"])).id)
    async with sayso.Runtime([boss], db=db, advance="none") as runtime:
        await runtime.decide(run.pauses[0].id, sayso.Approve(remember=True))
    await back_up(db, file := tmp_path / "backup.db")

    await restore(file, db, by="ann", replace=True)

    async with sayso.Runtime([boss], db=db) as runtime:
        await runtime.decide((await runtime.run(run.id)).pauses[0].id, sayso.Respond(result="paid"))
        assert [each.call.args for each in (await runtime.wait(run.id)).pauses] == [{"amount": 2}]
        assert (await ledger_of(runtime).read(verification.verify)).findings == []
    assert effects.all() == []


@pytest.mark.usefixtures("shop")
async def test_an_external_call_that_ran_after_the_backup_is_not_released_again(db, effects, tmp_path):
    def pay(amount: int) -> str:
        effects.add("pay", amount=amount)
        return "paid"

    async def ask():
        with sayso.Gate("shop", policy=sayso.Policy(ask=["pay"]), db=db) as gate:
            return await gate.arun(pay, {"amount": 1}, key="once", wait=0)

    async def decide(decision):
        with pytest.raises(sayso.Pending) as pending:
            await ask()
        async with sayso.Runtime(db=db) as runtime:
            await runtime.decide(pending.value.pause.id, decision)

    await decide(sayso.Approve())
    await back_up(db, file := tmp_path / "backup.db")
    assert await ask() == "paid"

    await restore(file, db, by="ann", replace=True)

    await decide(sayso.Respond(result="seen"))
    assert (await ask(), effects.names()) == ("seen", ["pay"])


async def test_recovery_takes_no_lock_for_each_thread_since_postgres_has_room_for_few(postgres_db, shop):
    def locks_held(tx):
        recover(tx, "ann")
        mine = "locktype = 'advisory' AND pid = pg_backend_pid()"
        return tx.connection.exec_driver_sql(f"SELECT count(*) FROM pg_locks WHERE {mine}").scalar()

    async with shop(postgres_db, "none") as runtime:
        for _ in range(10):
            await runtime.start("shop", "Pay.")
        assert await ledger_of(runtime).write(locks_held) < 10


async def test_a_ledger_that_other_tools_restored_is_recovered_in_place(db, shop, effects):
    ids = await three_runs(shop, db)
    async with Ledger.open(db) as ledger:
        assert await ledger.write(partial(recover, by="ann")) == await ledger.write(
            partial(recover, by="bob")
        )
    async with shop(db) as runtime:
        assert [(await runtime.wait(id)).status for id in ids] == ["paused", "paused", "failed"]
        assert effects.all() == []
        await runtime.resume(ids[2])
        await finish(runtime, ids[2])
    assert len(effects.all()) == 2


async def test_a_restore_refuses_a_ledger_in_use_and_replaces_none_untold(db, shop, tmp_path):
    async with shop(db) as runtime:
        await back_up(db, file := tmp_path / "backup.db")
        run = await waiting(runtime)
        with pytest.raises(sayso.Conflict, match="is in use"):
            await restore(file, db, by="ann", replace=True)
    with pytest.raises(sayso.Conflict, match="--replace"):
        await restore(file, db, by="ann", replace=False)
    with pytest.raises(sayso.Conflict, match="replaces nothing"):
        await back_up(db, file)
    file.write_bytes(file.read_bytes()[:10_000])
    with pytest.raises(sayso.Invalid, match="not a whole backup"):
        await restore(file, db, by="ann", replace=True)
    async with shop(db) as runtime:
        assert await runtime.run(run.id) == run


async def test_a_backup_that_is_only_copied_into_place_runs_nothing(sqlite_db, shop, effects, tmp_path):
    ids = await three_runs(shop, sqlite_db)
    await back_up(sqlite_db, tmp_path / "backup.db")
    shutil.copy("backup.db", "ledger.db")
    async with shop(sqlite_db) as runtime, shop(sqlite_db):
        assert [(await runtime.wait(id)).status for id in ids] == ["paused", "paused", "failed"]
    assert effects.all() == []


async def test_a_copied_backup_opens_while_another_process_is_recovering_it(sqlite_db, shop, monkeypatch):
    ids = await three_runs(shop, sqlite_db)
    await back_up(sqlite_db, Path("backup.db"))
    shutil.copy("backup.db", "ledger.db")
    write, seen = Ledger.write, []

    async def write_and_be_overtaken(ledger, work):
        monkeypatch.setattr(Ledger, "write", write)
        await write(ledger, work)
        async with shop(sqlite_db, "none") as second:
            seen.extend([(await second.run(id)).status for id in ids])

    monkeypatch.setattr(Ledger, "write", write_and_be_overtaken)
    async with Ledger.open(sqlite_db):
        assert seen == ["paused", "paused", "failed"]


@pytest.mark.parametrize("is_marked", [True, False])
async def test_a_backup_beside_a_stale_log_is_refused_until_it_is_restored(
    sqlite_db, shop, tmp_path, is_marked
):
    ids = await three_runs(shop, sqlite_db)
    await back_up(sqlite_db, file := tmp_path / "backup.db")
    if not is_marked:
        with closing(sqlite3.connect(file)) as connection:
            connection.execute("PRAGMA application_id = 0")
    async with shop(sqlite_db) as runtime:
        for id in ids:
            await finish(runtime, id)
        await ledger_of(runtime).scrub()
        await waiting(runtime)
        log = Path("ledger.db-wal").read_bytes()
    Path("ledger.db-wal").write_bytes(log)
    await back_up("backup.db", tmp_path / "other.db")  # so that the clock of the file system moves on
    shutil.copy(file, "ledger.db")

    for _ in range(2):
        with pytest.raises(sayso.LedgerError, match="sayso ledger restore"):
            await shop(sqlite_db).__aenter__()

    await restore(file, sqlite_db, by="ann", replace=True)
    async with shop(sqlite_db) as runtime:
        assert len(await runtime.runs()) == 3


@pytest.mark.parametrize("dump", ["0.1.0.sql", "gateway/0.1.0.sql"])
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_backup_from_the_first_release_is_restored(kind, dump, ledger_command, request):  # noqa: F811
    db = request.getfixturevalue(f"blank_{kind}_db")
    with closing(sqlite3.connect("old.db")) as old:
        old.executescript((Path(__file__).parents[1] / "released" / dump).read_text())

    status, output = ledger_command("restore", "old.db", "--db", db)

    assert (status, "sayso inbox" in output) == (0, True), output
    assert ledger_command("verify", "--db", db)[0] == 0
