"""No secret is in anything that leaves sayso, until a decider reveals it."""

import asyncio
import json
import os
import sys
from subprocess import PIPE

import pytest

import sayso
from sayso.ledger import chain, summaries, tables
from sayso.runtime import ledger_of
from sayso.testing import ScriptedModel, call
from tests.masking.vault import ARGS, KEY, PASSWORD, WORDS, leaks, paused, vault
from tests.server.harness import Site, refusal


@pytest.fixture
async def site(db, effects):
    async with Site.open(sayso.Runtime([vault(effects, reviewers=["finance"])], db=db)) as site:
        yield site


async def everything(client, pause):
    """The text of each route that has content."""
    run, thread = f"runs/{pause.run}", f"threads/{pause.thread}"
    paths = ["runs", run, f"{run}/calls", f"{run}/events", "threads", thread, f"{thread}/messages", "stats"]
    paths += ["pauses?status=all", f"pauses/{pause.id}", f"pauses/{pause.id}/patterns"]
    paths += [f"export?of={of}&format={format}" for of in ("runs", "calls") for format in ("jsonl", "csv")]
    return {path: (await client.get(f"/api/{path}")).raise_for_status().text for path in paths}


async def test_no_route_stream_or_export_has_a_secret_and_the_tool_gets_them_all(site, effects):
    client = site["finance-1"]
    pause = await paused(site.runtime)
    assert leaks(pause.model_dump_json()) == WORDS, "your own process sees the real values"
    card = await client.read(f"/api/pauses/{pause.id}")
    assert card["masked"] and card["evidence"] and card["shown"]["args"]["user"] == "ann"
    assert card["shown"]["args"]["cards"][0]["label"] == "visa"
    assert card["call"]["said"] == f"Signing in with {card['shown']['args']['password']}."
    seen = await everything(client, pause)
    async with client.events(run=pause.run) as stream:
        decided = await client.decide({"pauses": [card]}, note=f"I know {PASSWORD}")
        events = await stream.until({"id": pause.run}, "done")
    seen = [*seen.items(), *(await everything(client, pause)).items()]
    seen += [("decision", decided.text), ("stream", json.dumps(events))]
    assert [(path, leaks(text)) for path, text in seen if leaks(text)] == []
    assert "text" not in {event["type"] for event in events}
    assert "Welcome, ann" in (await client.settled({"id": pause.run}))["output"]
    assert effects.all() == [("sign_in", ARGS)]


async def test_a_chat_front_end_gets_masks_and_may_send_them_back(sqlite_db, effects):
    async with Site.open(sayso.Runtime([vault(effects)], db=sqlite_db)) as site:

        async def chat(**more):
            message = {"id": "m", "role": "user", "content": json.dumps(ARGS)}
            body = {"threadId": "t", "runId": "r", "messages": [message], **more}
            text = (await site["finance-1"].post("/api/agents/shop/ag-ui", json=body)).text
            return [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: ")]

        [asked] = (await chat())[-1]["outcome"]["interrupts"]
        edited = asked["metadata"]["sayso"]["shown"]["args"] | {"user": "bob"}
        answer = {"interruptId": asked["id"], "status": "resolved"}
        events = await chat(resume=[answer | {"payload": {"approved": True, "editedArgs": edited}}])
    assert "Welcome, bob" in events[-1]["result"]
    assert leaks(json.dumps([asked, events])) == []
    assert effects.all() == [("sign_in", ARGS | {"user": "bob"})]


async def test_a_search_confirms_no_guess_even_in_text_indexed_before_the_secret_was_known(site, monkeypatch):
    monkeypatch.setattr(summaries, "BEHIND", 0)
    ledger, client = ledger_of(site.runtime), site["finance-1"]
    first = await paused(site.runtime, ARGS | {"password": "not yet known", "memo": "swordfish"})
    assert await client.ids("/api/runs", search="swordfish") == [first.run]
    assert await client.ids("/api/pauses", search="swordfish") == [first.id]
    for word in [*WORDS[1:], "known"]:
        assert await client.ids("/api/runs", search=word) == []
        assert await client.ids("/api/pauses", search=word) == []
    await client.decide(
        {"pauses": [{"id": first.id}]}, "edit", args=first.shown.args | {"password": "swordfish"}
    )
    await site.runtime.wait(first.run)
    assert await client.ids("/api/runs", search="swordfish") == []
    assert await client.ids("/api/pauses", search="swordfish", status="all") == []
    assert await client.ids("/api/runs", search="visa", decision="edit") == [first.run]
    assert await ledger.read(lambda tx: tx.execute(tables.search_terms.select()).first())


async def test_only_a_decider_can_reveal_and_that_goes_on_record(site):
    pause = await paused(site.runtime)
    path = f"/api/pauses/{pause.id}"
    for name in ("customer-1", "ops", "auditor", "admin"):
        assert refusal(await site[name].post(f"{path}/reveal"))[0] == 403
    assert "reveals" not in await site["auditor"].read(path)

    revealed = (await site["finance-2"].post(f"{path}/reveal")).json()
    assert revealed["shown"]["args"] == ARGS and "masked" not in revealed
    seen = await everything(site["auditor"], pause)
    assert not leaks("".join(seen.values()))
    assert [each["by"] for each in json.loads(seen[f"pauses/{pause.id}"])["reveals"]] == ["finance-2"]
    assert all("finance-2" in seen[f"export?of=calls&format={format}"] for format in ("jsonl", "csv"))
    entries = await ledger_of(site.runtime).read(lambda tx: list(chain.entries(tx, pause.thread)))
    notes = [(each["by"], each["pause"]) for each in entries if each["kind"] == "revealed"]
    assert notes == [("finance-2", pause.id)]

    await site.runtime.forget(pause.thread)
    assert refusal(await site["finance-2"].post(f"{path}/reveal")) == (409, "conflict")
    assert (await site["auditor"].read(path))["reveals"] == revealed["reveals"]
    rows = await ledger_of(site.runtime).read(lambda tx: tx.execute(tables.threads.select()).all())
    assert not leaks(str(rows))


async def test_an_external_caller_claims_the_real_value_after_an_edit_with_masks(sqlite_db):
    policy = sayso.Policy(default="ask", sensitive={"arguments": "token"})
    async with Site.open(sayso.Runtime([sayso.ExternalAgent("bot", policy=policy)], db=sqlite_db)) as site:
        new = {"agent": "bot", "name": "deploy", "args": {"to": "prod", "env": {"Token": KEY}}}
        proposed = (await site["caller"].post("/api/calls", json=new)).json()
        [card] = (await site["ops"].read("/api/pauses"))["items"]
        assert not leaks(json.dumps(card))
        await site["ops"].decide({"pauses": [card]}, "edit", args=card["shown"]["args"] | {"to": "test"})
        claimed = (await site["caller"].post(f"/api/calls/{proposed['id']}/claim", json={})).json()
        assert claimed["args"] == {"to": "test", "env": {"Token": KEY}}
        report = {"claim": claimed["claim"], "result": f"used {KEY}"}
        (await site["caller"].post(f"/api/calls/{proposed['id']}/result", json=report)).raise_for_status()
        exported = (await site["auditor"].get("/api/export")).text
        assert "used [masked:" in exported and not leaks(exported)


async def test_with_no_setting_nothing_is_masked_stored_or_added(sqlite_db, effects):
    async with sayso.Runtime([vault(effects, sensitive=None)], db=sqlite_db) as runtime:
        pause = await paused(runtime)
        assert await runtime.masked(pause) is pause
        assert not {"masked", "reveals"} & pause.to_json().keys()
        [thread] = await ledger_of(runtime).read(lambda tx: tx.execute(tables.threads.select()).all())
        assert thread.secrets is None


async def test_a_workers_setting_covers_its_supervisor_and_a_process_with_no_policy(sqlite_db, effects):
    model = ScriptedModel([call("vault", task=json.dumps(ARGS))])
    boss = sayso.Agent("shop", model=model, template="meta", workers=[vault(effects, "vault")])
    async with sayso.Runtime([boss], db=sqlite_db) as runtime:
        pause = await paused(runtime)
        await runtime.reveal(pause.id, by="ops")
    for command in (["inbox", pause.id], ["log", pause.run], ["export"]):
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "sayso", *command, env=os.environ | {"SAYSO_DB": sqlite_db}, stdout=PIPE
        )
        printed = (await process.communicate())[0].decode()
        assert "[masked:" in printed and "reveal" in printed and not leaks(printed)


async def test_a_backtest_masks_a_value_that_another_call_of_the_thread_named(sqlite_db, effects, tmp_path):
    async with sayso.Runtime([vault(effects)], db=sqlite_db) as runtime:
        await paused(runtime, ARGS | {"user": f"ann {PASSWORD}"})
    (tmp_path / "sayso.toml").write_text('[agents.shop]\nexternal = true\npolicy.ask = ["look_up"]\n')
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "sayso", "backtest", "--agent", "shop", "--db", sqlite_db),
        cwd=tmp_path,
        stdout=PIPE,
    )
    printed = (await process.communicate())[0].decode()
    assert 'look_up({"user": "ann [masked:' in printed and not leaks(printed)
