import asyncio
import json
from contextlib import AsyncExitStack, aclosing
from datetime import UTC, datetime
from functools import partial

import pytest
from fastapi import HTTPException

import sayso
from sayso.ledger import Ledger, events, tables, tokens
from sayso.ledger.pruning import prune
from sayso.runtime import ledger_of
from sayso.server import Identity, bounds, feeds
from sayso.server.scope import AccessScope
from tests.server.harness import Site, refusal, shop


def stored(seen):
    return [event["seq"] for event in seen if event["type"] != "text"]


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


async def test_stream_that_asks_for_an_id_past_the_end_is_told_to_start_over(each_site):
    me = each_site["admin"]
    run = await me.start("note", {"text": "x"})
    whole = stored((await me.read(f"/api/runs/{run['id']}/events"))["items"])

    async with me.events({"Last-Event-ID": str(whole[-1] + 1)}, run=run["id"]) as stream:
        assert (stream.opening["event"], stream.opening["id"]) == ("reset", "0")
        assert "start over" in json.loads(stream.opening["data"])["message"]
        assert stored(await stream.until(run, "done")) == whole
    async with me.events(after=10**6) as stream:
        assert (stream.opening["event"], stream.opening["id"]) == ("reset", str(whole[-1]))
        await stream.until(await me.start("note", {"text": "y"}), "done")
    with pytest.raises(sayso.Conflict, match="start over"):
        await anext(each_site.runtime.stream(run["id"], after=10**6))


async def test_cursor_at_an_event_that_was_pruned_is_still_good(each_site):
    me = each_site["admin"]
    run = await me.start("note", {"text": "x"})
    last = (await me.read(f"/api/runs/{run['id']}/events"))["items"][-1]["seq"]
    assert await prune(ledger_of(each_site.runtime), datetime.now(UTC)) == 1

    async with me.events(after=last) as stream:
        assert "event" not in stream.opening
        await stream.until(await me.start("note", {"text": "y"}), "done")


async def test_streams_share_one_read_and_each_gets_what_a_replay_would_give_it(site, monkeypatch):
    read, reads = events.read_with_erasures, []

    def counted(*args, **keywords):
        batch, after = read(*args, **keywords)
        reads.extend(event.seq for event in batch)
        return batch, after

    monkeypatch.setattr(events, "read_with_erasures", counted)
    people = ["admin", "customer-1", "ops", "finance-2"]
    async with AsyncExitStack() as stack:
        streams = [await stack.enter_async_context(site[name].events()) for name in people]
        refund = await site["customer-2"].start("refund", {"amount": 500})
        await site["finance-1"].decide(refund)
        await site["customer-2"].settled(refund)
        last = await site["customer-1"].start("cancel", {"order": "A"})
        live = [await stream.until(last, "paused") for stream in streams]
    assert reads == stored(live[0])

    for name, seen in zip(people, live, strict=True):
        async with site[name].events(after=0) as stream:
            replay = await stream.until(last, "paused")
        # A replay also has what happened in a thread before it came into sight.
        assert set(stored(seen)) <= set(stored(replay))
        pauses = [[each["seq"] for each in some if each["type"] == "pause"] for some in (seen, replay)]
        assert pauses[0] == pauses[1]


async def test_stream_that_falls_behind_misses_no_event(site, monkeypatch):
    monkeypatch.setattr(feeds, "BACKLOG", 1)
    me, ledger = site["admin"], ledger_of(site.runtime)
    scope = AccessScope(Identity("admin", ["admin"]))
    async with aclosing(feeds.Feeds().follow(ledger, None, 0, scope)) as slow, me.events() as quick:
        first = asyncio.ensure_future(anext(slow))
        whole = [
            seq
            for _ in "ab"
            for seq in stored(await quick.until(await me.start("note", {"text": "x"}), "done"))
        ]
        seen = [item.event.seq for item in await first if item.event.seq]
        while len(seen) < len(whole):
            seen += [item.event.seq for item in await anext(slow) if item.event.seq]
    assert seen == whole
