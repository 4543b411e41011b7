"""The record says what happened, and tells it only to those who may know."""

import csv
import io
import json
from datetime import UTC, datetime

import httpx2
import pytest

import sayso
from sayso.errors import LedgerError
from sayso.export.entries import call_entry
from sayso.ledger import tables, tokens
from sayso.runtime import ledger_of
from tests.server.harness import Client, Site, refusal, shop

TWO_APPROVALS = sayso.Rule(tool="refund", when="args.amount > 500", then="ask", approvals=2)


@pytest.fixture
async def strict(db, effects):
    """A site on which a large refund takes two approvals, and with a third person in finance."""
    async with Site.open(sayso.Runtime([shop(effects, TWO_APPROVALS)], db=db)) as site:
        _, token = await ledger_of(site.runtime).write(
            lambda tx: tokens.add(tx, "finance-3", ["review"], ["finance"])
        )
        async with Client(site.url, token) as site["finance-3"]:
            yield site


async def edited_twice(site):
    """The run of a refund of 900, as it waits for one more approval after two edits."""
    run = await site["customer-1"].start("refund", {"amount": 900})
    for who, amount in (("finance-1", 2000), ("finance-2", 1500)):
        await site[who].decide(run, "edit", args={"amount": amount}, note=f"Private, from {who}.")
        run = await site["admin"].settled(run)
    return run


async def table(client, **query):
    response = await client.get("/api/export", params={"format": "csv", **query})
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"), newline="")))


def change(vote):
    return vote["by"], vote["before"] and (vote["before"]["args"]["amount"], vote["args"]["amount"])


async def test_a_chain_of_edits_has_each_edit_once_as_its_editor_made_it(strict, effects):
    admin, run = strict["admin"], await edited_twice(strict)
    await strict["finance-3"].decide(run)
    await admin.settled(run)
    assert effects.all() == [("refund", {"amount": 1500})]

    made = [("finance-1", (900, 2000)), ("finance-2", (2000, 1500)), ("finance-3", None)]
    entry = await admin.read("/api/export")
    assert [change(vote) for pause in entry["pauses"] for vote in pause["decisions"]] == made
    last = await admin.read(f"/api/pauses/{run['pauses'][0]['id']}")
    assert [*map(change, last["earlier_edits"])] == made[:2]
    assert [(change(vote), vote["carried"]) for vote in last["decisions"]] == [
        (made[1], True),
        (made[2], False),
    ]
    [row] = await table(admin)
    assert (row["decision"], row["decided_by"]) == ("edit; edit; approve", "finance-1; finance-2; finance-3")
    assert row["edits"] == "finance-1 changed amount: 900 → 2000; finance-2 changed amount: 2000 → 1500"
    assert row["notes"] == "Private, from finance-1.; Private, from finance-2."


async def test_a_decision_from_a_machine_with_a_slow_clock_stays_on_record(strict):
    run = await edited_twice(strict)
    await strict["finance-3"].decide(run)
    slow = tables.decisions.update().where(tables.decisions.c.by == "finance-3")
    await ledger_of(strict.runtime).write(
        lambda tx: tx.execute(slow.values(at=datetime(2020, 1, 1, tzinfo=UTC)))
    )
    [row] = await table(strict["admin"])
    assert row["decision"] == "edit; edit; approve"


async def test_a_customer_reads_no_note_of_a_reviewer_on_any_route(strict):
    run = await edited_twice(strict)
    id, pause = run["id"], run["pauses"][0]["id"]

    async def answers(client, paths, status):
        texts = [(await client.get(f"/api/{path}")).text for path in paths]
        async with client.events(run=id) as one, client.events(after=0) as every:
            return [*texts, *[json.dumps(await each.until(run, status)) for each in (one, every)]]

    async def check(paths, status):
        assert all("Private" in text for text in await answers(strict["finance-3"], paths, status))
        for text in await answers(strict["customer-1"], paths, status):
            assert id in text and "Private" not in text

    paths = ["runs", f"runs/{id}", f"runs/{id}/events", f"pauses/{pause}", "export", "export?format=csv"]
    await check([*paths, "pauses"], "paused")
    switched = await strict["customer-1"].post(f"/api/runs/{id}/switches", json={"interrupt": True})
    assert "finance-2" in switched.text and "Private" not in switched.text

    await strict["admin"].post(f"/api/runs/{id}/abort", json={"note": "Private: it looks like fraud."})
    await check([*paths, "pauses?status=all", "export?of=runs", "export?of=runs&format=csv"], "aborted")
    assert await table(strict["customer-1"], of="runs", text="Private") == []
    assert "Private" not in (await strict["customer-1"].post(f"/api/runs/{id}/abort")).text


async def test_a_caller_reads_no_note_on_its_call(sqlite_db):
    agent = sayso.ExternalAgent("desk", policy=sayso.Policy(rules=[TWO_APPROVALS]))
    async with Site.open(sayso.Runtime([agent], db=sqlite_db)) as site:
        body = {"agent": "desk", "name": "refund", "args": {"amount": 900}}
        call = (await site["caller"].post("/api/calls", json=body)).json()
        await site["ops"].decide({"pauses": [call["pause"]]}, note="Private.")
        [vote] = (await site["caller"].read(f"/api/calls/{call['id']}"))["pause"]["decisions"]
    assert (vote["by"], vote["note"]) == ("ops", None)


async def test_an_abort_keeps_its_note_which_its_author_can_read(site):
    customer = site["customer-1"]
    run = await customer.start("cancel", {"order": "A"})
    path = f"/api/runs/{run['id']}/abort"
    assert refusal(await customer.post(path, json={"note": "x" * 100_001})) == (413, "too_large")
    for note in ("Wrong order.", "Another."):
        assert (await customer.post(path, json={"note": note})).json()["abort_note"] == "Wrong order."

    run = await customer.start("cancel", {"order": "B"})
    await site["ops"].decide(run, "abort", note="Not theirs.")
    rows = await table(site["admin"], of="runs")
    assert [(row["status"], row["aborted_by"], row["abort_note"], row["calls"]) for row in rows] == [
        ("aborted", "customer-1", "Wrong order.", "1"),
        ("aborted", "ops", "Not theirs.", "1"),
    ]


async def test_no_body_keeps_a_run_from_being_aborted(site):
    customer = site["customer-1"]
    others = b"why=x", b"{", b"\xff", b"[]", b'{"note": 5}', b'{"notes": "x"}', b"[" * 5_000
    for body, note in (dict.fromkeys(others) | {b'{"note": "With no type."}': "With no type."}).items():
        run = await customer.start("cancel", {"order": "A"})
        stopped = (await customer.post(f"/api/runs/{run['id']}/abort", content=body)).json()
        assert (stopped["status"], stopped["abort_note"]) == ("aborted", note)


async def test_only_a_stream_that_asks_is_told_of_an_erasure(site):
    run = await site["customer-1"].start("cancel", {"order": "A"})
    await site.runtime.forget(run["thread"])
    later = await site["customer-1"].start("cancel", {"order": "B"})
    for erasures, told in ((True, [run["thread"]]), (False, [])):
        async with site["customer-1"].events(after=0, erasures=erasures) as stream:
            heard = []
            while (event := json.loads((await stream.frame())["data"]))["run"] != later["id"]:
                heard.append(event)
        assert [event["thread"] for event in heard if event["type"] == "forgotten"] == told
    assert "forgotten" not in [event.type async for event in site.runtime.stream(run["id"])]


async def test_runs_that_made_no_call_are_in_the_export_of_runs(each_site, monkeypatch):
    monkeypatch.setattr("sayso.server.routes.export._BATCH", 2)
    admin = each_site["admin"]
    for number in range(5):  # the model fails on a request that it cannot parse
        await admin.post("/api/runs?wait=60", json={"agent": "shop", "input": f'["{number}'})
    await admin.start("note", {"text": "x"})

    rows = await table(admin, of="runs", status="failed")

    assert [(row["request"], row["status"], row["calls"]) for row in rows] == [
        (f'["{number}', "failed", "0") for number in range(5)
    ]
    assert all("Unterminated string" in row["error"] for row in rows)
    assert await table(each_site["customer-1"], of="runs") == []


async def test_an_erased_thread_says_when_and_by_whom_and_shows_no_change(strict):
    admin, run = strict["admin"], await edited_twice(strict)
    await admin.post(f"/api/runs/{run['id']}/abort", json={"note": "Private."})
    start = datetime.now(UTC)
    await admin.delete(f"/api/threads/{run['thread']}")
    await strict.runtime.forget(run["thread"], by="someone later")

    thread = await strict.runtime.thread(run["thread"])
    assert thread.forgotten_by == "admin" and start < thread.forgotten_at < datetime.now(UTC)
    for pause in await strict.runtime.pauses(run["id"], status=None):
        assert pause.call.forgotten and [vote.before for vote in pause.decisions if vote.before] == []
    [call], [of_run] = await table(admin), await table(admin, of="runs")
    assert (call["decision"], call["edits"], call["args"], of_run["abort_note"]) == ("edit; edit", "", "", "")
    for row in (call, of_run):
        assert (row["forgotten_by"], row["forgotten_at"]) == ("admin", thread.to_json()["forgotten_at"])


async def test_an_export_that_fails_halfway_does_not_look_complete(site, monkeypatch):
    def fail_on_b(call, its_pauses):
        if call.args["text"] == "b":
            raise LedgerError("The ledger is gone.")
        return call_entry(call, its_pauses)

    monkeypatch.setattr("sayso.server.routes.export._BATCH", 1)
    monkeypatch.setattr("sayso.export.entries.call_entry", fail_on_b)
    runs = [await site["admin"].start("note", {"text": text}) for text in "ab"]
    for format in ("jsonl", "csv", "xlsx"):
        assert (
            await site["admin"].get(f"/api/export?format={format}&run={runs[1]['id']}")
        ).status_code == 503
        with pytest.raises(httpx2.RemoteProtocolError):
            await site["admin"].get(f"/api/export?format={format}")


async def test_csv_guards_every_number_that_a_spreadsheet_would_round(site):
    long = ["1234567890123456.75", "123456789012345.75", "-0.1234567890123456", " 1234567890123456"]
    long += ["1,234,567,890,123,456", "$1234567890123456", "1.234567890123456E+5", "12e34"]
    short = ["123456789012345", "-1234567890123.75", "0.000123456789012345", "2026-03-01"]
    for text in long + short:
        await site["admin"].start("note", {"text": text})
    assert [row["result"] for row in await table(site["admin"])] == [f"'{text}" for text in long] + short
