"""Finding runs by date, agent, tool, decision, decider and text."""

import asyncio
import random
import sqlite3
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from sqlalchemy import select

import sayso
from sayso.ledger import pruning, summaries, tables, threads, tokens, waits
from sayso.ledger.runs import add, draft
from sayso.ledger.search import index, terms
from sayso.runtime import ledger_of
from tests.server.harness import Client, eventually, refusal, shop


@pytest.fixture
def small_index(monkeypatch):
    """A few runs already fill several batches, blocks and spans."""
    for name, size in {"BATCH": 7, "BLOCK": 4, "SPAN": 2}.items():
        monkeypatch.setattr(index, name, size)


async def index_everything(runtime):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(summaries, "BEHIND", 0)
        await index.catch_up(ledger_of(runtime))
        await waits.catch_up(ledger_of(runtime))


async def in_the_index(runtime):
    def read(tx):
        stored = tx.execute(select(tables.search_terms.c.term)).scalars()
        return b" ".join([*stored, *tx.execute(select(tables.search_added.c.terms)).scalars()])

    return await ledger_of(runtime).read(read)


async def decided(site, starter, tool, args, decider, *decision, **fields):
    run = await site[starter].start(tool, args)
    assert (await site[decider].decide(run, *decision, **fields)).status_code == 200
    return await site[starter].settled(run)


async def a_week(site):
    edit = {"args": {"amount": 1500}, "note": "Suspected fraud"}
    run = await site["customer-1"].start("refund", {"amount": 900})
    await site["finance-1"].decide(run, "edit", **edit)
    return {
        "edited": await site["customer-1"].settled(run),
        "rejected": await decided(
            site, "customer-2", "cancel", {"order": "A-7"}, "ops", "reject", message="Shipped"
        ),
        "approved": await decided(site, "customer-1", "cancel", {"order": "A-8, 7 of them"}, "finance-1"),
        "noted": await site["customer-2"].start("note", {"text": "Straße für Müller\x00 100% 退款申请"}),
        "waiting": await site["customer-2"].start("refund", {"amount": 700}),
    }


QUERIES = [
    ({"tool": "refund"}, "waiting edited"),
    ({"tool": "REFUND", "status": "paused"}, "waiting"),
    ({"decision": "edit"}, "edited"),
    ({"decided_by": " Finance-1"}, "approved edited"),
    ({"tool": "cancel", "decided_by": "finance-1"}, "approved"),
    ({"tool": "cancel", "decision": "edit"}, ""),
    ({"agent": "shop", "decision": "reject", "decided_by": "ops"}, "rejected"),
    ({"agent": "other"}, ""),
    ({"search": "900"}, "edited"),
    ({"search": "1500 refund"}, "edited"),
    ({"search": "a-7"}, "rejected"),
    ({"search": "SHIPPED"}, "rejected"),
    ({"search": "fraud"}, "edited"),
    ({"search": "STRASSE muller"}, "noted"),
    ({"search": "退款"}, "noted"),
    ({"search": "款退"}, ""),
    ({"search": '"100%"'}, "noted"),
    ({"search": "900 OR 700"}, ""),
    ({"search": "ref*"}, ""),
    ({"search": "%"}, ""),
    ({"search": "'; -- \x00 \\"}, ""),
    ({"search": " ", "since": "2001-01-01"}, "waiting noted approved rejected edited"),
    ({"until": "2001-01-01"}, ""),
]


async def test_each_filter_finds_the_same_runs_before_and_after_they_are_indexed(each_site, small_index):
    runs = await a_week(each_site)
    for _ in ("from the events", "from the index"):
        for query, names in QUERIES:
            ids = [runs[name]["id"] for name in names.split()]
            assert await each_site["auditor"].ids("/api/runs", **query) == ids, query
            assert [run.id for run in await each_site.runtime.runs(**query)] == ids, query
        await index_everything(each_site.runtime)

    await each_site["finance-2"].decide(runs["waiting"], "reject")
    await each_site["customer-2"].settled(runs["waiting"])
    for _ in ("from the events", "from the index"):
        assert await each_site.runtime.runs(tool="refund", status="paused") == []
        found = await each_site.runtime.runs(tool="refund", status="done")
        assert [run.decision_types for run in found] == [["reject"], ["edit"]]
        await index_everything(each_site.runtime)


async def test_search_keeps_to_what_the_reader_may_see(site, small_index):
    runs = await a_week(site)
    # The refund that pauses later in the thread lets finance see its earlier run too.
    await index_everything(site.runtime)
    runs["later"] = await site["customer-2"].start("refund", {"amount": 800}, thread=runs["noted"]["thread"])
    for _ in ("from the events", "from the index"):
        for reader, query, names in [
            ("customer-1", {"search": "fraud"}, ""),
            ("customer-1", {"search": "refund"}, "edited"),
            ("customer-1", {"status": "done"}, "approved edited"),
            ("finance-2", {"search": "fraud"}, "edited"),
            ("finance-2", {"tool": "note"}, "noted"),
            ("ops", {"search": "fraud"}, ""),
            ("ops", {"agent": "shop"}, "approved rejected"),
            ("backend", {"agent": "shop"}, ""),
        ]:
            assert await site[reader].ids("/api/runs", **query) == [
                runs[each]["id"] for each in names.split()
            ]
        assert (await site["backend"].read("/api/runs/agents"))["items"] == []
        assert (await site["ops"].read("/api/runs/agents"))["items"] == ["shop"]
        await index_everything(site.runtime)


async def test_forgetting_and_pruning_leave_no_word_in_the_index(each_site, small_index):
    runs, runtime = await a_week(each_site), each_site.runtime
    await index_everything(runtime)
    words = terms.word("fraud", private=True), terms.word("1500"), terms.word("muller")
    held = await in_the_index(runtime)
    assert all(word in held for word in words)

    await runtime.forget(runs["edited"]["thread"])
    await runtime.forget(runs["noted"]["thread"])
    held = await in_the_index(runtime)
    assert not any(word in held for word in words)
    assert await runtime.runs(search="fraud") == []
    found = await runtime.runs(tool="refund", decision="edit", decided_by="finance-1", status="done")
    assert [run.id for run in found] == [runs["edited"]["id"]]

    await runtime.abort(runs["waiting"]["id"])
    await pruning.prune(ledger_of(runtime), datetime.now(UTC))
    assert await in_the_index(runtime) == b""


async def test_batch_that_was_read_before_a_thread_was_forgotten_is_not_stored(site, monkeypatch):
    run = await site["customer-1"].start("note", {"text": "confidential"})
    ledger = ledger_of(site.runtime)

    async def forget_first(work, **options):
        monkeypatch.undo()
        await site.runtime.forget(run["thread"])
        return await ledger.write(work, **options)

    monkeypatch.setattr(ledger, "write", forget_first)
    await index_everything(site.runtime)
    assert b"agent:shop" in await in_the_index(site.runtime)
    assert terms.word("confidential") not in await in_the_index(site.runtime)


async def test_event_that_commits_after_a_later_one_is_still_indexed(postgres_db, effects):
    async with sayso.Runtime([shop(effects)], db=postgres_db, advance="none") as runtime:
        ledger, stored, go_on = ledger_of(runtime), threading.Event(), threading.Event()
        slow = draft(input="tortoise", thread=None, agent="shop", origin=runtime.origin)

        def commit_late(tx):
            threads.take_run(tx, slow, new=True)
            add(tx, slow)
            ledger.relay.store(tx)
            tx.events.clear()
            tx.last_event()  # sends what is queued
            stored.set()
            go_on.wait(60)

        writing = asyncio.create_task(ledger.write(commit_late))
        await eventually(lambda: stored.is_set() or writing.done())
        await runtime.start("shop", "hare")
        await index_everything(runtime)
        go_on.set()
        await writing
        assert [run.id for run in await runtime.runs(search="tortoise")] == [slow.id]


async def test_dates_and_pages_are_exact_though_clocks_differ(db, effects, small_index):
    chance, monday = random.Random(1), datetime(2026, 3, 2, tzinfo=UTC)
    async with sayso.Runtime([shop(effects)], db=db, advance="none") as runtime:
        started = {}
        for number in range(24):
            run = await runtime.start("shop", "even" if number % 2 == 0 else "odd")
            at = monday + timedelta(hours=6 * number + chance.randint(-15, 15))
            backdate = tables.runs.update().where(tables.runs.c.id == run.id).values(created_at=at)
            await ledger_of(runtime).write(lambda tx, change=backdate: tx.execute(change).close())
            started[run.id] = at, run.input
            if number == 17:
                await index_everything(runtime)

        for _ in range(15):
            since = monday + timedelta(hours=chance.randint(-20, 150))
            until, text = since + timedelta(hours=chance.randint(1, 80)), chance.choice([None, "odd"])
            found, cursor = [], None
            while not found or cursor:
                page = await runtime.runs(since=since, until=until, search=text, limit=3, cursor=cursor)
                found, cursor = [*found, [run.id for run in page]], page.next
            ids = [
                id
                for id, (at, input) in reversed(started.items())
                if since <= at < until and text in (None, input)
            ]
            assert found == [ids[start : start + 3] for start in range(0, len(ids) or 1, 3)]

        on_tuesday = {id for id, (at, _) in started.items() if at.day == 3}
        for days in (
            ("2026-03-03", "2026-03-03"),
            ("2026-03-03T01:00+01:00", "2026-03-04 00:00"),
            ("2026-03-03T12:00 12:00", "2026-03-04 13:00:00 1300"),  # a + that was not escaped in a URL
        ):
            assert {run.id for run in await runtime.runs(since=days[0], until=days[1])} == on_tuesday


async def test_removed_agent_can_still_be_chosen_and_found(site, sqlite_db):
    retired = sayso.Agent("retired", model=sayso.testing.ScriptedModel(lambda _: "Goodbye."))
    async with sayso.Runtime([retired], db=sqlite_db) as earlier:
        run = await earlier.wait((await earlier.start("retired", "hi")).id)
    await index_everything(site.runtime)
    await site["customer-1"].start("note", {"text": "x"})
    assert (await site["auditor"].read("/api/runs/agents"))["items"] == ["retired", "shop"]
    assert await site["auditor"].ids("/api/runs", agent="retired") == [run.id]


async def test_metrics_count_each_decision_once_whether_or_not_it_is_stored(each_site):
    for count in (1, 2):
        await decided(each_site, "customer-1", "cancel", {"order": "A"}, "ops")
        for _ in ("from the events", "from the total"):
            text = (await each_site["prometheus"].get("/metrics")).text
            assert f"sayso_time_to_decision_seconds_count {count}.0" in text
            await index_everything(each_site.runtime)
    await decided(each_site, "customer-1", "cancel", {"order": "A"}, "ops")
    assert await pruning.prune(ledger_of(each_site.runtime), datetime.now(UTC)) == 3
    assert "sayso_time_to_decision_seconds_count 3.0" in (await each_site["prometheus"].get("/metrics")).text


async def test_bad_filter_is_refused_with_its_name(site):
    for query, field in [
        ({"since": "last week"}, "since"),
        ({"since": "2026-03-02", "until": "2026-03-01"}, "until"),
        ({"decision": "edited"}, "decision"),
        ({"search": "x" * 201}, "search"),
        ({"tool": "a\x00"}, "tool"),
        ({"tool": "refund", "cursor": "x"}, "cursor"),
    ]:
        response = await site["admin"].get("/api/runs", params=query)
        assert refusal(response) == (422, "invalid")
        assert list(response.json()["error"]["fields"]) == [field]
        with pytest.raises(sayso.Invalid, match=field):
            await site.runtime.runs(**query)


async def test_misspelt_parameter_is_refused_on_every_route_and_a_foreign_one_is_ignored(site):
    paths = (await site["nobody"].read("/openapi.json"))["paths"]
    for path, methods in paths.items():
        for method, route in methods.items():
            for name in (each["name"] for each in route.get("parameters", []) if each["in"] == "query"):
                response = await site["admin"].request(method, path, params={name + name[-1]: "1"}, json={})
                assert f'Did you mean "{name}"?' in response.json()["error"]["message"], (path, name)
    slips = {"sinse": "since", "AGENT": "agent", "rnu": "run", "run_id": "run", "decider": "decided_by"}
    for typed, meant in slips.items():
        response = await site["admin"].get("/api/runs", params={typed: "x"})
        assert refusal(response) == (422, "invalid")
        assert meant in response.json()["error"]["fields"][typed]
    await site["admin"].read("/api/runs", _="1", t="2", page="3", utm_source="mail", nocache="", state="x")


async def test_role_of_auditor_does_not_widen_what_another_role_may_change(site):
    run = await site["customer-1"].start("cancel", {"order": "A"}, interrupt=True)
    _, token = await ledger_of(site.runtime).write(lambda tx: tokens.add(tx, "eve", ["auditor", "start"]))
    async with Client(site.url, token) as eve:
        assert await eve.ids("/api/pauses") == [run["pauses"][0]["id"]]
        assert (await eve.decide(run)).status_code == 403
        for method, path in [
            ("POST", f"/api/runs/{run['id']}/abort"),
            ("POST", f"/api/runs/{run['id']}/switches"),
            ("DELETE", f"/api/threads/{run['thread']}/allowances"),
        ]:
            assert (await eve.request(method, path, json={})).status_code == 404
        body = {"agent": "shop", "input": "hi", "thread": run["thread"], "if_paused": "abort"}
        assert (await eve.post("/api/runs", json=body)).status_code == 404
    assert (await site.runtime.run(run["id"])).to_json() == run


async def test_ledger_of_the_first_release_can_be_searched(tmp_path):
    with closing(sqlite3.connect(db := tmp_path / "released.db")) as ledger:
        ledger.executescript((Path(__file__).parents[1] / "released" / "0.1.0.sql").read_text())
    async with sayso.Runtime(db=db) as runtime:
        await index_everything(runtime)
        every = await runtime.runs()
        assert await runtime.runs(since="2000-01-01") == every
        edited = [run for run in every if "edit" in run.decision_types]
        assert edited
        assert await runtime.runs(decision="edit", decided_by="OPS", search="less") == edited
