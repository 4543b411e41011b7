"""Leaves open a pause of every kind, and one from every way in."""

import asyncio
from base64 import b64encode
from contextlib import suppress

import sayso
from sayso.config import Config
from tests.released.every_way import callers
from tests.server.harness import Site
from tests.waiting import until

FINANCE = sayso.Reviewer("finance-1", ["finance"])


def fill(settings, db):
    """Returns what the callers keep for themselves, outside the ledger."""
    kept = asyncio.run(_serve(Config(settings, db=str(db)).runtime()))
    asyncio.run(_gateway(db))
    for key in ("key", None):
        with suppress(sayso.Pending):
            callers.through_gate(db, key)
    for name in callers.ADAPTERS:
        with callers.gate(name, db) as gate:
            saved = callers.adapter(name, gate).start().saved
        kept[name] = saved if isinstance(saved, str) else {"base64": b64encode(saved).decode()}
    return kept


async def _serve(runtime):
    async with Site.open(runtime) as site:
        return {"runs": await _own_agents(runtime)} | await _over_http(site)


async def _own_agents(runtime):
    runs = {}

    async def start(name, agent, input, **options):
        run = await runtime.wait((await runtime.start(agent, input, by="starter", **options)).id)
        assert run.status == "paused", run
        runs[name] = run.id
        return run.pauses[0]

    for input in ("cancel", "rude", "loop", "ship", "charge"):
        await start(input, "support", input)
    await start("toggle", "support", "note", interrupt=True, thread_name="ticket-41")
    spent = await runtime.wait((await runtime.start("thrifty", "hello", by="starter")).id)
    await start("budget", "thrifty", "hello", thread=spent.thread)
    await start("question", "survey", {"topic": "parcels"})
    await start("plan", "planner", "10*5", review_plan=True)
    await start("hand-over", "boss", "delegate", interrupt=True)
    await runtime.reveal((await start("masked", "support", "sign in")).id, by="ops")

    first = await start("quorum", "support", "refund")
    await runtime.decide(first.id, sayso.Edit(args={"amount": 600}, note="less"), by=FINANCE)

    async def has_escalated():
        return any(pause.escalated for pause in await runtime.pauses(first.run))

    await until(has_escalated)

    allowed = await start("allowance", "support", "cancel")
    await runtime.decide(allowed.id, sayso.Approve(remember=True), by="ops")
    await runtime.wait(allowed.run)
    await runtime.forget((await start("erased", "support", "cancel")).thread, by="ops")
    return runs


async def _over_http(site):
    async def pause_of_hook():
        [pause] = await until(lambda: site.runtime.pauses(agent="coder"))
        return pause

    allowed = await callers.hook(site, "npm test")
    await site.runtime.decide((await pause_of_hook()).id, sayso.Approve(commands=["npm test *"]), by="ops")
    assert await callers.hook_allows(allowed)
    waiting = await callers.hook(site, "npm publish")
    await pause_of_hook()
    waiting.kill()
    await waiting.wait()

    caller = site["caller"]
    await caller.post("/api/calls", json=callers.OVER_HTTP | {"key": "waits"})
    claimed = (await caller.post("/api/calls", json=callers.OVER_HTTP | {"key": "claimed"})).json()
    await site.runtime.decide(claimed["pause"]["id"], sayso.Approve(), by="ops")
    (await caller.post(f"/api/calls/{claimed['id']}/claim", json={"seconds": 0.1})).raise_for_status()
    await until(lambda: site.runtime.pauses(agent="billing", reason="unknown_outcome"))

    [interrupt] = (await callers.chat(site))["outcome"]["interrupts"]
    return {"interrupt": interrupt["id"]}


async def _gateway(db):
    async with callers.gateway(db, db.parent) as (_, note):
        assert "pending" in await note("waiting")
