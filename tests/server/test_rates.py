"""The limits on what one caller with a valid token may ask of a server."""

import asyncio
from contextlib import asynccontextmanager

import pytest

import sayso
from sayso.hooks import connection
from sayso.hooks.options import Options
from sayso.server import rates
from tests.server.harness import Site, refusal, shop
from tests.waiting import until


@pytest.fixture
def limited(sqlite_db, effects):
    @asynccontextmanager
    async def limited(**limits):
        coder = sayso.ExternalAgent("coder", policy=sayso.Policy(ask=["deploy"]))
        async with Site.open(sayso.Runtime([shop(effects), coder], db=sqlite_db), **limits) as site:
            yield site

    return limited


async def test_a_flood_gets_429_and_holds_up_neither_others_nor_a_result(limited):
    async with limited(requests_per_second=0.1) as site:
        me = site["admin"]
        call = (
            await me.post("/api/calls", json={"agent": "coder", "name": "ls", "args": {}, "claim": "c"})
        ).json()
        flood = await asyncio.gather(*(me.get("/api/me") for _ in range(10)))
        refused = [each for each in flood if each.status_code != 200]

        assert {refusal(each) for each in refused} == {(429, "too_many")}
        assert all(1 <= int(each.headers["retry-after"]) <= 10 for each in refused)
        assert (await me.post(f"/api/calls/{call['id']}/result", json={"claim": "c", "result": 1})).is_success
        assert (await site["ops"].get("/api/me")).is_success
        assert (await me.get("/readyz")).is_success


async def test_streams_past_the_limit_are_refused_until_one_is_closed(limited):
    async def opens():
        async with site["admin"].stream("GET", "/api/events") as response:
            return response.is_success

    async with limited(open_streams=2) as site:
        async with site["admin"].events(), site["admin"].events(), site["ops"].events():
            third = await site["admin"].get("/api/events")
            assert (refusal(third), third.headers["retry-after"]) == ((429, "too_many"), "5")
            assert "open_streams" in third.text
            assert (await site["admin"].get("/api/me")).is_success
        await until(opens)


async def test_waits_past_the_limit_are_refused_and_the_caller_can_still_decide(limited):
    async with limited(open_waits=1) as site:
        me = site["admin"]
        call = (await me.post("/api/calls", json={"agent": "coder", "name": "deploy", "args": {}})).json()
        waits = [asyncio.create_task(me.get(f"/api/calls/{call['id']}?wait=60")) for _ in range(2)]
        [first], [second] = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)

        assert refusal(first.result()) == (429, "too_many")
        await me.decide({"pauses": [call["pause"]]})
        assert (await second).json()["status"] == "approved"


@pytest.fixture
def refusing(monkeypatch):
    """Every wait is refused, and so is the first result."""
    admit, refused = rates.RequestLimits.admit, []

    def refuse(self, caller, path, *, waits):
        if waits or (path.endswith("/result") and "result" not in refused):
            refused.append("wait" if waits else "result")
            raise sayso.TooMany("Slow down.", retry_after=1)
        return admit(self, caller, path, waits=waits)

    monkeypatch.setattr(rates.RequestLimits, "admit", refuse)
    return refused


async def test_a_remote_gate_that_is_refused_still_hears_the_decision_and_reports(limited, refusing):
    def deploy():
        return "deployed"

    def run():
        with sayso.Gate("coder", url=site.url, token=site.tokens["caller"]) as gate:
            return gate.run(deploy)

    async with limited() as site:
        running = asyncio.create_task(asyncio.to_thread(run))
        await until(lambda: refusing)
        [pause] = await site.runtime.pauses()
        await site.runtime.decide(pause.id, sayso.Approve(), by="ops")
        assert await running == "deployed"
        assert [call.result for call in await site.runtime.calls(pause.run)] == ["deployed"]
    assert refusing[-1] == "result"


@pytest.mark.parametrize("send", [connection._send_locally, connection._send_remotely])
async def test_a_hook_waits_as_it_is_told_and_loses_no_result(limited, refusing, monkeypatch, send):
    slept = []
    monkeypatch.setattr(connection, "_send_remotely", send)
    monkeypatch.setattr(connection.time, "sleep", slept.append)

    def work():
        hook = connection.Connection(
            Options("codex", agent="coder", wait="60", remote="a"),
            {"url": site.url, "token": site.tokens["caller"]},
        )
        call = hook.request("/api/calls", {"agent": "coder", "name": "ls", "args": {}, "claim": "c"})
        assert hook.request(f"/api/calls/{call['id']}?wait=25")["status"] == "running"
        return hook.request(f"/api/calls/{call['id']}/result", {"claim": "c", "result": "a b"})

    async with limited() as site:
        assert (await asyncio.to_thread(work))["result"] == "a b"
    assert refusing == ["wait", "result"]
    assert sum(seconds >= 1 for seconds in slept) == 2


def test_a_limit_that_lets_nothing_through_is_refused_by_name(sqlite_db):
    with pytest.raises(sayso.ConfigError, match="open_streams"):
        sayso.server.app(sayso.Runtime(db=sqlite_db), open_streams=0)
