"""Runners as processes, which die, freeze, drain and lose their database."""

import asyncio
import json
import signal
import socket
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, build_opener

import pytest

import sayso
from sayso.ledger import jobs
from sayso.ledger.lease import Lease
from soak import shop, traps
from tests.fleet.conftest import clerks, hurry, orders
from tests.waiting import until


async def approved(api, *amounts, name="a"):
    run = await api.wait((await api.start("clerk", orders(*amounts, name=name))).id)
    for pause in run.pauses:
        await api.decide(pause.id, sayso.Approve())
    return run.id


async def payment(api, run):
    return next(call for call in await api.calls(run) if call.name == "pay")


def hold_payments():
    """In a runner: a payment that has had its effect goes on until the file `go` appears."""
    hurry()

    async def sleep(seconds):
        while any(it["tool"] == "pay" for it in shop.effects(Path())) and not Path("go").exists():
            await asyncio.sleep(0.02)

    shop.asyncio = type("asyncio", (), {"sleep": staticmethod(sleep)})


@pytest.mark.also_on_temporal
async def test_runners_share_the_work_and_each_payment_is_made_once(postgres_db, fleet):
    for _ in range(2):
        fleet.start(postgres_db, "--concurrency", "1")
    await fleet.ready()
    async with clerks(postgres_db) as api:
        runs = await asyncio.gather(*(approved(api, 5, 6, name=f"{number}-") for number in range(8)))
        assert [(await api.wait(run)).status for run in runs] == ["done"] * 8
    assert len(fleet.paid()) == len({each["order"] for each in fleet.paid()}) == 16
    assert len({effect["pid"] for effect in shop.effects(fleet.folder)}) == 2


async def test_a_dead_runners_tool_becomes_an_unknown_outcome_with_the_default_timing(postgres_db, fleet):
    for _ in range(2):
        fleet.start(postgres_db, prepare=None)
    fleet.trap("after effect", signal.SIGKILL)
    async with clerks(postgres_db) as api:
        run = await approved(api, 5)
        [pause] = (await api.wait(run)).pauses
        assert [reason.kind for reason in pause.reasons] == ["unknown_outcome"]
        await api.decide(pause.id, sayso.Respond(result="seen"))
        assert (await api.wait(run)).status == "done"
    assert len(fleet.paid()) == 1


@pytest.mark.also_on_temporal
async def test_a_frozen_runners_result_is_added_to_the_unknown_outcome(postgres_db, fleet):
    for _ in range(2):
        fleet.start(postgres_db)
    fleet.trap("after effect", signal.SIGSTOP)
    async with clerks(postgres_db) as api:
        run = await approved(api, 5)
        frozen = await fleet.caught()
        [pause] = (await api.wait(run)).pauses
        fleet.thaw(frozen)

        async def late():
            return (await payment(api, run)).late

        assert await until(late) == {"status": "done", "result": "paid"}
        assert (await api.pause(pause.id)).status == "open"
        assert (await payment(api, run)).status == "unknown"

        # The runner that woke up is a full member again.
        next(each for each in fleet.processes if each is not frozen).kill()
        await api.decide(pause.id, sayso.Respond(result="paid"))
        assert (await api.wait(run)).status == "done"
    assert len(fleet.paid()) == 1


def freeze_before_each_advance():
    hurry()
    take = Lease.take

    async def late(ledger, run, holds):
        traps.spring("advance", run)
        return await take(ledger, run, holds)

    Lease.take = late


@pytest.mark.also_on_temporal
async def test_a_runner_frozen_with_a_fetched_job_does_not_take_the_run_back(postgres_db, fleet):
    async with clerks(postgres_db, "own") as api:
        [pause] = (await api.wait((await api.start("clerk", orders(5))).id)).pauses
    async with clerks(postgres_db) as api:
        await api.decide(pause.id, sayso.Approve())
        fleet.trap("advance", signal.SIGSTOP)
        fleet.start(postgres_db, prepare=freeze_before_each_advance)
        frozen = await fleet.caught()
        fleet.start(postgres_db, prepare=hold_payments)
        await until(fleet.paid)
        fleet.thaw(frozen)
        await until(lambda: any("has passed to another" in line["message"] for line in fleet.log()))
        Path("go").touch()
        assert (await api.wait(pause.run)).status == "done"


def freeze_inside_a_commit():
    from sayso.ledger.postgres_relay import PostgresRelay

    hurry()
    store = PostgresRelay.store

    def frozen(self, tx):
        stored = store(self, tx)
        traps.spring("commit", "-")
        return stored

    PostgresRelay.store = frozen


async def test_a_runner_frozen_with_every_lock_in_its_hands_does_not_stop_the_fleet(postgres_db, fleet):
    async with clerks(postgres_db) as api:
        first = await api.start("clerk", orders(5))
        fleet.trap("commit", signal.SIGSTOP)
        fleet.start(postgres_db, prepare=freeze_inside_a_commit)
        await fleet.caught()
        fleet.start(postgres_db)
        assert (await api.wait(await approved(api, 6, name="b"))).status == "done"
        assert (await api.wait(first.id)).status == "paused"


@pytest.mark.also_on_temporal
async def test_sigterm_lets_a_long_tool_finish_and_hands_the_run_on(db, fleet):
    draining = fleet.start(db, prepare=hold_payments)
    async with clerks(db) as api:
        run = await approved(api, 5)
        await until(fleet.paid)
        draining.terminate()
        fleet.start(db)
        await fleet.ready()
        await asyncio.sleep(4 if db.startswith("postgres") else 0)  # longer than a runner may be silent
        assert draining.is_alive()
        Path("go").touch()
        assert (await api.wait(run)).status == "done"
        assert (await payment(api, run)).status == "done"
    await asyncio.to_thread(draining.join)
    assert draining.exitcode == 0
    assert len(fleet.paid()) == 1


async def test_a_second_sigterm_does_not_wait(sqlite_db, fleet):
    runner = fleet.start(sqlite_db, prepare=hold_payments)
    async with clerks(sqlite_db) as api:
        await approved(api, 5)
        await until(fleet.paid)
    runner.terminate()
    await until(lambda: any(line.get("event") == "draining" for line in fleet.log()))
    runner.terminate()
    await asyncio.to_thread(runner.join)
    assert runner.exitcode == -signal.SIGTERM


def status_of(port, path):
    try:
        return build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}").status
    except HTTPError as error:
        return error.code
    except URLError:
        return None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


async def test_a_runner_a_wait_and_a_stream_ride_out_an_outage(own_postgres, fleet):
    db, port = own_postgres.url(), free_port()
    fleet.start(db, "--port", str(port), prepare=hold_payments)
    async with clerks(db) as api:
        run = await approved(api, 5)
        await until(fleet.paid)

        async def follow():
            return [event async for event in api.stream(run) if event.seq]

        waiting, following = asyncio.create_task(api.wait(run)), asyncio.create_task(follow())
        assert (status_of(port, "/healthz"), status_of(port, "/readyz")) == (200, 200)

        own_postgres.stop()
        Path("go").touch()  # the tool ends with nowhere to put its result
        await until(lambda: any("Cannot write the ledger" in line["message"] for line in fleet.log()))
        assert (status_of(port, "/healthz"), status_of(port, "/readyz")) == (200, 503)
        with pytest.raises(sayso.LedgerError):
            await api.start("clerk", orders(6, name="b"))
        await asyncio.sleep(1.5)  # both have looked, and found nothing there
        own_postgres.start()

        assert (await waiting).status == "done"
        assert (await payment(api, run)).result == "paid"
        assert [event.seq for event in await following] == [event.seq for event in await follow()]
        assert (await api.wait(await approved(api, 7, name="c"))).status == "done"
    assert [each["amount"] for each in fleet.paid()] == [5, 7]


@pytest.mark.not_on_temporal
async def test_a_job_whose_fetch_was_committed_but_never_heard_of_is_fetched_again(
    postgres_db, fleet, monkeypatch
):
    fetch, lost = jobs.fetch, []

    def unheard(tx, **where):
        job = fetch(tx, **where)
        if job and not lost:
            lost.append(job)
            tx.connection.commit()
            raise OSError("the connection broke")
        return job

    monkeypatch.setattr(jobs, "fetch", unheard)
    async with clerks(postgres_db, "all") as runtime:
        assert (await runtime.wait(await approved(runtime, 5))).status == "done"
    assert lost


@pytest.mark.also_on_temporal
async def test_a_runners_log_is_json_with_no_arguments_or_password(postgres_db, fleet):
    runner = fleet.start(postgres_db.replace("sayso@", "sayso:hunter2@"), "--log-level", "debug")
    async with clerks(postgres_db) as api:
        run = await api.wait(await approved(api, 777.0, name="private"))
        failed = await api.wait((await api.start("clerk", "[[private]]")).id)
    runner.terminate()
    await asyncio.to_thread(runner.join)

    log = fleet.log()
    assert [line["status"] for line in log if line.get("run") == run.id and line["event"] == "run"][
        -1
    ] == "done"
    assert ("warning", "failed") in [(it["level"], it["status"]) for it in log if it.get("run") == failed.id]
    assert log[-1]["event"] == "stopped"
    assert "private" not in json.dumps(log)
    assert "hunter2" not in json.dumps(log)


async def test_a_runner_names_a_port_that_is_taken(sqlite_db, fleet):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        runner = fleet.start(sqlite_db, "--port", str(taken.getsockname()[1]))
        await asyncio.to_thread(runner.join)
    assert runner.exitcode == 1
    assert "Choose another --host or --port" in Path("runners.log").read_text()
