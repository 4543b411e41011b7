"""Several Runtimes on one PostgreSQL ledger."""

import asyncio
from contextlib import AsyncExitStack

import psycopg
import pytest
from langchain_core.messages import AIMessage

import sayso
from sayso.examples.offline import OfflineModel
from sayso.ledger import Tx
from sayso.runtime import heartbeat, ledger_of
from sayso.testing import ScriptedModel, call
from soak import runners
from tests.fleet.conftest import clerks, orders
from tests.waiting import until


def query(db, statement):
    with psycopg.connect(db, autocommit=True) as connection:
        return connection.execute(statement).fetchall()


def open_once(db):
    async def main():
        async with clerks(db) as runtime:
            await runtime.start("clerk", orders(5))

    asyncio.run(main())


def test_processes_that_start_at_once_migrate_once(blank_postgres_db):
    processes = [runners.fork(open_once, blank_postgres_db) for _ in range(5)]
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 5
    assert query(blank_postgres_db, "SELECT count(*) FROM procrastinate_jobs") == [(5,)]


async def test_a_ledger_from_a_newer_version_is_refused_untouched(blank_postgres_db):
    with psycopg.connect(blank_postgres_db) as connection:
        connection.execute("CREATE TABLE sayso_version AS SELECT '9999' AS version_num")
    with pytest.raises(sayso.LedgerError, match="newer sayso"):
        await sayso.Runtime(db=blank_postgres_db).__aenter__()
    tables = query(blank_postgres_db, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    assert tables == [("sayso_version",)]


async def test_two_schemas_hold_two_ledgers(postgres_db, fleet):
    with psycopg.connect(postgres_db) as connection:
        connection.execute("CREATE SCHEMA other")
    async with (
        clerks(f"{postgres_db}&options=-csearch_path%3Dother", "all") as other,
        clerks(postgres_db) as api,
    ):
        assert (await other.wait((await other.start("clerk", orders(5))).id)).status == "paused"
        assert await api.runs() == []


@pytest.mark.parametrize("password", ["hunter2", "hun@ter2", "hun/ter2", "hunter2%zz", "hun:ter2"])
async def test_no_error_shows_the_password(postgres, password):
    with pytest.raises(sayso.SaysoError) as refused:
        await sayso.Runtime(db=postgres.url("absent").replace("sayso@", f"sayso:{password}@")).__aenter__()
    assert "hun" not in refused.value.message
    assert "ter2" not in refused.value.message


async def test_a_short_command_carries_its_own_run_and_nobody_elses(postgres_db, fleet):
    async with clerks(postgres_db) as api:
        other = await api.start("clerk", orders(5))
        async with clerks(postgres_db, "own") as command:
            own = await command.wait((await command.start("clerk", orders(6, name="b"))).id)
            await command.decide(own.pauses[0].id, sayso.Approve())
            assert (await command.wait(own.id)).status == "done"
        assert (await api.run(other.id)).status == "queued"


async def test_a_runner_takes_only_runs_of_its_own_origin_and_agents(postgres_db, fleet):
    namesake = sayso.Agent("clerk", model=ScriptedModel(["Hello."]))
    async with clerks(postgres_db) as api, sayso.Runtime([namesake], db=postgres_db, origin="other") as other:
        foreign = await api.start("clerk", orders(5))
        assert (await other.wait((await other.start("clerk", "Hi")).id)).output == "Hello."
        assert (await api.run(foreign.id)).status == "queued"


async def test_only_runs_that_have_work_to_do_have_a_job(postgres_db, fleet):
    async with clerks(postgres_db) as api:
        await api.abort((await api.start("clerk", orders(5))).id)
    async with clerks(postgres_db, "all") as runtime:
        paused = await runtime.wait((await runtime.start("clerk", orders(5))).id)
        assert (await runtime.wait((await runtime.start("clerk", "[")).id)).status == "failed"
    for table in ("jobs", "events", "workers"):
        assert query(postgres_db, f"SELECT count(*) FROM procrastinate_{table}") == [(0,)]

    async with sayso.Runtime(db=postgres_db) as without_the_agent:
        await without_the_agent.decide(paused.pauses[0].id, sayso.Approve())
    assert query(postgres_db, "SELECT lock FROM procrastinate_jobs") == [(paused.id,)]


async def test_a_deadline_fires_once_across_the_fleet(postgres_db):
    def pay() -> str:
        """Pay."""
        raise AssertionError

    policy = sayso.Policy(rules=[sayso.Rule(tool="pay", then="ask", expires_after="0.3s")])
    agent = sayso.Agent("clerk", model=ScriptedModel([call("pay"), "Too late."]), tools=[pay], policy=policy)
    async with AsyncExitStack() as stack:
        opened = (stack.enter_async_context(sayso.Runtime([agent], db=postgres_db)) for _ in range(4))
        first, *_ = await asyncio.gather(*opened)
        run = await first.start("clerk", "Pay.")
        await until(lambda: first.runs(status="done"))
        statuses = [event.status async for event in first.stream(run.id) if event.type == "pause"]
    assert statuses == ["open", "expired"]


async def test_a_database_with_no_encoding_takes_any_text(postgres):
    """`initdb` makes such a one under the C locale."""
    asked = []

    class Waiter(OfflineModel):
        def rules(self, messages):
            asked.append(messages[-1].text)
            return AIMessage("Voilà, 5 € 🙂")

    postgres.execute("CREATE DATABASE unencoded TEMPLATE template0 ENCODING 'SQL_ASCII'")
    async with sayso.Runtime(
        [sayso.Agent("waiter", model=Waiter())], db=postgres.url("unencoded")
    ) as runtime:
        run = await runtime.start("waiter", "Un café")
        assert (await runtime.wait(run.id, timeout=20)).output == "Voilà, 5 € 🙂"
    assert asked == ["Un café"]


async def test_a_process_has_one_request_for_a_lock_so_that_its_freeze_costs_one_timeout(postgres_db):
    def lock(tx):
        tx.lock("a")

    def waiting():
        return query(
            postgres_db, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
        )[0][0]

    async with sayso.Runtime(db=postgres_db) as holder, sayso.Runtime(db=postgres_db) as other:
        with ledger_of(holder).database.transaction(write=True) as connection:
            lock(Tx(ledger_of(holder).database, connection))
            connection.flush()
            writes = asyncio.gather(*(ledger_of(other).write(lock) for _ in range(4)))
            await until(waiting)
            await asyncio.sleep(0.2)
            assert waiting() == 1
        await writes


async def test_a_lock_holder_that_stops_in_mid_statement_is_disconnected(postgres_db, monkeypatch):
    monkeypatch.setattr(heartbeat, "GONE_SECONDS", 0)
    monkeypatch.setattr(heartbeat, "SILENT_SECONDS", 1)
    async with clerks(postgres_db, "all") as runtime:
        connection = psycopg.connect(ledger_of(runtime).database.dsn)
        stuck, pid = connection.pgconn, connection.info.backend_pid
        stuck.enter_pipeline_mode()
        stuck.send_query_params(b"SELECT pg_advisory_xact_lock(hashtextextended('a', 0))", None)
        stuck.send_flush_request()
        stuck.flush()
        stuck.get_result()
        await ledger_of(runtime).write(lambda tx: tx.lock("a"))
        await until(lambda: not query(postgres_db, f"SELECT FROM pg_stat_activity WHERE pid = {pid}"))
        connection.close()
