"""Events on PostgreSQL, where writers commit in any order and notify each other afterwards."""

import asyncio

import psycopg
import pytest

import sayso
from sayso.ledger import broadcast, events, postgres_relay
from sayso.ledger.postgres_relay import PostgresRelay
from sayso.ledger.signals import QUEUED
from sayso.records import TextEvent
from sayso.runtime import ledger_of
from tests.fleet.conftest import clerks, orders
from tests.proxy import Proxy
from tests.server.harness import Site, shop
from tests.waiting import until

HOLD_COMMITS = """
    CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        PERFORM pg_advisory_xact_lock(1);
        IF NEW.run = 'undone' THEN RAISE 'undone'; END IF;
        RETURN NULL;
    END $$;
    CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON sayso_events INITIALLY DEFERRED
        FOR EACH ROW WHEN (NEW.run IN ('slow', 'undone')) EXECUTE FUNCTION hold();
    SELECT pg_advisory_lock(1)
"""


@pytest.fixture
def admin(postgres_db):
    with psycopg.connect(postgres_db, autocommit=True) as connection:
        yield connection


def end(runtime, run):
    return ledger_of(runtime).write(lambda tx: tx.emit(run, run, "run", None, "done"))


async def listening(admin, *channels):
    ours = "SELECT query FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle'"
    wanted = sorted((f"LISTEN {channel}",) for channel in channels)
    await until(lambda: sorted(admin.execute(f"{ours} AND query LIKE 'LISTEN%'")) == wanted)


@pytest.mark.parametrize(("held", "expected"), [("slow", ["slow", "quick"]), ("undone", ["quick"])])
async def test_commits_out_of_order_wait_for_nobody_and_no_cursor_skips_one(
    postgres_db, admin, effects, held, expected
):
    async with (
        Site.open(sayso.Runtime([shop(effects)], db=postgres_db)) as site,
        sayso.Runtime(db=postgres_db) as other,
    ):
        me = site["admin"]
        admin.execute(HOLD_COMMITS)
        with psycopg.connect(postgres_db) as unrelated:
            unrelated.execute("SELECT txid_current()")
            async with me.events() as from_before:
                first = asyncio.create_task(end(other, held))
                await until(lambda: admin.execute("SELECT FROM pg_locks WHERE NOT granted").fetchall())
                await end(site.runtime, "quick")
                assert admin.execute("SELECT seq, run FROM sayso_events").fetchall() == [(2, "quick")]
                async with me.events() as meanwhile:
                    cursor = meanwhile.opening["id"]
                    admin.execute("SELECT pg_advisory_unlock(1)")
                    await asyncio.gather(first, return_exceptions=True)
                    async with me.events({"Last-Event-ID": cursor}) as resumed:
                        for stream in (from_before, meanwhile, resumed):
                            seen = await stream.until({"id": "quick"}, "done")
                            assert [event["run"] for event in seen] == expected


async def test_a_commit_under_way_holds_up_no_stream_of_another_run(postgres_db, admin, effects):
    async with Site.open(sayso.Runtime([shop(effects)], db=postgres_db)) as site:
        admin.execute(HOLD_COMMITS)
        slow = asyncio.create_task(end(site.runtime, "slow"))
        await until(lambda: admin.execute("SELECT FROM pg_locks WHERE NOT granted").fetchall())
        run = await site["admin"].start("note", {"text": "x"})
        async with site["admin"].events(run=run["id"]) as stream:
            await stream.until(run, "done")
        assert await ledger_of(site.runtime).read(events.settled) == 0
        admin.execute("SELECT pg_advisory_unlock(1)")
        await slow


async def test_an_event_whose_writer_died_before_it_could_notify_is_found(postgres_db, admin, monkeypatch):
    monkeypatch.setattr(PostgresRelay, "poll_seconds", 0.05)
    async with sayso.Runtime(db=postgres_db) as runtime:
        with ledger_of(runtime).signals.watch("mine") as watch:
            for seq, run in [(7, "another"), (8, "mine")]:
                row = [seq, run]
                admin.execute("INSERT INTO sayso_events VALUES (%s, %s, 't', 'run', NULL, 'done', 0)", row)
            assert [(each.seq, each.run) for each in await watch.take(30)] == [(8, "mine")]


async def test_a_runner_hears_nothing_of_runs_that_it_does_not_hold(postgres_db, admin, fleet, monkeypatch):
    monkeypatch.setattr(PostgresRelay, "poll_seconds", 0.05)
    async with clerks(postgres_db, "own") as busy, sayso.Runtime(db=postgres_db) as idle:
        ledger, heard = ledger_of(idle), []
        ledger.relay.listen_as_runner()
        await listening(admin, broadcast.EVERYTHING, broadcast.FOR_RUNNERS)
        publish = ledger.signals.publish
        monkeypatch.setattr(ledger.signals, "publish", lambda it: (heard.append(it), publish(it)))
        with ledger.signals.watch(QUEUED), ledger.signals.watch("held") as held:
            run = await busy.wait((await busy.start("clerk", orders(5))).id)
            ledger_of(busy).relay.say(TextEvent(run=run.id, thread=run.thread, path=[], text="Paying"))
            await busy.decide(run.pauses[0].id, sayso.Approve())
            assert (await busy.wait(run.id)).status == "done"
            await ledger_of(busy).write(lambda tx: tx.emit("held", "t", "run", None, "aborted"))
            await held.take(30)
    assert {(each.type, each.status) for each in heard} == {("run", "queued"), ("run", "aborted")}


async def test_text_reaches_another_process_whole_in_order_and_once(postgres_db, admin):
    pieces = ["same ", "same ", '\0"\\', "🙂" * 5_000, "x" * 16_000, " end"]
    async with sayso.Runtime(db=postgres_db) as here, sayso.Runtime(db=postgres_db) as there:
        await listening(admin, broadcast.EVERYTHING, broadcast.EVERYTHING)
        with (
            ledger_of(here).signals.watch("a", text=True) as own,
            ledger_of(there).signals.watch("a", text=True) as other,
        ):
            for piece in pieces:
                ledger_of(here).relay.say(TextEvent(run="a", thread="t", path=["clerk"], text=piece))
            await ledger_of(here).write(lambda tx: tx.emit("a", "t", "message", None, None))
            heard = []
            while not heard or isinstance(heard[-1], TextEvent):
                heard += await other.take()
            assert "".join(each.text for each in heard[:-1]) == "".join(pieces)
            assert [each.text for each in await own.take() if isinstance(each, TextEvent)] == pieces


async def test_notifications_get_through_again_after_their_connections_stall(postgres_db, monkeypatch):
    monkeypatch.setattr(postgres_relay, "ANSWER_SECONDS", 0.2)

    def heard():
        ledger_of(here).relay.say(TextEvent(run="a", thread="t", path=[], text=word, first=True))
        return word in [each.text for each in watch.take_now()]

    with Proxy(postgres_db) as proxy:
        async with sayso.Runtime(db=proxy.url) as here, sayso.Runtime(db=proxy.url) as there:
            with ledger_of(there).signals.watch("a", text=True) as watch:
                word = "before"
                await until(heard)
                proxy.stall()
                word = "after"
                await until(heard)
            proxy.cut()


def test_a_notification_of_another_format_is_ignored():
    assert [broadcast.unpack(payload) for payload in ("", "you", "you 0 {", "you 0 {}")] == [[]] * 4
