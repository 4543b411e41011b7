"""What is particular to the Temporal engine. The tests marked `also_on_temporal` cover what it shares."""

import asyncio
import ssl
import sys
import threading
from contextlib import asynccontextmanager, suppress

import pytest
import trustme
from temporalio.client import Client
from temporalio.service import RPCError

import sayso
from sayso.config import Config
from sayso.ledger.backup import back_up
from sayso.ledger.restore import restore
from sayso.runtime import membership
from sayso.runtime.temporal import relay, runner, workflow
from sayso.testing import call
from soak import shop as soak_shop
from soak.cluster import free_port
from soak.temporal import Temporal
from tests.fleet.conftest import clerks, hurry, orders
from tests.shop import begin, decide, release, shop, statuses
from tests.waiting import until


@pytest.fixture(autouse=True)
def _hurried(monkeypatch):
    monkeypatch.setattr(runner, "BEAT_SECONDS", 0.2)
    monkeypatch.setattr(relay, "RESEND_SECONDS", 0.5)


@pytest.fixture
def open_shop(postgres_db, effects):
    """Makes a Runtime whose agent makes these calls, one at a time, and is asked about each."""

    def make(*calls, db=postgres_db, **settings):
        def script(messages):
            return [*calls, "A private answer."][sum(each.type == "tool" for each in messages)]

        return sayso.Runtime([shop(effects, script, default="ask")], db=db, **settings)

    return make


async def workflow_of(server, run):
    """The run's workflow, once there is one."""
    handle = (await Client.connect(server.address)).get_workflow_handle(run)

    async def exists():
        with suppress(RPCError):
            return await handle.describe()

    await until(exists)
    return handle


async def histories(server, run):
    """All that Temporal has of a run, once its workflow has closed: the events of each execution."""
    client, handle = await Client.connect(server.address), await workflow_of(server, run)
    await handle.result()
    latest = (await handle.describe()).run_id

    async def executions():
        found = [each.run_id async for each in client.list_workflows(f"WorkflowId = '{run}'")]
        return latest in found and found

    handles = [client.get_workflow_handle(run, run_id=each) for each in await until(executions)]
    return [(await each.fetch_history()).events for each in handles]


async def test_a_run_is_found_by_its_id_and_temporal_gets_no_content_even_when_an_advance_fails(
    temporal, open_shop, effects, monkeypatch
):
    advance, failures = membership.advance, [RuntimeError("a private cause")]

    async def failing_once(*args):
        if failures:
            raise failures.pop()
        return await advance(*args)

    monkeypatch.setattr(membership, "advance", failing_once)
    async with open_shop(
        call("send", to="private@example.com"), engine=temporal.url, origin="private"
    ) as runtime:
        run = await begin(runtime, "A private request.", context={"private": 1}, by="private")
        run = await decide(runtime, run.pauses[0], sayso.Approve(note="private"), by="private")
        stored = b"".join(it.SerializeToString() for each in await histories(temporal, run.id) for it in each)
    assert (run.status, effects.names()) == ("done", ["send"])
    assert b"could not be stored" in stored
    assert not [word for word in (b"private", b"shop", b"send") if word in stored]


async def test_a_run_that_is_queued_again_and_again_never_outgrows_a_history(
    temporal, open_shop, monkeypatch
):
    advance, calls = membership.advance, [call("pay", amount=amount) for amount in range(6)]

    async def decided_before_the_activity_ends(context, run, *rest):
        await advance(context, run, *rest)
        for pause in (await runtime.run(run)).pauses:
            handle = await workflow_of(temporal, run)
            before = (await handle.describe()).history_length
            await runtime.decide(pause.id, sayso.Approve())
            while (await handle.describe()).history_length == before:
                await asyncio.sleep(0.02)

    monkeypatch.setattr(membership, "advance", decided_before_the_activity_ends)
    monkeypatch.setattr(workflow, "ADVANCES", 3)
    async with open_shop(*calls, engine=temporal.url) as runtime:
        run = await runtime.start("shop", "go")
        found = await histories(temporal, run.id)
        assert await statuses(runtime, run) == ["done"] * 6
    advances = [sum(it.HasField("activity_task_scheduled_event_attributes") for it in each) for each in found]
    assert sorted(advances) == [1, 3, 3]


@pytest.mark.parametrize("to_temporal", [True, False], ids=["to temporal", "from temporal"])
async def test_a_deployment_switches_engines_with_runs_paused_queued_and_running(
    temporal, open_shop, effects, to_temporal
):
    old, new = (None, temporal.url) if to_temporal else (temporal.url, None)
    async with open_shop(call("slow", label="x"), engine=old, concurrency=1) as before:
        paused, running, queued = [await begin(before) for _ in range(3)]
        await before.decide(running.pauses[0].id, sayso.Approve())
        await until(effects.names)
        await before.decide(queued.pauses[0].id, sayso.Approve())
        asyncio.get_running_loop().call_later(0.5, release, effects)
    async with open_shop(call("slow", label="x"), engine=new) as after:
        await after.decide(paused.pauses[0].id, sayso.Approve())
        for run in (paused, running, queued):
            assert ((await after.wait(run.id)).status, await statuses(after, run)) == ("done", ["done"])
    assert effects.names() == ["slow"] * 3


async def test_processes_without_the_engine_decide_for_temporal_and_leave_its_runs_alone(
    temporal, open_shop, postgres_db, effects
):
    async with open_shop(call("slow", label="x"), advance="own") as command:
        run = await begin(command)
    async with sayso.Runtime(db=postgres_db, advance="none") as command:
        await command.decide(run.pauses[0].id, sayso.Approve())
    async with open_shop(call("slow", label="x"), engine=temporal.url):
        await until(effects.names)
        async with (
            open_shop(call("slow", label="x"), advance="own") as own,
            open_shop(call("slow", label="x")),
        ):
            assert (await own.wait(run.id, timeout=1)).status == "running"
            release(effects)
            assert ((await own.wait(run.id)).status, await statuses(own, run)) == ("done", ["done"])


async def test_a_run_whose_temporal_workflow_is_terminated_is_sent_again(temporal, open_shop, effects):
    async with open_shop(call("slow", label="x"), engine=temporal.url, concurrency=1) as runtime:
        first = await begin(runtime)
        await runtime.decide(first.pauses[0].id, sayso.Approve())
        await until(effects.names)
        second = await runtime.start("shop", "go")
        for run in (first, second):
            await (await workflow_of(temporal, run.id)).terminate()
        release(effects)
        assert [(await runtime.wait(run.id)).status for run in (first, second)] == ["done", "paused"]


async def test_a_run_restored_into_a_new_database_is_not_held_up_by_its_old_temporal_workflow(
    temporal, open_shop, postgres_db, blank_postgres_db, effects, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    async with open_shop(call("pay", amount=1), advance="own") as runtime:
        run = await begin(runtime)
    await back_up(postgres_db, file := tmp_path / "backup.db")
    client = await Client.connect(temporal.address)
    await client.start_workflow("sayso.run", args=[run.id, 7], id=run.id, task_queue="of the lost database")

    await restore(file, blank_postgres_db, by="ann", replace=False)

    async with open_shop(call("pay", amount=1), engine=temporal.url, db=blank_postgres_db) as runtime:
        await runtime.decide((await runtime.run(run.id)).pauses[0].id, sayso.Retry())
        assert ((await runtime.wait(run.id, timeout=60)).status, effects.names()) == ("done", ["pay"])


async def test_two_ledgers_with_the_same_agents_share_a_temporal_namespace(
    temporal, open_shop, blank_postgres_db
):
    async with (
        open_shop(engine=temporal.url) as one,
        open_shop(engine=temporal.url, db=blank_postgres_db) as two,
    ):
        handles = [await workflow_of(temporal, (await begin(each)).id) for each in (one, two)]
        assert len({(await each.describe()).task_queue for each in handles}) == 2


async def test_nothing_is_lost_or_doubted_while_temporal_is_away(open_shop, effects, caplog, monkeypatch):
    monkeypatch.setattr(workflow, "SILENT_SECONDS", 2)
    with Temporal(durable=True) as server:
        async with open_shop(call("slow", label="x"), engine=server.url, concurrency=1) as first:
            running, waiting = await begin(first), await begin(first)
            await first.decide(running.pauses[0].id, sayso.Approve())
            await until(effects.names)
            server.stop()
            await until(lambda: "Cannot reach temporal://" in caplog.text)
            async with open_shop(call("slow", label="x"), engine=server.url) as second:
                await second.decide(waiting.pauses[0].id, sayso.Approve())
                await asyncio.sleep(2)  # for longer than a heartbeat may be missed
                await asyncio.to_thread(server.start)
                # Temporal retries the advance whose heartbeats it has missed, and the second runner lets it be.
                await (await workflow_of(server, running.id)).result()
                release(effects)
                for run in (running, waiting):
                    assert ((await second.wait(run.id)).status, await statuses(second, run)) == (
                        "done",
                        ["done"],
                    )
            server.stop()  # a runner can also stop without it
    assert effects.names() == ["slow"] * 2


def hang_after_the_first_payment():
    """In a runner: an async tool blocks the event loop for good."""
    hurry()
    happen = soak_shop.happen

    def hanging(tool, *args, **kwargs):
        happen(tool, *args, **kwargs)
        if tool == "pay":
            threading.Event().wait()

    soak_shop.happen = hanging


async def test_temporal_takes_the_runs_of_a_runner_whose_event_loop_hangs(
    temporal, postgres_db, fleet, monkeypatch
):
    monkeypatch.setenv("SAYSO_ENGINE", temporal.url)
    fleet.start(postgres_db, prepare=hang_after_the_first_payment)
    async with clerks(postgres_db) as api:
        run = await api.wait((await api.start("clerk", orders(5))).id)
        await api.decide(run.pauses[0].id, sayso.Approve())
        await until(fleet.paid)
    async with clerks(postgres_db, "all") as other:
        [pause] = (await other.wait(run.id)).pauses
        assert [reason.kind for reason in pause.reasons] == ["unknown_outcome"]
        events = [it for each in await histories(temporal, run.id) for it in each]
        assert any(
            "Heartbeat" in it.activity_task_started_event_attributes.last_failure.message for it in events
        )
        assert (await decide(other, pause, sayso.Respond(result="seen"))).status == "done"
    assert len(fleet.paid()) == 1


@asynccontextmanager
async def mutual_tls(server, authority):
    """The port of a proxy for the server, which takes only clients with a certificate of this authority."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    authority.configure_trust(context)
    authority.issue_cert("temporal.test").configure_cert(context)

    async def pump(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65_536):
                writer.write(data)
        writer.close()

    async def forward(reader, writer):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", server.port)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(pump(reader, to_server), pump(from_server, writer))

    proxy = await asyncio.start_server(forward, "127.0.0.1", 0, ssl=context)
    yield proxy.sockets[0].getsockname()[1]
    proxy.close()


async def test_the_address_tls_and_key_come_from_temporals_own_settings(
    temporal, open_shop, tmp_path, monkeypatch
):
    authority, connect, keys = trustme.CA(), Client.connect, []
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    own = authority.issue_cert("runner.test")
    own.cert_chain_pems[0].write_to_path(tmp_path / "own.pem")
    own.private_key_pem.write_to_path(tmp_path / "own.key")
    monkeypatch.setenv("TEMPORAL_API_KEY", "a-key")
    monkeypatch.setattr(Client, "connect", lambda **given: keys.append(given["api_key"]) or connect(**given))
    async with mutual_tls(temporal, authority) as port:
        (tmp_path / "temporal.toml").write_text(f"""
            [profile.default]
            address = "127.0.0.1:{port}"
            [profile.default.tls]
            server_name = "temporal.test"
            server_ca_cert_path = "{tmp_path}/ca.pem"
            client_cert_path = "{tmp_path}/own.pem"
            client_key_path = "{tmp_path}/own.key"
        """)
        async with open_shop(engine="temporal://") as runtime:
            assert (await begin(runtime)).status == "done"
    assert set(keys) == {"a-key"}


async def test_a_namespace_that_temporal_lacks_is_named_at_the_start(temporal, open_shop, monkeypatch):
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "paymnets")
    with pytest.raises(sayso.ConfigError, match=r"paymnets.*Create the namespace"):
        await open_shop(engine=f"temporal://{temporal.address}").__aenter__()
    async with open_shop(engine=f" TEMPORAL://{temporal.address}/default/ ") as runtime:
        assert (await begin(runtime)).status == "done"


@pytest.mark.parametrize(
    "url", [7, "host:7233", *(f"temporal://{it}" for it in ("h:port", "h/a/b", "hunter2@h", "h?key=hunter2"))]
)
def test_an_engine_that_cannot_be_read_is_refused_without_being_quoted(url):
    with pytest.raises(sayso.ConfigError, match="engine") as refused:
        sayso.Runtime(engine=url)
    assert "hunter2" not in str(refused.value)


async def test_the_engine_names_what_it_needs(open_shop, sqlite_db, monkeypatch):
    nowhere = f"temporal://127.0.0.1:{free_port()}"
    with pytest.raises(sayso.ConfigError, match="needs a PostgreSQL ledger"):
        await open_shop(engine=nowhere, db=sqlite_db).__aenter__()
    monkeypatch.setitem(sys.modules, "sayso.runtime.temporal.runner", None)
    with pytest.raises(sayso.ConfigError, match=r"Install sayso with \[temporal\]"):
        await open_shop(engine=nowhere).__aenter__()


def test_the_engine_of_the_environment_comes_before_that_of_the_settings(tmp_path, monkeypatch):
    file = tmp_path / "sayso.toml"
    file.write_text('engine = "temporal://written"\n')
    assert Config(file).runtime().engine == "temporal://written"
    monkeypatch.setenv("SAYSO_ENGINE", "temporal://given")
    assert Config(file).runtime().engine == "temporal://given"
    monkeypatch.setenv("SAYSO_ENGINE", "")
    file.write_text('engine = "temporal"\n')
    with pytest.raises(sayso.ConfigError, match=r"sayso\.toml.*engine.*temporal://HOST"):
        Config(file).runtime()
