from functools import partial

from fastapi import HTTPException

import sayso
from sayso.ledger import Ledger, tables, tokens
from sayso.runtime import ledger_of
from sayso.server import Identity, bounds
from tests.server.harness import Site, refusal, shop


def stored(events):
    return [event["seq"] for event in events if event["type"] != "text"]


async def test_stream_that_drops_during_a_pause_misses_no_event(each_site):
    me = each_site["customer-1"]
    run = await me.start("note", {"text": "x"}, interrupt=True)
    async with me.events(run=run["id"]) as stream:
        before = await stream.until(run, "paused")

    assert (await me.settled(run))["pauses"] == run["pauses"]
    await me.decide(run)
    await me.settled(run)
    async with me.events({"Last-Event-ID": str(before[-1]["seq"])}, run=run["id"], after=0) as stream:
        after = await stream.until(run, "done")

    assert stored(before + after) == stored((await me.read(f"/api/runs/{run['id']}/events"))["items"])


async def test_stream_of_all_runs_begins_at_now_and_gives_an_id_to_come_back_to(site):
    me = site["admin"]
    await me.start("note", {"text": "earlier"})
    async with me.events() as stream:
        place = stream.opening["id"]

    missed = await me.start("note", {"text": "while away"})

    async with me.events({"Last-Event-ID": place}) as stream:
        assert {event["run"] for event in await stream.until(missed, "done")} == {missed["id"]}


async def test_stream_carries_text_and_events_of_what_the_reader_may_see_only(each_site):
    site = each_site
    async with site["customer-1"].events() as customer, site["ops"].events() as reviewer:
        await site["customer-2"].start("note", {"text": "private"})
        await site["customer-2"].start("refund", {"amount": 500})
        own = await site["customer-1"].start("cancel", {"order": "A"})
        await site["ops"].decide(own)

        for stream in (customer, reviewer):
            events = await stream.until(own, "done")
            assert {event["run"] for event in events} == {own["id"]}
            assert [event["status"] for event in events if event["type"] == "pause"] == ["open", "decided"]
            assert (
                "".join(event["text"] for event in events if event["type"] == "text") == "Result: cancelled"
            )


async def test_stream_has_what_another_server_did(db, each_site):
    async with Site.open(sayso.Runtime(db=db, advance="none")) as other, other["ops"].events() as stream:
        run = await each_site["customer-1"].start("cancel", {"order": "A"})
        assert "pause" in [event["type"] for event in await stream.until(run, "paused")]


async def test_stream_ends_when_its_token_is_revoked(site, monkeypatch):
    monkeypatch.setattr(bounds, "RECHECK_SECONDS", 0)
    async with site["ops"].events() as stream:
        await ledger_of(site.runtime).write(partial(tokens.revoke, which="ops"))
        await site["admin"].start("cancel", {"order": "A"})
        assert await stream.frame() is None


async def test_stream_ends_cleanly_when_the_application_refuses_its_reader(sqlite_db, effects, monkeypatch):
    monkeypatch.setattr(bounds, "RECHECK_SECONDS", 0)
    accounts = [Identity("admin", ["admin"])]

    async def authenticate(request):
        if not accounts:
            raise HTTPException(403, "This account is closed.")
        return accounts[0]

    runtime = sayso.Runtime([shop(effects)], db=sqlite_db)
    async with Site.open(runtime, authenticate=authenticate) as site, site["admin"].events() as stream:
        accounts.clear()
        await runtime.start("shop", "hi")
        assert await stream.frame() is None


async def test_deadline_that_passes_while_no_process_is_up_beats_the_approval(sqlite_db, effects):
    agent = shop(effects, sayso.Rule(tool="note", then="ask", expires_after="1h"))
    async with Site.open(sayso.Runtime([agent], db=sqlite_db)) as site:
        run = await site["customer-1"].start("note", {"text": "x"})
    async with Ledger.open(sqlite_db) as ledger:
        await ledger.write(
            lambda tx: tx.update(tables.pauses, run["pauses"][0]["id"], {"expires_at": tx.now})
        )

    async with Site.open(sayso.Runtime([agent], db=sqlite_db)) as site:
        assert refusal(await site["ops"].decide(run)) == (409, "expired")
        await site["admin"].settled(run)
        [call] = (await site["admin"].read(f"/api/runs/{run['id']}/calls"))["items"]
    assert (call["status"], effects.all()) == ("expired", [])
