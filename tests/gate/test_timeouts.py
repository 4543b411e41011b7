"""Tools that run past their time limit, or raise a timeout of their own."""

import asyncio
import socket
import subprocess
import threading
import urllib.error
from datetime import timedelta

import httpx
import httpx2
import pytest
import requests
from langchain.agents import create_agent
from langchain_core.tools import tool as langchain_tool

import sayso
from sayso import Approve, Policy, Respond, Retry, Runtime
from sayso.policy import Candidate, time_limit
from sayso.testing import ScriptedModel, call
from tests.shop import begin, decide, statuses
from tests.waiting import until

PAY = call("pay", amount=5)


def in_template(model, tool, policy):
    return sayso.Agent("shop", model=model, tools=[tool], policy=policy)


def in_own_graph(model, tool, policy):
    graph = create_agent(model, [langchain_tool(tool)], middleware=[sayso.GateMiddleware()])
    return sayso.Agent("shop", graph=graph, policy=policy)


either_agent = pytest.mark.parametrize("build", [in_template, in_own_graph])


def told(model):
    return model.requests[-1][-1].text


@pytest.fixture
def released():
    event = threading.Event()
    yield event
    event.set()


@either_agent
async def test_a_sync_tool_past_its_limit_is_unknown_and_its_late_result_is_kept(
    build, sqlite_db, effects, released
):
    def pay(amount: int) -> str:
        """Pay."""
        released.wait()
        effects.add("pay")
        return "paid"

    agent = build(ScriptedModel([PAY, "Done."]), pay, Policy(timeout=0.05))
    async with Runtime([agent], db=sqlite_db) as runtime:
        [pause] = (await begin(runtime)).pauses
        assert pause.reasons[0].kind == "unknown_outcome"
        assert "time limit of 0.05s" in pause.reasons[0].message
        released.set()

        async def late():
            return (await runtime.calls(pause.run))[0].late

        assert await until(late) == {"status": "done", "result": "paid"}
        assert (await decide(runtime, pause, Respond(result="paid"))).status == "done"
    assert effects.names() == ["pay"]


@either_agent
async def test_an_async_tool_is_cancelled_at_its_limit_and_can_be_retried(build, sqlite_db, effects):
    async def pay(amount: int) -> str:
        """Pay."""
        try:
            if not effects.all():
                await asyncio.Event().wait()
        except asyncio.CancelledError:
            effects.add("cancelled")
            raise
        effects.add("pay")
        return "paid"

    agent = build(ScriptedModel([PAY, "Done."]), pay, Policy(timeouts={"pay": 1}))
    async with Runtime([agent], db=sqlite_db) as runtime:
        [pause] = (await begin(runtime)).pauses
        await until(effects.all)
        assert (await decide(runtime, pause, Retry())).status == "done"
    assert effects.names() == ["cancelled", "pay"]


async def test_an_idempotent_tool_that_ignores_its_cancellation_is_an_error_at_its_limit(sqlite_db):
    async def pay(amount: int):
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            await asyncio.Event().wait()

    model = ScriptedModel([PAY, "Done."])
    async with Runtime(
        [in_template(model, pay, Policy(timeout=0.05, idempotent=["pay"]))], db=sqlite_db
    ) as runtime:
        run = await begin(runtime)
        assert (run.status, await statuses(runtime, run)) == ("done", ["error"])
    assert "time limit" in told(model)


def test_a_tools_own_limit_comes_first_and_an_agent_above_can_only_shorten_it():
    own = Policy(timeout="30s", timeouts={"find_*": "1m", "*_order": "45s", "find_all": "10m"})

    def seconds(name, *above):
        return time_limit(Candidate(name, {}), [*above, own]) / timedelta(seconds=1)

    assert [seconds(each) for each in ("pay", "find_user", "find_order", "find_all")] == [30, 60, 45, 600]
    assert [seconds(each, Policy(timeout="2m")) for each in ("pay", "find_all")] == [30, 120]
    assert time_limit(Candidate("pay", {}), [Policy()]) is None


async def test_a_limit_for_a_tool_that_does_not_exist_is_an_error_at_load(sqlite_db):
    def pay(): ...

    with pytest.raises(sayso.ConfigError, match=r'timeouts: no tool matches "pya"'):
        async with Runtime([in_template(ScriptedModel([]), pay, Policy(timeouts={"pya": 1}))], db=sqlite_db):
            pass


def raising(error, effects):
    def pay(amount: int) -> str:
        """Pay."""
        effects.add("pay")
        raise error

    return pay


def wrapped(cause):
    error = RuntimeError("The payment failed.")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    "error",
    [
        TimeoutError(),
        subprocess.TimeoutExpired("pay", 5),
        urllib.error.URLError(TimeoutError()),
        httpx.ReadTimeout("slow"),
        httpx2.WriteTimeout("slow"),
        requests.ReadTimeout(),
        wrapped(wrapped(httpx.ReadTimeout("slow"))),
        ExceptionGroup("", [ValueError(), ExceptionGroup("", [TimeoutError()])]),
        ExceptionGroup("", [sayso.UnknownOutcome("The line went dead.")]),
    ],
    ids=repr,
)
async def test_an_approved_call_that_raises_a_timeout_goes_back_to_a_person(error, sqlite_db, effects):
    agent = in_template(ScriptedModel([PAY, PAY]), raising(error, effects), Policy(ask=["pay"]))
    async with Runtime([agent], db=sqlite_db) as runtime:
        run = await decide(runtime, (await begin(runtime)).pauses[0], Approve())
        assert (await statuses(runtime, run), run.pauses[0].reasons[0].kind) == (
            ["unknown"],
            "unknown_outcome",
        )
    assert effects.names() == ["pay"]


@either_agent
async def test_an_allowed_call_that_raises_a_timeout_is_not_repeated_unasked(build, db, effects):
    model = ScriptedModel([PAY, PAY])
    async with Runtime(
        [build(model, raising(TimeoutError("no answer"), effects), Policy())], db=db
    ) as runtime:
        run = await begin(runtime)
        assert await statuses(runtime, run) == ["unknown", "waiting"]
        assert "outcome is unknown" in run.pauses[0].reasons[0].message
    assert "may have taken effect" in told(model)
    assert "TimeoutError: no answer" in told(model)
    assert effects.names() == ["pay"]


async def test_an_idempotent_call_that_raises_a_timeout_can_be_made_again(sqlite_db, effects):
    model, pay = ScriptedModel([PAY, PAY, "Done."]), raising(TimeoutError(), effects)
    async with Runtime([in_template(model, pay, Policy(idempotent=["pay"]))], db=sqlite_db) as runtime:
        assert await statuses(runtime, await begin(runtime)) == ["error", "error"]


@pytest.mark.parametrize("post", [httpx.post, httpx2.post, requests.post], ids=lambda it: it.__module__)
@pytest.mark.parametrize(("listens", "status"), [(True, "unknown"), (False, "error")])
async def test_a_silent_server_gives_an_unknown_outcome_and_a_refused_connection_an_error(
    post, listens, status, sqlite_db, monkeypatch
):
    monkeypatch.setenv("no_proxy", "*")
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listens:
            server.listen()

        def pay(amount: int):
            post(f"http://127.0.0.1:{server.getsockname()[1]}", timeout=0.05 if listens else 60)

        async with Runtime(
            [in_template(ScriptedModel([PAY, "Done."]), pay, Policy())], db=sqlite_db
        ) as runtime:
            assert await statuses(runtime, await begin(runtime)) == [status]


@either_agent
async def test_a_failing_child_of_a_task_group_is_an_error_that_the_model_can_read(build, sqlite_db):
    async def check():
        raise ValueError("no such order")

    async def pay(amount: int) -> str:
        """Pay."""
        async with asyncio.TaskGroup() as group:
            group.create_task(check())
            group.create_task(asyncio.sleep(60))

    model = ScriptedModel([PAY, "Done."])
    async with Runtime([build(model, pay, Policy())], db=sqlite_db) as runtime:
        run = await begin(runtime)
        assert (run.status, await statuses(runtime, run)) == ("done", ["error"])
    assert told(model) == "ValueError: no such order"


@either_agent
async def test_a_large_result_is_converted_without_holding_up_other_runs(build, sqlite_db):
    loop = asyncio.get_running_loop()

    class Probe:
        def __str__(self):
            return asyncio.run_coroutine_threadsafe(asyncio.sleep(0, "The loop ran."), loop).result(5)

    async def pay(amount: int):
        """Pay."""
        return {"rows": [[0] * 100] * 100, "last": Probe()}

    model = ScriptedModel([PAY, "Done."])
    async with Runtime([build(model, pay, Policy())], db=sqlite_db) as runtime:
        await begin(runtime)
    assert "The loop ran." in told(model)


@pytest.mark.parametrize(
    "post", [httpx.post, httpx2.post, requests.post], ids=["httpx", "httpx2", "requests"]
)
@pytest.mark.parametrize("reads_the_request", [True, False], ids=["closed", "reset"])
async def test_a_payment_whose_connection_breaks_after_it_was_sent_is_unknown(
    sqlite_db, post, reads_the_request
):
    def hang_up():
        with bank.accept()[0] as connection:
            connection.recv(65_536 if reads_the_request else 1)

    def pay(amount: int):
        post(f"http://127.0.0.1:{bank.getsockname()[1]}", verify=False)

    agent = in_template(ScriptedModel([PAY, "Done."]), pay, Policy(ask=["pay"]))
    with socket.create_server(("127.0.0.1", 0)) as bank:
        threading.Thread(target=hang_up).start()
        async with Runtime([agent], db=sqlite_db) as runtime:
            [pause] = (await decide(runtime, (await begin(runtime)).pauses[0], Approve())).pauses
    assert "lost its connection" in pause.reasons[0].message
