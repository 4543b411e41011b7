"""A ledger that can be read but not written."""

import asyncio
import resource
import signal
from contextlib import asynccontextmanager, contextmanager

import httpx
import pytest
from sqlalchemy import create_engine

from sayso import LedgerError, Runtime
from sayso.ledger import ledger, sqlite, tables
from sayso.runtime import ledger_of
from sayso.server import app
from sayso.testing import call
from tests.shop import process, release, shop, statuses
from tests.waiting import until


async def readiness(runtime):
    transport = httpx.ASGITransport(app(runtime, authenticate=lambda request: None))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
        return (await client.get("/readyz")).status_code


@contextmanager
def full_disk():
    """No file of this process can be written, so this is for a child process."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


async def ride_out_a_full_disk(db, effects):
    sqlite.Sqlite.patience = 0  # a result has to outlast this
    async with Runtime([shop(effects, [call("slow", label="a"), "Done."])], db=db) as runtime:
        run = await runtime.start("shop", "go")
        await until(effects.all)
        with full_disk():
            assert await readiness(runtime) == 503
            release(effects)
            await asyncio.sleep(0.3)
            assert (await statuses(runtime, run), await readiness(runtime)) == (["running"], 503)
        assert (await runtime.wait(run.id)).status == "done"
        assert (await statuses(runtime, run), await readiness(runtime)) == (["done"], 200)


async def test_a_result_is_held_while_the_disk_is_full_and_the_server_is_not_ready(sqlite_db, effects):
    with process(ride_out_a_full_disk, sqlite_db, effects) as child:
        await asyncio.to_thread(child.join)
        assert child.exitcode == 0
    assert effects.names() == ["slow"]


@asynccontextmanager
async def no_room_for_calls(db):
    """Small writes still fit, such as the one that begins an advance."""
    if db.startswith("sqlite"):
        block = "CREATE TRIGGER full BEFORE INSERT ON sayso_calls BEGIN SELECT RAISE(FAIL, 'disk full'); END"
        unblock = "DROP TRIGGER full"
    else:
        block = "ALTER TABLE sayso_calls ADD CONSTRAINT disk_full CHECK (false)"
        unblock = "ALTER TABLE sayso_calls DROP CONSTRAINT disk_full"
    engine = create_engine(db.replace("postgresql:", "postgresql+psycopg:"), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        await asyncio.to_thread(connection.exec_driver_sql, block)
        yield
        await asyncio.to_thread(connection.exec_driver_sql, unblock)
    engine.dispose()


def paying(effects):
    return shop(effects, lambda messages: call("pay", amount=1) if messages[-1].type == "human" else "Done.")


async def test_a_reply_that_cannot_be_stored_is_held_and_not_asked_for_again(
    db, effects, caplog, monkeypatch
):
    monkeypatch.setattr("sayso.runtime.local.SWEEP_SECONDS", 0.05)
    monkeypatch.setattr("sayso.runtime.fleet.POLL_SECONDS", 0.05)
    agent = paying(effects)
    async with Runtime([agent], db=db) as runtime:
        async with no_room_for_calls(db):
            run = await runtime.start("shop", "go")
            await until(lambda: "The write is held" in caplog.text)
            await asyncio.sleep(0.3)  # past several looks for runs that nobody advances
            assert (len(agent.model.requests), effects.all(), await readiness(runtime)) == (1, [], 503)
        run = await runtime.wait(run.id)
        assert (run.status, run.usage.replies, await readiness(runtime)) == ("done", 2, 200)
    assert (len(agent.model.requests), effects.names()) == (2, ["pay"])


async def test_a_write_that_never_succeeds_fails_the_run_and_its_reply_is_counted(db, effects, monkeypatch):
    monkeypatch.setattr(ledger, "HOLD_SECONDS", 0.2)
    agent = paying(effects)
    async with Runtime([agent], db=db) as runtime:
        async with no_room_for_calls(db):
            run = await runtime.wait((await runtime.start("shop", "go")).id)
            assert (run.status, run.error.code, run.usage.replies) == ("failed", "ledger", 1)
        await runtime.resume(run.id)
        run = await runtime.wait(run.id)
    assert (run.status, run.usage.replies, effects.names()) == ("done", len(agent.model.requests), ["pay"])


async def test_a_shutdown_does_not_wait_for_a_reply_to_fit_but_counts_it(sqlite_db, effects, caplog):
    async with Runtime(db=sqlite_db) as reader, no_room_for_calls(sqlite_db):
        async with Runtime([paying(effects)], db=sqlite_db) as runtime:
            run = await runtime.start("shop", "go")
            await until(lambda: "The write is held" in caplog.text)
        assert (await reader.run(run.id)).usage.replies == 1


async def test_a_write_that_repeats_a_row_is_not_held_as_if_the_disk_were_full(db):
    row = {"thread": "t", "graph": "g", "key": "k", "value": b""}
    async with Runtime(db=db) as runtime:
        with pytest.raises(LedgerError, match=r"(?i)unique"):
            await ledger_of(runtime).patiently(
                lambda tx: tx.insert(tables.checkpoints, [row, row]), write=True
            )
