"""`/api/calls`, as a client in any language sees it."""

import asyncio
from contextlib import asynccontextmanager

import httpx2
import pytest

import sayso
from sayso import limits
from sayso.server import bounds
from tests.server.harness import Site, refusal, shop

SCHEMA = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}
REFUND = {"agent": "support", "name": "refund", "args": {"amount": 500}, "schema": SCHEMA}
NOTE = {"agent": "support", "name": "note", "args": {}}
POLICY = sayso.Policy(
    ask=["refund"], idempotent=["fetch"], rules=[sayso.Rule("refund", when="args.amount > 9000", then="deny")]
)


@asynccontextmanager
async def opened(db, *agents, review=None, **settings):
    support = sayso.ExternalAgent("support", policy=POLICY, **settings)
    async with Site.open(sayso.Runtime([support, *agents], db=db, review=review)) as site:
        yield site


@pytest.fixture
async def site(sqlite_db):
    async with opened(sqlite_db) as site:
        yield site


@pytest.fixture
async def each_site(db):
    async with opened(db) as site:
        yield site


async def propose(site, body=REFUND, status=201, who="caller", **more):
    response = await site[who].post("/api/calls", json=body | more)
    assert response.status_code == status, response.text
    return response.json()


async def post(site, call, route, who="caller", **body):
    return await site[who].post(f"/api/calls/{call['id']}/{route}", json=body)


async def read(site, call, **query):
    return await site["caller"].read(f"/api/calls/{call['id']}", **query)


async def decide(site, call, who="ops", **decision):
    return await site[who].post(f"/api/pauses/{call['pause']['id']}/decision", json=decision)


async def test_a_call_is_proposed_edited_claimed_once_and_reported(each_site):
    site = each_site
    call = await propose(site, key="k", request="Refund A-7")
    assert (call["status"], call["pause"]["request"]) == ("waiting", "Refund A-7")
    assert (await propose(site, key="k", status=200))["id"] == call["id"]
    assert refusal(await post(site, call, "claim")) == (409, "not_claimable")

    held = asyncio.create_task(read(site, call, wait=60))
    assert refusal(await decide(site, call, type="edit", args={"amount": "all"})) == (422, "invalid")
    assert refusal(await decide(site, call, type="edit", args={"amount": 9001})) == (403, "denied")
    await decide(site, call, type="edit", args={"amount": 50})
    assert ((await held)["status"], (await held)["pause"]) == ("approved", None)
    assert "sayso_queue_depth 0.0" in (await site["prometheus"].get("/metrics")).text

    claims = await asyncio.gather(*(post(site, call, "claim") for _ in range(6)))
    assert sorted(each.status_code for each in claims) == [200] + [409] * 5
    [claimed] = [each.json() for each in claims if each.is_success]
    assert claimed == {"claim": claimed["claim"], "name": "refund", "args": {"amount": 50}}
    assert (await post(site, call, "claim", claim=claimed["claim"])).json() == claimed
    assert refusal(await post(site, call, "result", claim="another", result=1)) == (409, "not_claimed")
    for result in ("Refunded.", "Sent again, differently."):
        assert (await post(site, call, "result", claim=claimed["claim"], result=result)).json()[
            "result"
        ] == "Refunded."
    assert refusal(await post(site, call, "claim", claim=claimed["claim"])) == (409, "not_claimable")
    assert (await site["admin"].read(f"/api/runs/{call['run']}"))["status"] == "done"


async def test_a_claim_that_is_not_renewed_lapses_and_its_result_is_late(each_site):
    site = each_site
    call = await propose(site, NOTE, claim="c", seconds=60)
    assert (call["status"], call["claim"]) == ("running", "c")
    assert (await post(site, call, "renew", claim="c", seconds=0.05)).json()["deadline"] < call["deadline"]
    await asyncio.sleep(0.1)
    late = (await post(site, call, "result", claim="c", result="Noted.")).json()
    assert (late["status"], late["result"], late["late"]) == (
        "unknown",
        None,
        {"status": "done", "result": "Noted."},
    )
    assert refusal(await post(site, call, "renew", claim="c")) == (409, "claim_lost")

    await decide(site, late, type="retry")
    await post(site, call, "result", claim="c", result="Noted.")  # the same report again asks nobody again
    assert (await post(site, call, "claim", claim="d")).is_success
    assert (await post(site, call, "result", claim="d", result=None)).json()["status"] == "done"


async def test_a_claim_that_promises_no_report_asks_nobody_when_it_lapses(site):
    first = await propose(site, NOTE, thread="t", claim="c", seconds=0.3, report=False)
    second = await propose(site, NOTE, thread="t", claim="d", seconds=60, report=False)
    assert (await post(site, second, "result", claim="d", error="Failed.")).json()["status"] == "error"
    assert (await site["admin"].read(f"/api/runs/{first['run']}", wait=60))["status"] == "done"
    assert ((await read(site, first))["status"], await site.runtime.pauses()) == ("released", [])


async def test_an_idempotent_tool_can_be_claimed_again_a_few_times_before_a_person_is_asked(site):
    call = await propose(site, NOTE, name="fetch")
    for _ in range(limits.ATTEMPTS):
        assert (await post(site, call, "claim", seconds=0.01)).is_success
        await asyncio.sleep(0.02)
    assert refusal(await post(site, call, "claim")) == (409, "not_claimable")
    assert "retry" in (await read(site, call))["pause"]["choices"]


async def test_an_approval_that_nobody_claims_expires(sqlite_db):
    async with opened(sqlite_db, collect_within=0.1) as site:
        call = await propose(site)
        await decide(site, call, type="approve")
        await asyncio.sleep(0.15)
        assert refusal(await post(site, call, "claim")) == (409, "not_claimable")
        assert (await read(site, call))["status"] == "expired"


async def test_an_answer_is_kept_for_a_client_that_hung_up_while_it_waited(site):
    call = await propose(site, thread="t")
    with pytest.raises(httpx2.TimeoutException):
        await site["caller"].get(f"/api/calls/{call['id']}?wait=60", timeout=0.2)
    await asyncio.sleep(0.2)
    await decide(site, call, type="reject", message="No.")
    await asyncio.sleep(0.2)
    assert (await propose(site, thread="t", status=200))["message"] == "No."
    assert (await propose(site, thread="t"))["status"] == "waiting"


async def test_a_caller_learns_nothing_of_anothers_calls_and_decides_none(sqlite_db, effects):
    async with opened(sqlite_db, shop(effects)) as site:
        theirs = await propose(site, who="admin", thread="t", key="k")
        run = await site["admin"].start("cancel", {"order": "A"})
        mine = await propose(site, thread="t", key="k")
        assert (mine["id"], mine["thread"]) != (theirs["id"], theirs["thread"])
        await decide(site, theirs, type="approve")
        for call in (theirs, run["pauses"][0]["call"], {"id": "0" * 20}):
            answers = [
                await site["caller"].get(f"/api/calls/{call['id']}"),
                await post(site, call, "claim"),
                await post(site, call, "renew", claim="c"),
                await post(site, call, "result", claim="c", result=1),
            ]
            said = {(each.status_code, each.json()["error"]["message"]) for each in answers}
            assert said == {(404, f'You have no call with the id "{call["id"]}".')}
        assert refusal(await decide(site, mine, who="caller", type="approve")) == (403, "forbidden")
        assert refusal(await site["ops"].post("/api/calls", json=NOTE)) == (403, "forbidden")
        assert refusal(await site["caller"].post("/api/calls", json=NOTE | {"agent": "shop"})) == (
            404,
            "not_found",
        )
        started = await site["admin"].post("/api/runs", json={"agent": "support", "input": "Hello"})
        assert refusal(started) == (422, "external")


@pytest.mark.parametrize(
    ("route", "body", "status", "named"),
    [
        ("", NOTE | {"aproved": True}, 422, "aproved"),
        ("?wait=1", NOTE, 422, "wait"),
        ("", NOTE | {"args": []}, 422, "args"),
        ("", NOTE | {"name": ""}, 422, "name"),
        ("", NOTE | {"thread": "a\x00"}, 422, "thread"),
        ("", NOTE | {"key": "k" * 201}, 422, "key"),
        ("", NOTE | {"args": {"text": "x" * 2_000_001}}, 413, "args"),
        ("", NOTE | {"description": "x" * 100_001}, 413, "description"),
        ("", NOTE | {"context": {"customer": 1}}, 403, "context"),
        ("", NOTE | {"schema": {"type": "objetc"}}, 422, "schema"),
        ("", REFUND | {"args": {"amount": "all"}}, 422, "amount"),
        ("/ID/claim", {"seconds": 0}, 422, "seconds"),
        ("/ID/claim", {"seconds": 10**9}, 422, "seconds"),
        ("/ID/renew", {}, 422, "claim"),
        ("/ID/result", {"claim": "c"}, 422, "exactly one"),
        ("/ID/result", {"claim": "c", "result": 1, "error": "No."}, 422, "exactly one"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_request_is_named_and_changes_nothing(site, route, body, status, named):
    call = await propose(site, NOTE, claim="c")
    response = await site["caller"].post("/api/calls" + route.replace("ID", call["id"]), json=body)
    assert response.status_code == status
    assert named in response.json()["error"]["message"]
    assert ([run.id for run in await site.runtime.runs()], (await read(site, call))["status"]) == (
        [call["run"]],
        "running",
    )


async def test_a_caller_past_a_limit_is_told_when_to_come_back(site, monkeypatch):
    monkeypatch.setattr(limits, "OPEN_CALLS", 2)
    calls = [await propose(site) for _ in range(2)]
    full = await site["caller"].post("/api/calls", json=REFUND)
    assert (refusal(full), full.headers["retry-after"]) == ((429, "too_many"), "30")
    await propose(site, who="admin")
    await decide(site, calls[0], type="reject")
    await propose(site)

    monkeypatch.setattr(bounds, "PROPOSALS_PER_SECOND", 0.001)
    monkeypatch.setattr(bounds, "PROPOSAL_BURST", 2)
    answers = [await site["admin"].post("/api/calls", json=NOTE | {"claim": "c"}) for _ in range(3)]
    assert [each.status_code for each in answers] == [201, 201, 429]
    assert int(answers[2].headers["retry-after"]) > 900


async def test_a_review_function_is_offered_an_external_calls_pause(sqlite_db):
    async with opened(sqlite_db, review=lambda pause: sayso.Approve()) as site:
        assert (await read(site, await propose(site), wait=60))["status"] == "approved"


async def test_a_rejection_answers_the_repeats_of_its_call_only_within_a_named_turn(each_site):
    site = each_site
    first = await propose(site, thread="t", turn="1")
    await decide(site, first, type="reject", message="Too much")
    assert (await read(site, first))["status"] == "rejected"

    repeat = await propose(site, thread="t", turn="1")
    assert (repeat["status"], repeat["message"], repeat["pause"]) == ("rejected", "Too much", None)
    assert repeat["id"] != first["id"]
    for other in ({"args": {"amount": 5}}, {"thread": "u"}, {"cwd": "/"}, {"turn": "2"}):
        assert (await propose(site, REFUND | {"thread": "t", "turn": "1"} | other))["status"] == "waiting"

    unnamed = await propose(site, thread="v")
    await decide(site, unnamed, type="reject")
    assert (await read(site, unnamed))["status"] == "rejected"
    assert (await propose(site, thread="v"))["status"] == "waiting"


@pytest.mark.parametrize("sign", ["renew", "result"])
async def test_the_same_call_under_another_key_asks_nobody_while_its_caller_is_alive(each_site, sign):
    first = await propose(each_site, NOTE, thread="t", key="1", claim="one")
    second = asyncio.create_task(propose(each_site, NOTE, thread="t", key="2", claim="two"))
    await asyncio.sleep(0.2)
    while not second.done():
        await post(each_site, first, sign, claim="one", **({"result": 1} if sign == "result" else {}))
        await asyncio.sleep(0.05)
    assert (second.result()["status"], second.result()["claim"]) == ("running", "two")


@pytest.mark.parametrize("claim", [None, "job-1"])
async def test_the_same_call_under_another_key_waits_for_a_person_if_its_caller_is_silent(
    site, monkeypatch, claim
):
    monkeypatch.setattr("sayso.gate.caller.CLAIM_SECONDS", 0.2)
    first = await propose(site, NOTE, thread="t", key="1")
    assert (await post(site, first, "claim", claim=claim, seconds=3600)).status_code == 200
    second = await propose(site, NOTE, thread="t", key="2", claim="job-2")
    assert second["pause"]["reasons"][0]["detail"] == {"earlier": first["id"]}
