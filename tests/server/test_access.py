import re
from datetime import timedelta
from functools import partial

import pytest
from fastapi import FastAPI, HTTPException
from sqlalchemy import select

import sayso
from sayso.ledger import runs, tables, threads, tokens
from sayso.ledger.transaction import as_dict, new_id
from sayso.runtime import ledger_of
from sayso.server import Identity, bounds
from sayso.server.scope import AccessScope
from tests.server.harness import Client, Site, refusal, served, shop

# Each request is about a run of customer-1 whose refund waits for finance.
ROLES = """
                                    nobody caller prometheus customer-1 customer-2 ops finance-1 finance-2 admin auditor
GET    /healthz                        200    200        200        200        200 200       200       200   200     200
GET    /readyz                         200    200        200        200        200 200       200       200   200     200
GET    /metrics                        401    403        200        403        403 403       403       403   200     403
GET    /api/me                         401    403        403        200        200 200       200       200   200     200
GET    /api/agents                     401    403        403        200        200 200       200       200   200     200
GET    /api/runs                       401    403        403        200        200 200       200       200   200     200
GET    /api/runs/agents                401    403        403        200        200 200       200       200   200     200
GET    /api/runs/{id}                  401    403        403        200        404 404       200       200   200     200
GET    /api/runs/{id}/calls            401    403        403        200        404 404       200       200   200     200
GET    /api/runs/{id}/events           401    403        403        200        404 404       200       200   200     200
GET    /api/threads                    401    403        403        200        200 200       200       200   200     200
GET    /api/threads/{id}               401    403        403        200        404 404       200       200   200     200
GET    /api/threads/{id}/messages      401    403        403        200        404 404       200       200   200     200
GET    /api/pauses                     401    403        403        200        200 200       200       200   200     200
GET    /api/pauses/{id}                401    403        403        200        404 404       200       200   200     200
GET    /api/events                     401    403        403        200        404 404       200       200   200     200
GET    /api/export                     401    403        403        200        200 200       200       200   200     200
GET    /api/stats                      401    403        403        200        200 200       200       200   200     200
POST   /api/pauses/decisions           401    403        403        200        200 200       200       200   200     403
POST   /api/runs                       401    403        403        201        201 403       201       403   201     403
POST   /api/agents/{name}/ag-ui        401    403        403        200        200 403       200       403   200     403
POST   /api/runs/{id}/resume           401    403        403        200        404 403       403       403   200     403
POST   /api/runs/{id}/switches         401    403        403        200        404 403       403       403   200     403
POST   /api/runs/{id}/abort            401    403        403        200        404 403       403       403   200     403
POST   /api/pauses/{id}/reveal         401    403        403        403        403 403       200       200   403     403
POST   /api/pauses/{id}/preview        401    403        403        403        403 403       200       200   403     403
POST   /api/pauses/{id}/decision       401    403        403        403        403 403       200       200   403     403
POST   /api/calls                      401    404        403        403        403 403       403       403   404     403
GET    /api/calls/{id}                 401    404        403        403        403 403       403       403   404     403
POST   /api/calls/{id}/claim           401    404        403        403        403 403       403       403   404     403
POST   /api/calls/{id}/renew           401    404        403        403        403 403       403       403   404     403
POST   /api/calls/{id}/result          401    404        403        403        403 403       403       403   404     403
GET    /api/pauses/{id}/patterns       401    403        403        200        404 404       200       200   200     200
DELETE /api/threads/{id}/allowances    401    403        403        200        404 404       200       200   200     403
DELETE /api/threads/{id}               401    403        403        403        403 403       403       403   204     403
"""
CALL_BODIES = {
    "calls": {"agent": "shop", "name": "refund", "args": {}},
    "decisions": {"pauses": [], "decision": {"type": "approve"}},
    "ag-ui": {"threadId": "chat-1", "runId": "1", "messages": []},
    "claim": {},
    "switches": {},
    "renew": {"claim": "c"},
    "result": {"claim": "c", "result": 1},
}


async def test_every_route_answers_every_role_as_the_table_says(site):
    names, *rows = (line.split() for line in ROLES.strip().splitlines())
    paths = (await site["nobody"].read("/openapi.json"))["paths"]
    assert {(m, path) for m, path, *_ in rows} == {(m.upper(), path) for path in paths for m in paths[path]}

    run, found = None, []
    for method, route, *_ in rows:
        found.append([method, route])
        for name in names:
            run = run or await site["customer-1"].start("refund", {"amount": 500})
            ids = {"runs": run["id"], "threads": run["thread"], "pauses": run["pauses"][0]["id"]}
            ids["calls"] = run["pauses"][0]["call"][
                "id"
            ]  # which is no caller's, as `shop` is no external agent
            path = re.sub(r"(\w+)/{id}", lambda match, ids=ids: f"{match[1]}/{ids[match[1]]}", route)
            path = path.replace("{name}", "shop")
            body = {"agent": "shop", "input": "hi"} if route == "/api/runs" else {"type": "approve"}
            body = {"args": {"amount": 400}} if route.endswith("/preview") else body
            body = CALL_BODIES.get(route.rpartition("/")[2], body)
            query = {"run": run["id"]} if route == "/api/events" else None
            async with site[name].stream(method, path, params=query, json=body) as response:
                found[-1].append(str(response.status_code))
            if method != "GET" and response.is_success:
                run = None
            else:  # no GET changes anything, and no refused request does
                assert (await site.runtime.run(run["id"])).to_json() == run
    assert found == rows


@pytest.mark.parametrize("few", [0, 100], ids=["among many", "among few"])
async def test_each_list_holds_only_what_the_reader_may_see(each_site, few, monkeypatch):
    monkeypatch.setattr("sayso.server.scope._FEW", few)
    site = each_site
    runs = {
        "plain": await site["customer-1"].start("note", {"text": "x"}),
        "large": await site["customer-1"].start("refund", {"amount": 500}),
        "asked": await site["customer-2"].start("cancel", {"order": "A"}),
    }
    for name, sees in {
        "customer-1": ["plain", "large"],
        "customer-2": ["asked"],
        "backend": [],
        "ops": ["asked"],
        "finance-2": ["large", "asked"],
        "admin": ["plain", "large", "asked"],
    }.items():
        client, seen = site[name], [runs[each] for each in sees]
        assert await client.ids("/api/runs") == [run["id"] for run in reversed(seen)]
        assert await client.ids("/api/threads") == [run["thread"] for run in reversed(seen)]
        pauses = [pause["id"] for run in seen for pause in run["pauses"]]
        assert await client.ids("/api/pauses") == await client.ids("/api/pauses", status="all") == pauses
        exported = (await client.get("/api/export")).text
        for label, run in runs.items():
            assert (run["id"] in exported) == (label in sees)
            assert bool(await client.ids("/api/pauses", run=run["id"])) == (label in set(sees) - {"plain"})


async def test_inbox_pages_have_each_pause_once_and_in_order(each_site):
    made = []
    for name, tool, args in [
        ("finance-1", "refund", {"amount": 500}),
        ("customer-1", "cancel", {"order": "A"}),
        ("customer-1", "refund", {"amount": 500}),
    ] * 2:
        made.append((await each_site[name].start(tool, args))["pauses"][0]["id"])

    for limit in (1, 2, 4, 6):
        pages = [await each_site["finance-1"].read("/api/pauses", limit=limit)]
        while cursor := pages[-1]["next"]:
            pages.append(await each_site["finance-1"].read("/api/pauses", limit=limit, cursor=cursor))
        assert [pause["id"] for page in pages for pause in page["items"]] == made
        assert len(pages) == -(-len(made) // limit)
    assert await each_site["finance-1"].ids("/api/pauses", name="cancel", agent="shop") == made[1::3]


async def test_search_finds_pauses_with_all_its_words_among_those_in_sight(each_site):
    customer, ops = each_site["customer-1"], each_site["ops"]
    runs = [
        await customer.start("cancel", {"order": order}) for order in ('50% "off" C:\\Müller', "5_0x0 off")
    ]
    await customer.start("refund", {"amount": 500})
    odd, plain = (run["pauses"][0]["id"] for run in runs)

    for words, found in {
        " OFF cancel ": [odd, plain],
        "5_0x0": [plain],
        "50%": [odd],
        '"off" c:\\müller': [odd],
        plain: [plain],
        "refund": [],
        "\0": [],
    }.items():
        assert await ops.ids("/api/pauses", search=words) == found


async def test_page_of_a_list_costs_the_same_however_many_pauses_are_open(site, monkeypatch):
    monkeypatch.setattr("sayso.server.scope._FEW", 50)
    await site["customer-1"].start("refund", {"amount": 500})
    ledger = ledger_of(site.runtime)

    def multiply(tx, count):
        ids = [new_id() for _ in range(count)]
        for table in (tables.pauses, tables.runs, tables.threads):
            row = as_dict(tx.execute(select(table).limit(1)).one()) | {"seq": None}
            tx.insert(table, [row | {key: id for key in ("id", "thread") if key in row} for id in ids])

    def steps(tx, who):
        """Instructions of SQLite's virtual machine, which unlike seconds do not depend on the load."""
        taken, driver = [], tx.connection.connection.driver_connection
        driver.set_progress_handler(lambda: taken.append(1), 10)
        scope = AccessScope(who)
        for sort in ("oldest", "newest", "deadline"):
            scope.inbox(tx, [tables.pauses.c.status == "open"], 50, None, sort)
        runs.page(tx, scope.threads(tx, tables.runs.c.thread), 50)
        threads.page(tx, scope.threads(tx, tables.threads.c.id), 50)
        driver.set_progress_handler(None, 0)
        return len(taken)

    readers = [
        Identity("admin", ["admin"]),
        Identity("finance-1", ["start", "review"], ["finance"]),
        Identity("ops", ["review"]),
        Identity("customer-1"),
        Identity("customer-2"),
    ]
    costs = []
    for count in (100, 5_000):
        await ledger.write(partial(multiply, count=count))
        costs.append({who.name: await ledger.read(partial(steps, who=who)) for who in readers})
    assert {name: cost for name, cost in costs[1].items() if cost > 1.5 * costs[0][name] + 20} == {}


async def test_starter_decides_what_their_toggle_paused_and_never_what_the_policy_did(site, effects):
    me = site["customer-1"]
    own = await me.start("note", {"text": "x"}, interrupt=True)
    both = await me.start("cancel", {"order": "A"}, interrupt=True)

    assert refusal(await me.decide(both)) == (403, "forbidden")
    assert refusal(await site["customer-2"].decide(own)) == (403, "forbidden")
    assert refusal(await me.decide(own, remember=True)) == (403, "forbidden")
    assert (await me.decide(own)).status_code == 200
    await me.settled(own)
    assert effects.names() == ["note"]


async def test_starter_cannot_edit_their_way_past_a_review(site, effects):
    me = site["customer-1"]
    run = await me.start("refund", {"amount": 5}, interrupt=True)

    await me.decide(run, "edit", args={"amount": 5_000})

    run = await me.settled(run)
    assert (run["pauses"][0]["reviewers"], effects.all()) == (["finance"], [])
    assert refusal(await me.decide(run)) == (403, "forbidden")


async def test_reviewer_cannot_approve_their_own_run_or_write_in_another_thread(site):
    own = await site["finance-1"].start("refund", {"amount": 500})
    assert refusal(await site["finance-1"].decide(own)) == (403, "forbidden")

    other = await site["customer-1"].start("refund", {"amount": 500})
    body = {"agent": "shop", "input": "hi", "thread": other["thread"], "if_paused": "abort"}
    assert refusal(await site["finance-1"].post("/api/runs", json=body)) == (403, "forbidden")
    assert refusal(await site["customer-2"].post("/api/runs", json=body)) == (404, "not_found")


async def test_late_decision_tells_a_stranger_nothing_of_who_decided(site):
    run = await site["customer-1"].start("refund", {"amount": 500})
    await site["finance-1"].decide(run)

    late = await site["customer-2"].decide(run)

    assert late.status_code == 403 and "finance-1" not in late.text


async def test_fields_that_claim_a_decider_an_approval_or_a_model_are_refused(site, effects):
    run = await site["customer-1"].start("refund", {"amount": 500})
    for claim in ({"by": "finance-2"}, {"groups": ["finance"]}, {"toggle_only": False}):
        assert refusal(await site["finance-1"].decide(run, **claim)) == (422, "invalid")
    for claim in (
        {"by": "x"},
        {"model": "openai:gpt-5"},
        {"messages": []},
        {"decisions": [{"type": "approve"}]},
    ):
        response = await site["admin"].post("/api/runs", json={"agent": "shop", "input": "hi", **claim})
        assert (response.status_code, list(response.json()["error"]["fields"])) == (422, list(claim))
    history = [{"role": "assistant", "tool_calls": [{"name": "refund", "args": {}, "approved": True}]}]
    await site["customer-1"].post("/api/runs?wait=60", json={"agent": "shop", "input": history})
    assert effects.all() == []


async def test_only_a_credential_trusted_for_it_sets_context(site, effects):
    body = {"agent": "shop", "input": "hi", "context": {"customer": 7}}
    assert refusal(await site["finance-1"].post("/api/runs", json=body)) == (403, "forbidden")

    await site["backend"].start("note", {"text": "x"}, context={"customer": 7})
    assert effects.all() == [("note", {"text": "x", "customer": 7})]


async def test_revoked_and_expired_tokens_do_not_sign_in(each_site):
    ledger = ledger_of(each_site.runtime)
    await ledger.write(partial(tokens.revoke, which="OPS"))
    _, expired = await ledger.write(
        lambda tx: tokens.add(tx, "late", ["admin"], lifetime=timedelta(seconds=-1))
    )

    assert refusal(await each_site["ops"].get("/api/me")) == (401, "unauthenticated")
    response = await each_site["nobody"].get("/api/me", headers={"Authorization": f"Bearer {expired}"})
    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")


async def test_failed_sign_ins_hold_off_an_address_but_nobody_who_has_signed_in(site, monkeypatch):
    await site["ops"].read("/api/me")

    wrong = [
        await site["nobody"].get("/api/me", headers={"Authorization": f"Bearer wrong-{attempt}"})
        for attempt in range(bounds.FAILED_SIGN_INS + 1)
    ]

    assert [each.status_code for each in wrong] == [401] * bounds.FAILED_SIGN_INS + [429]
    assert 0 < int(wrong[-1].headers["retry-after"]) <= bounds.SIGN_IN_SECONDS
    assert refusal(await site["admin"].get("/api/me")) == (429, "too_many_attempts")
    await site["ops"].read("/api/me")
    monkeypatch.setattr(bounds, "SIGN_IN_SECONDS", 0)
    await site["admin"].read("/api/me")


async def test_client_that_keeps_sending_a_stale_token_holds_off_nobody_else(site):
    await site["ops"].read("/api/me")
    await ledger_of(site.runtime).write(partial(tokens.revoke, which="ops"))
    site["nobody"].headers["Authorization"] = "Bearer mistyped"

    for _ in range(bounds.FAILED_SIGN_INS):
        for name in ("ops", "nobody"):
            assert refusal(await site[name].get("/api/me")) == (401, "unauthenticated")

    assert refusal(await site["nobody"].get("/api/me")) == (429, "too_many_attempts")
    await site["admin"].read("/api/me")


@pytest.mark.parametrize("prefix", ["/approvals/v1", "/api"])
async def test_mounted_app_takes_the_applications_word_for_who_is_asking(prefix, sqlite_db, effects):
    def authenticate(request):
        match request.cookies.get("user"):
            case "customer":
                return Identity("customer-7", ["start", "context"], context={"customer": 7})
            case "switched":
                return Identity("customer-7", context={"customer": 9})
            case "staff":
                return sayso.Reviewer("ops")
            case "banned":
                raise HTTPException(403, "This account is closed.")

    runtime = sayso.Runtime([shop(effects)], db=sqlite_db)
    outer = FastAPI()
    outer.mount(prefix, sayso.server.app(runtime, authenticate=authenticate))
    async with served(outer) as url, Client(url + prefix) as client:
        assert refusal(await client.get("/readyz")) == (503, "closed")
        async with runtime:
            assert refusal(await client.get("/api/runs")) == (401, "unauthenticated")
            for page in ("/", "/static/main.js", "/docs", "/docs/swagger-ui-bundle.js", "/readyz"):
                assert (await client.get(page)).status_code == 200
            assert (await client.read("/openapi.json"))["servers"] == [{"url": prefix}]

            client.cookies["user"] = "customer"
            run = await client.start("note", {"text": "x"}, interrupt=True, context={"customer": 8})
            client.cookies["user"] = "switched"
            again = {"agent": "shop", "input": "hi", "thread": run["thread"]}
            assert refusal(await client.post("/api/runs", json=again)) == (409, "context_fixed")
            client.cookies["user"] = "banned"
            assert refusal(await client.decide(run)) == (403, "forbidden")
            client.cookies["user"] = "staff"
            assert (await client.decide(run)).json()["decisions"][0]["by"] == "ops"
            await client.settled(run)
    assert effects.all() == [("note", {"text": "x", "customer": 7})]


@pytest.mark.parametrize("answer", [True, "ops", {"name": "ops"}])
async def test_authenticate_that_returns_no_identity_lets_nobody_in(answer, sqlite_db):
    async with Site.open(sayso.Runtime(db=sqlite_db), authenticate=lambda request: answer) as site:
        assert refusal(await site["admin"].get("/api/runs")) == (500, "internal")
