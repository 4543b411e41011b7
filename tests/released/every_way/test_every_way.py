"""Each pause that a release left open is finished by the way that it came in, and the release's seal still holds."""

import asyncio
import json
import re
import sqlite3
from base64 import b64decode
from contextlib import closing
from pathlib import Path

import pytest

import sayso
from sayso.config import Config
from sayso.ledger import Ledger, seals, verification
from tests.released.every_way import callers, shop
from tests.server.harness import Site
from tests.tools import servers


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.sql")), ids=lambda dump: dump.stem)
def dump(request):
    return request.param


@pytest.fixture
def kept(dump):
    """What the callers had kept for themselves."""
    return json.loads(dump.with_suffix(".json").read_text())


@pytest.fixture
def db(dump, tmp_path):
    """The released ledger. Whatever a test does with it, it has to verify against its seal afterwards."""

    async def findings():
        seal = seals.read(dump.with_suffix(".seal"))
        async with Ledger.open(file) as ledger:
            return (await ledger.read(lambda tx: verification.verify(tx, seal))).findings

    with closing(sqlite3.connect(file := tmp_path / "ledger.db")) as ledger:
        ledger.executescript(dump.read_text())
    shop.ran.clear()
    yield file
    assert asyncio.run(findings()) == []


@pytest.fixture
async def runtime(dump, db):
    async with Config(dump.with_suffix(".toml"), db=str(db)).runtime() as runtime:
        yield runtime


@pytest.fixture
async def site(runtime):
    async with Site.open(runtime) as site:
        yield site


async def finish(runtime, run, decision=None, by="ops"):
    [pause] = await runtime.pauses(run)
    await runtime.decide(pause.id, decision or sayso.Approve(), by=by)
    run = await runtime.wait(run)
    assert run.status == "done", run
    return run.output


async def approve_all(db, agent):
    async with sayso.Runtime(db=db) as runtime:
        for pause in await runtime.pauses(agent=agent):
            await runtime.decide(pause.id, sayso.Approve(), by="ops")


async def test_every_kind_of_call_and_of_reason_that_the_release_had_waits(dump, runtime):
    surface = (dump.parents[1] / "surfaces" / f"{dump.stem}.txt").read_text()
    pauses = await runtime.pauses()
    found = {("Call", pause.call.kind) for pause in pauses}
    found |= {("Reason", reason.kind) for pause in pauses for reason in pause.reasons}
    assert found == set(re.findall(r"sayso\.(Call|Reason)Kind '(\w+)'", surface))


async def test_approved_calls_run_once(runtime, kept):
    for name in ("toggle", "cancel", "rude", "loop", "ship"):
        assert await finish(runtime, kept["runs"][name]) == "Done."
    notes = [("note", text) for text in ("Hello.", "Idiot.", "Again.")]
    assert shop.ran == [notes[0], ("cancel", "A-7"), *notes[1:], ("ship", "A-7")]


async def test_a_plan_a_hand_over_a_budget_and_a_question_go_on(runtime, kept):
    runs = kept["runs"]
    assert await finish(runtime, runs["plan"]) == "The answer is 50"
    assert (await finish(runtime, runs["hand-over"]), shop.ran) == ("Done.", [("note", "Hello.")])
    assert await finish(runtime, runs["budget"], sayso.Approve(top_up=sayso.TopUp(tokens=1000))) == "Done."
    answered = await finish(runtime, runs["question"], sayso.Respond(result="Yes"))
    assert answered["answer"] == "Yes, after 7 tokens"


async def test_an_edit_that_has_one_of_two_approvals_needs_one_more_person(runtime, kept):
    [pause] = await runtime.pauses(run := kept["runs"]["quorum"])
    assert [vote.by for vote in pause.decisions] == ["finance-1"]
    with pytest.raises(sayso.Forbidden):
        await runtime.decide(pause.id, sayso.Approve(), by="ops")
    await finish(runtime, run, by=sayso.Reviewer("manager-1", ["managers"]))
    assert shop.ran == [("refund", 600)]


async def test_a_call_with_an_unknown_outcome_is_not_repeated(runtime, kept):
    await finish(runtime, kept["runs"]["charge"], sayso.Respond(result="It was paid."))
    assert shop.ran == []


async def test_a_masked_value_stays_masked_and_reaches_its_tool(site, kept):
    [pause] = await site.runtime.pauses(run := kept["runs"]["masked"])
    shown = await site["ops"].read(f"/api/pauses/{pause.id}")
    assert "swordfish" not in json.dumps(shown) and shown["reveals"][0]["by"] == "ops"
    await finish(site.runtime, run)
    assert shop.ran == [("sign_in", "swordfish")]


async def test_an_allowance_a_threads_name_an_erasure_and_the_search_hold(runtime, kept):
    allowed, named, erased = [
        await runtime.run(kept["runs"][each]) for each in ("allowance", "toggle", "erased")
    ]
    again = await runtime.start("support", "cancel another", thread=allowed.thread)
    assert ((await runtime.wait(again.id)).status, shop.ran) == ("done", [("cancel", "B-8")])
    later = await runtime.start("support", "note", thread_name="ticket-41", by="starter", if_paused="abort")
    assert later.thread == named.thread
    assert (await runtime.thread(erased.thread)).forgotten_by == "ops"
    assert [run.id for run in await runtime.runs(search="less")] == [kept["runs"]["quorum"]]


def test_a_gate_finds_its_calls_by_key_and_by_arguments(db):
    asyncio.run(approve_all(db, "script"))
    assert [callers.through_gate(db, key) for key in ("key", None, "key")] == ["Cancelled."] * 3
    assert shop.ran == [("cancel", "by key"), ("cancel", "by arguments")]


@pytest.mark.parametrize("name", callers.ADAPTERS)
def test_a_frameworks_saved_run_goes_on(db, kept, name):
    saved = kept[name] if isinstance(kept[name], str) else b64decode(kept[name]["base64"])
    asyncio.run(approve_all(db, name))
    with callers.gate(name, db) as gate:
        assert callers.adapter(name, gate).go_on(saved).saved is None
    assert shop.ran == [("refund", 20)]


async def test_an_mcp_client_gets_its_call(db, tmp_path):
    await approve_all(db, "gateway")
    async with callers.gateway(db, tmp_path) as (_, note):
        assert await note("waiting") == "Noted."
    assert servers.notes(tmp_path) == ["waiting"]


async def test_a_hook_gets_its_call_and_an_allowed_command_asks_nobody(db, site):
    await approve_all(db, "coder")
    assert await callers.hook_allows(await callers.hook(site, "npm publish"))
    assert await callers.hook_allows(await callers.hook(site, "npm test --watch"))
    assert len(await site.runtime.runs(agent="coder")) == 3


async def test_an_http_caller_claims_one_call_and_is_told_what_came_of_the_other(site):
    async def again(key):
        return (await site["caller"].post("/api/calls", json=callers.OVER_HTTP | {"key": key})).json()

    waits, claimed = await site.runtime.pauses(agent="billing")
    await site.runtime.decide(waits.id, sayso.Approve(), by="ops")
    await site.runtime.decide(claimed.id, sayso.Respond(result="It was sent."), by="ops")
    assert (await again("claimed"))["result"] == "It was sent."
    path = f"/api/calls/{(await again('waits'))['id']}"
    claim = (await site["caller"].post(f"{path}/claim", json={})).json()["claim"]
    await site["caller"].post(f"{path}/result", json={"claim": claim, "result": "Sent."})
    assert (await site.runtime.run(waits.run)).status == "done"


async def test_a_chat_answers_its_interrupt(site, kept):
    answer = {"interruptId": kept["interrupt"], "status": "resolved", "payload": {"approved": True}}
    assert (await callers.chat(site, resume=[answer]))["type"] == "RUN_FINISHED"
    assert shop.ran == [("note", "Hello.")]
