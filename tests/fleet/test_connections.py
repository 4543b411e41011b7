"""What stands between sayso and PostgreSQL: a proxy that fails, and PgBouncer."""

import asyncio
import time

import psycopg
import pytest
from sqlalchemy import column, text

import sayso
from sayso.ledger import Ledger, checkpoints, jobs, postgres_connection, tables
from sayso.ledger.database import connect
from sayso.ledger.ledger import DuplicateRow, UncertainCommit
from sayso.runtime import ledger_of
from tests.fleet.conftest import clerks, orders
from tests.postgres import pgbouncer
from tests.proxy import Proxy
from tests.waiting import until

SLEEP = text("SELECT pg_sleep(:seconds) AS slept").columns(column("slept"))
SHOW = text("SELECT current_setting(:name) AS value").columns(column("value"))


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(postgres_connection, "SILENT_SECONDS", 0.5)


def query(db, statement):
    with psycopg.connect(db, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.description and cursor.fetchall()


def store(tx, value=b"x"):
    tx.lock("t")
    checkpoints.write(tx, "t", "", {"key": value})


async def pay(runtime, name):
    paused = await runtime.wait((await runtime.start("clerk", orders(5, name=name))).id)
    await runtime.decide(paused.pauses[0].id, sayso.Approve())
    return (await runtime.wait(paused.id)).status


async def test_runs_go_on_when_a_proxy_stops_forwarding_on_open_connections(
    postgres_db, fleet, impatient, caplog
):
    with Proxy(postgres_db) as proxy:
        async with clerks(proxy.url, "all") as runtime:
            assert await pay(runtime, "a") == "done"
            proxy.stall()
            assert await pay(runtime, "b") == "done"
            await ledger_of(runtime).check_ready()
            proxy.stall()  # and the process can still shut down
    assert len(fleet.paid()) == 2
    assert "has stopped answering" in caplog.text


@pytest.mark.also_on_temporal
async def test_a_runner_starts_again_if_it_was_so_slow_that_postgres_ended_its_transaction(
    postgres_db, fleet, monkeypatch, caplog
):
    register = jobs.register

    def too_slow(tx):
        monkeypatch.setattr(jobs, "register", register)
        process = tx.execute(text("SELECT pg_backend_pid()")).scalar()
        tx.execute(text("SET LOCAL idle_in_transaction_session_timeout = 1"))
        while query(postgres_db, f"SELECT 1 FROM pg_stat_activity WHERE pid = {process}"):
            time.sleep(0.01)
        return register(tx)

    monkeypatch.setattr(jobs, "register", too_slow)
    async with clerks(postgres_db, "all") as runtime:
        assert await pay(runtime, "a") == "done"
    assert "Starting again" in caplog.text


@pytest.mark.parametrize("brief", [True, False])
@pytest.mark.parametrize(("fault", "stored"), [("stalled", 0), ("deaf", 1)])
async def test_a_commit_that_gets_no_answer_is_uncertain_and_is_not_sent_again(
    postgres_db, impatient, fault, stored, brief
):
    with Proxy(postgres_db) as proxy:
        proxy.on_request = lambda client, data: b"7468652d6c617374" in data and setattr(client, fault, True)

        def work(tx):
            checkpoints.read(tx, "t", "")
            store(tx, b"the-last")

        async with Ledger.open(proxy.url) as ledger:
            with pytest.raises(UncertainCommit):
                await ledger.write(work, brief=brief)
        assert query(postgres_db, "SELECT count(*) FROM sayso_checkpoints") == [(stored,)]


async def test_a_write_that_is_refused_along_with_its_commit_is_known_to_have_failed(postgres_db):
    def work(tx):
        checkpoints.read(tx, "t", "")
        tx.insert(tables.checkpoints, [{"thread": "t", "graph": "", "key": "same", "value": b""}] * 2)

    async with Ledger.open(postgres_db) as ledger:
        with pytest.raises(DuplicateRow):
            await ledger.write(work, brief=True)
        assert await ledger.read(lambda tx: checkpoints.read(tx, "t", "")) == {}
        await ledger.write(store, brief=True)


async def test_a_connection_that_broke_while_idle_costs_no_write(postgres_db):
    with Proxy(postgres_db) as proxy:
        async with Ledger.open(proxy.url) as ledger:
            await ledger.write(store, brief=True)
            proxy.cut()
            await ledger.write(lambda tx: store(tx, b"after"), brief=True)
    assert query(postgres_db, "SELECT value FROM sayso_checkpoints") == [(b"after",)]


@pytest.mark.parametrize("request_cut", [b"FETCH", b"CLOSE"])
async def test_a_connection_that_is_cut_while_rows_are_streamed_gives_a_plain_error(
    postgres_db, caplog, request_cut
):
    def work(tx):
        return list(tx.execute(tables.runs.select().execution_options(yield_per=10)))

    with Proxy(postgres_db) as proxy:
        proxy.on_request = lambda client, data: request_cut in data and client.hang_up()
        async with Ledger.open(proxy.url) as ledger:
            with pytest.raises(sayso.LedgerError, match="Cannot read the ledger"):
                await ledger.read(work)
            await ledger.write(store)
    assert not caplog.text


async def test_a_connection_that_is_reused_the_moment_it_is_free_takes_its_lock_again(postgres_db):
    locks = []

    class Pool(list):
        """Does what another thread may do as soon as a connection is back in the pool."""

        def append(self, connection):
            database._idle = [connection]
            with database.transaction(write=True) as again:
                database.lock(again, "t")
                locks.extend(again.execute(text("SELECT mode FROM pg_locks WHERE locktype = 'advisory'")))

    database = connect(postgres_db)
    database._idle = Pool()
    with database.transaction(write=True) as first:
        database.lock(first, "t")
    await database.close()
    assert locks == [("ExclusiveLock",)]


async def test_a_process_that_advances_its_own_runs_takes_one_after_failing_to(
    postgres_db, fleet, monkeypatch
):
    fetch_run = jobs.fetch_run

    def cut_off(tx, **which):
        monkeypatch.setattr(jobs, "fetch_run", fetch_run)
        tx.execute(text("SELECT pg_terminate_backend(pg_backend_pid())"))

    monkeypatch.setattr(jobs, "fetch_run", cut_off)
    async with clerks(postgres_db, "own") as runtime:
        await runtime.start("clerk", orders(5))
        await until(lambda: query(postgres_db, "SELECT 1 FROM sayso_runs WHERE status = 'paused'"))


async def test_a_reply_whose_end_a_process_could_not_hear_is_not_kept_there(postgres_db):
    piece = sayso.TextEvent(run="r", thread="t", path=["clerk"], parent=None, text="One, ", first=True)
    listeners = "FROM pg_stat_activity WHERE query LIKE 'LISTEN%' AND datname = current_database()"
    async with Ledger.open(postgres_db) as writer, Ledger.open(postgres_db) as reader:
        await until(lambda: query(postgres_db, f"SELECT count(*) {listeners} AND state = 'idle'") == [(2,)])
        writer.relay.say(piece)
        await until(lambda: reader.signals.text_so_far(None))
        query(postgres_db, f"SELECT pg_terminate_backend(pid, 5000) {listeners}")
        writer.relay.say(piece.model_copy(update={"text": ""}))
        await until(lambda: not reader.signals.text_so_far(None))


async def test_a_batch_larger_than_the_sockets_buffers_goes_both_ways_at_once(postgres_db):
    big = b"x" * 2_000_000
    back = tables.checkpoints.select()

    def work(tx):
        store(tx, big)
        first = tx.send(back)
        store(tx, big + b"y")
        return [rows[0]["value"] for rows in (tx.rows(back), first())]

    async with Ledger.open(postgres_db) as ledger:
        assert await ledger.write(work, brief=True) == [big + b"y", big]


@pytest.fixture(params=["directly", "through PgBouncer"])
def either_way(request, postgres_db):
    if request.param == "directly":
        yield postgres_db
    else:
        with pgbouncer(postgres_db) as url:
            yield url


async def test_a_slow_statement_is_waited_for_and_holds_up_nothing_else(either_way, impatient):
    async with Ledger.open(either_way) as ledger:
        slow = asyncio.create_task(ledger.write(lambda tx: tx.rows(SLEEP, seconds=1.5), brief=True))
        await ledger.write(store, brief=True)
        await slow


async def test_a_process_that_freezes_between_two_batches_loses_its_locks(either_way, postgres_db):
    def frozen(tx):
        store(tx)
        assert tx.rows(SHOW, name="idle_in_transaction_session_timeout") == [{"value": "10s"}]
        tx.send(text("SET LOCAL idle_in_transaction_session_timeout = 50"))()
        while query(postgres_db, "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND granted"):
            time.sleep(0.02)

    async with Ledger.open(either_way) as ledger:
        with pytest.raises(sayso.LedgerError):
            await ledger.write(frozen, brief=True)
    assert query(postgres_db, "SELECT count(*) FROM sayso_checkpoints") == [(0,)]


async def test_no_commit_skips_the_disk_even_where_that_is_the_default(either_way, postgres_db):
    [(name,)] = query(postgres_db, "SELECT current_database()")
    query(postgres_db, f"ALTER DATABASE {name} SET synchronous_commit = off")
    async with Ledger.open(either_way) as ledger:
        assert await ledger.write(lambda tx: tx.rows(SHOW, name="synchronous_commit")) == [{"value": "on"}]


async def test_two_ledgers_in_two_schemas_share_a_pooler_in_transaction_mode(
    blank_postgres_db, fleet, caplog
):
    query(blank_postgres_db, "CREATE SCHEMA one; CREATE SCHEMA two")
    with pgbouncer(blank_postgres_db) as url:
        one, two = (f"{url}&options=-csearch_path%3D{schema}" for schema in ("one", "two"))
        async with clerks(one) as api, clerks(one, "all"), clerks(two, "all") as other:
            paying = [
                pay(runtime, f"{n}-{m}-") for n, runtime in enumerate((api, other)) for m in range(3 + n)
            ]
            assert await asyncio.gather(*paying) == ["done"] * 7
            assert [len(await each.runs()) for each in (api, other)] == [3, 4]
        # Whoever gets these connections next finds nothing of sayso's on them.
        for _ in range(3):
            assert query(url, "SHOW search_path") == [('"$user", public',)]
            assert query(url, "SELECT pg_listening_channels()") == []
        assert query(url, "SELECT objid FROM pg_locks WHERE locktype = 'advisory'") == []
    assert len(fleet.paid()) == 7
    assert "Set SAYSO_DB_DIRECT" in caplog.text
    assert query(blank_postgres_db, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == []


@pytest.mark.parametrize("mode", ["transaction", "session"])
async def test_a_process_listens_through_a_session_pooler_or_on_the_direct_url(
    postgres_db, fleet, monkeypatch, caplog, mode
):
    if mode == "transaction":
        monkeypatch.setenv("SAYSO_DB_DIRECT", postgres_db)
    with pgbouncer(postgres_db, mode) as url:
        async with clerks(url, "all") as runtime:
            assert await pay(runtime, "a") == "done"
            await until(
                lambda: query(postgres_db, "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'LISTEN%'")
            )
    assert "SAYSO_DB_DIRECT" not in caplog.text
