import asyncio
import csv
import io
import json

from prometheus_client.parser import text_string_to_metric_families

import sayso
from sayso.testing import ScriptedModel
from tests.server.harness import Site, refusal, shop

HUGE = 10**40 + 1


async def test_edited_call_runs_with_the_edit_and_is_on_record(site, effects):
    me = site["customer-1"]
    run = await me.start("refund", {"amount": 50}, interrupt=True)
    assert (run["status"], run["started_by"], effects.all()) == ("paused", "customer-1", [])

    decided = (await me.decide(run, "edit", args={"amount": 20}, note="half")).json()

    assert [(vote["by"], vote["note"]) for vote in decided["decisions"]] == [("customer-1", "half")]
    assert (await me.settled(run))["status"] == "done"
    assert effects.all() == [("refund", {"amount": 20})]
    [call] = (await me.read(f"/api/runs/{run['id']}/calls"))["items"]
    assert (call["proposed"]["args"], call["args"], call["result"]) == ({"amount": 50}, {"amount": 20}, 20)
    messages = await me.read(f"/api/threads/{run['thread']}/messages")
    assert [each["role"] for each in messages["items"]] == ["user", "assistant", "tool", "assistant"]


async def test_bad_edit_names_its_fields_and_leaves_the_pause_open(site):
    run = await site["admin"].start("refund", {"amount": 50}, interrupt=True)
    for decision, field in [
        ({"type": "edit", "args": {"amount": "many"}}, "amount"),
        ({"type": "edit", "args": {"amount": 1, "amonut": 2}}, "amonut"),
        ({"type": "edit", "args": [1]}, "args"),
        ({"type": "approve", "top_up": {"usd": -1}}, "top_up.usd"),
        ({"type": "aprove"}, "type"),
        ({"type": "respond"}, "result"),
    ]:
        response = await site["admin"].decide(run, **decision)
        assert refusal(response) == (422, "invalid")
        assert list(response.json()["error"]["fields"]) == [field]
    assert await site["admin"].ids("/api/pauses") == [run["pauses"][0]["id"]]


async def test_racing_reviewers_cause_one_effect_and_the_loser_is_told_who_won(each_site, effects):
    run = await each_site["customer-1"].start("refund", {"amount": 500})
    names = ["finance-1", "finance-2"]

    answers = await asyncio.gather(*(each_site[name].decide(run) for name in names))

    won, lost = sorted(answers, key=lambda answer: answer.status_code)
    assert (won.status_code, refusal(lost)) == (200, (409, "conflict"))
    assert names[answers.index(won)] in lost.json()["error"]["message"]
    await each_site["admin"].settled(run)
    assert effects.names() == ["refund"]


async def test_idempotency_key_gives_the_same_run_to_the_same_person_only(site):
    def start(name, input):
        body = {"agent": "shop", "input": input}
        return site[name].post("/api/runs", json=body, headers={"Idempotency-Key": "k"})

    first, again = await asyncio.gather(start("customer-1", "hi"), start("customer-1", "hi"))

    assert first.json()["id"] == again.json()["id"] != (await start("customer-2", "hi")).json()["id"]
    assert refusal(await start("customer-1", "other")) == (409, "key_reused")


async def test_message_on_a_paused_thread_is_refused_unless_it_aborts(site, effects):
    me = site["customer-1"]
    run = await me.start("cancel", {"order": "A"})

    again = await me.post("/api/runs", json={"agent": "shop", "input": "hi", "thread": run["thread"]})
    assert refusal(again) == (409, "thread_paused")

    await me.start("note", {"text": "x"}, thread=run["thread"], if_paused="abort")
    assert ((await me.settled(run))["aborted_by"], effects.names()) == ("customer-1", ["note"])


async def test_failed_run_is_resumed(sqlite_db):
    agent = sayso.Agent("shop", model=ScriptedModel([ValueError("down"), "Back."]))
    async with Site.open(sayso.Runtime([agent], db=sqlite_db)) as site:
        run = await site["customer-1"].start(None, None)
        assert run["status"] == "failed"
        await site["customer-1"].post(f"/api/runs/{run['id']}/resume")
        assert (await site["customer-1"].settled(run))["output"] == "Back."


async def test_wait_gives_the_run_as_it_is_when_the_time_is_up(sqlite_db, effects):
    async with Site.open(sayso.Runtime([shop(effects)], db=sqlite_db, advance="none")) as site:
        run = (await site["admin"].post("/api/runs", json={"agent": "shop", "input": "hi"})).json()
        assert (await site["admin"].read(f"/api/runs/{run['id']}", wait=0.05))["status"] == "queued"
        assert "\nsayso_queue_depth 1.0\n" in (await site["admin"].get("/metrics")).text


async def test_forgotten_thread_leaves_no_content_on_any_route(site):
    admin = site["admin"]
    run = await admin.start("cancel", {"order": "private-order"})

    assert (await admin.delete(f"/api/threads/{run['thread']}")).status_code == 204

    for path in ("runs", "threads", "pauses?status=all", "export", f"runs/{run['id']}/events"):
        response = await admin.get(f"/api/{path}")
        assert run["thread"] in response.text and "private-order" not in response.text


async def test_large_integer_survives_every_route(each_site, effects):
    me = each_site["backend"]
    run = await me.start("note", {"text": "x"}, context={"account": HUGE})
    run = await me.start("refund", {"amount": -HUGE}, thread=run["thread"], interrupt=True)
    assert run["pauses"][0]["shown"]["args"] == {"amount": -HUGE}

    await each_site["admin"].decide(run, "edit", args={"amount": -HUGE - 2})
    if (run := await me.settled(run))["pauses"]:  # a rule cannot compare a number this large, so it asks
        await each_site["finance-1"].decide(run)
        await me.settled(run)

    assert effects.all() == [("note", {"text": "x", "account": HUGE}), ("refund", {"amount": -HUGE - 2})]
    assert (await me.read(f"/api/threads/{run['thread']}"))["context"] == {"account": HUGE}
    for path in ("pauses?status=all", f"runs/{run['id']}/calls", f"runs/{run['id']}/events", "export"):
        assert f'"amount":{-HUGE - 2}}}' in (await me.get(f"/api/{path}")).text.replace(" ", "")
    assert f'"\'{-HUGE - 2}"' in (await me.get("/api/export?format=csv")).text
    async with me.events(run=run["id"]) as stream:
        calls = [each["call"] for each in await stream.until(run, "done") if each["type"] == "call"]
    assert calls[-1]["result"] == -HUGE - 2


async def test_export_has_each_call_with_its_decisions_across_batches(each_site, monkeypatch):
    monkeypatch.setattr("sayso.server.routes.export._BATCH", 2)
    admin = each_site["admin"]
    for text in ("a", "b"):
        await admin.start("note", {"text": text})
    run = await admin.start("cancel", {"order": "A"})
    await each_site["ops"].decide(run, "edit", args={"order": "B"})
    await admin.settled(run)

    lines = [json.loads(line) for line in (await admin.get("/api/export")).text.splitlines()]

    assert [line["args"] for line in lines] == [{"text": "a"}, {"text": "b"}, {"order": "B"}]
    assert [vote["by"] for vote in lines[2]["pauses"][0]["decisions"]] == ["ops"]
    assert (await admin.read("/api/export", run=run["id"]))["proposed"]["args"] == {"order": "A"}
    assert (await admin.get("/api/export?status=failed")).text == ""


async def test_csv_keeps_formulas_as_text_and_numbers_as_numbers(site):
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =A1", "\t=A1", "12345678901234567890"]
    plain = ["-48", "2.5", 'two\r\nlines, "quoted"', "café ☕"]
    for text in formulas + plain:
        await site["admin"].start("note", {"text": text})

    content = (await site["admin"].get("/api/export?format=csv")).content

    rows = csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline=""))
    assert [row["result"] for row in rows] == [f"'{text}" for text in formulas] + plain


async def test_metrics_count_what_another_process_did(each_site, db):
    admin = each_site["admin"]
    await admin.start("charge", {"card": "1"})
    await admin.start("cancel", {"order": "A"})
    await admin.decide(run := await admin.start("cancel", {"order": "B"}))
    await admin.settled(run)

    async with Site.open(sayso.Runtime(db=db, advance="none")) as other:
        text = (await other["prometheus"].get("/metrics")).text

    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]
    figures = {each.name + each.labels.get("le", ""): each.value for each in samples}
    assert (figures["sayso_open_pauses"], figures["sayso_unknown_outcomes"]) == (2, 1)
    assert (figures["sayso_queue_depth"], figures["sayso_time_to_decision_seconds_count"]) == (0, 1)
    assert figures["sayso_time_to_decision_seconds_bucket3600.0"] == 1
    assert 0 < figures["sayso_time_to_decision_seconds_sum"] < figures["sayso_oldest_open_pause_seconds"]


async def test_only_whoever_started_a_run_or_an_admin_changes_its_switches(site):
    async def switch(who, run, **body):
        return await site[who].post(f"/api/runs/{run['id']}/switches", json=body)

    run = await site["customer-1"].start("refund", {"amount": 500})
    assert refusal(await switch("customer-2", run, interrupt=True)) == (404, "not_found")
    assert refusal(await switch("finance-1", run, interrupt=True)) == (403, "forbidden")
    assert (await switch("customer-1", run, interrupt="yes")).status_code == 422
    assert (await switch("customer-1", run, interrupt=["note"])).json()["interrupt"] == ["note"]
    assert (await switch("admin", run, review_plan=True)).json()["interrupt"] == ["note"]

    theirs = await site["admin"].start("cancel", {"order": "1"}, thread=run["thread"], if_paused="abort")
    assert refusal(await switch("customer-1", theirs, interrupt=False)) == (403, "forbidden")
