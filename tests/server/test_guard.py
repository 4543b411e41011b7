import json

import pytest

import sayso
from sayso import limits
from sayso.server import bounds
from tests.server.harness import Site, refusal

JSON = {"Content-Type": "application/json"}


async def test_host_has_to_be_one_of_the_servers_own(sqlite_db):
    async with Site.open(sayso.Runtime(db=sqlite_db), hosts=["Sayso.example"]) as site:
        for host, status in {
            "localhost:1": 200,
            "[::1]:1": 200,
            "SAYSO.example:443": 200,
            "other.example": 400,
            "sayso.example.other.example": 400,
            "127.0.0.1.other.example": 400,
        }.items():
            for path in ("/", "/api/me"):
                assert (await site["admin"].get(path, headers={"Host": host})).status_code == status, host
        assert (await site["nobody"].get("/healthz", headers={"Host": "pod-7"})).status_code == 200


async def test_server_on_loopback_checks_the_host_unasked(site):
    assert refusal(await site["admin"].get("/api/me", headers={"Host": "other.example"})) == (
        400,
        "unknown_host",
    )


async def test_page_of_another_origin_decides_nothing(site, effects):
    run = await site["admin"].start("cancel", {"order": "A"})
    for origin in ("https://other.example", "null", "http://127.0.0.1:1"):
        site["ops"].headers["Origin"] = origin
        assert refusal(await site["ops"].decide(run)) == (403, "unknown_origin")
    assert effects.all() == []

    site["ops"].headers["Origin"] = site.url
    assert (await site["ops"].decide(run)).status_code == 200


async def test_origin_that_was_named_is_let_in(sqlite_db):
    async with Site.open(sayso.Runtime(db=sqlite_db), origins=["https://App.example/"]) as site:
        assert (
            await site["ops"].get("/api/me", headers={"Origin": "https://app.example"})
        ).status_code == 200


async def test_every_answer_carries_the_content_security_policy(site):
    for path in ("/", "/docs", "/static/main.js", "/api/me", "/nowhere"):
        headers = (await site["nobody"].get(path)).headers
        policy = headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy and "http" not in policy and "set-cookie" not in headers
    assert (await site["ops"].get("/api/me")).headers["cache-control"] == "no-store"


def _run(input):
    return f'{{"agent": "shop", "input": {input}}}'


async def test_bad_body_is_refused_with_its_cause_and_starts_nothing(site):
    for body, status, cause in [
        ("", 400, "not JSON"),
        ("{'agent': 'shop'}", 400, "line 1 column 2"),
        (b'{"agent": "caf\xe9"}', 400, "utf-8"),
        ('{"agent": "shop", "input": "a", "input": "b"}', 400, '"input" twice'),
        ("[]", 422, "body"),
        ('{"agent": "shpo", "input": "hi"}', 404, 'Did you mean "shop"'),
        ('{"agent": "shop", "input": "hi", "interrupt": ["refnud"]}', 422, 'Did you mean "refund"'),
        ('{"agent": "shop", "input": "hi", "interrupt": "no"}', 422, "interrupt"),
        ('{"agent": "shop", "input": "hi", "thread": "\\ud800"}', 404, "No thread"),
        ('{"agent": "shop", "input": "hi", "context": {"a": NaN}}', 422, "finite"),
        (_run('"\\ud800"'), 422, "surrogate"),
        (_run("[" * 100_000 + "]" * 100_000), 413, "nested"),
        (_run("9" * 100_000), 413, "digits"),
        (_run(json.dumps("x" * (limits.INPUT_SIZE + 1))), 413, "limit"),
    ]:
        response = await site["admin"].post("/api/runs", content=body, headers=JSON)
        assert (response.status_code, cause in response.json()["error"]["message"]) == (status, True), (
            response.text
        )
    assert refusal(await site["admin"].post("/api/runs", data={"agent": "shop"})) == (415, "not_json")
    assert await site["admin"].ids("/api/runs") == []


async def test_body_as_an_editor_saves_it_is_taken(site):
    body = '\ufeff{\r\n  "agent": "shop",\r\n  "input": "café"\r\n}\r\n'.encode()
    headers = {
        "Content-Type": "Application/JSON; charset=UTF-8",
        "Authorization": f"bearer  {site.tokens['admin']}",
    }
    assert (await site["nobody"].post("/api/runs", content=body, headers=headers)).json()["input"] == "café"


@pytest.mark.parametrize("chunked", [False, True])
async def test_body_over_the_limit_is_refused_whether_or_not_it_states_its_size(chunked, site, monkeypatch):
    monkeypatch.setattr(bounds, "BODY_SIZE", 1_000)
    body = _run(json.dumps("x" * 1_000)).encode()

    async def chunks():
        yield body[:600]
        yield body[600:]

    response = await site["admin"].post("/api/runs", content=chunks() if chunked else body, headers=JSON)
    assert refusal(response) == (413, "too_large")


async def test_bad_body_is_told_in_the_words_of_the_api(site):
    new, decision = {"agent": "shop", "input": "hi"}, "/api/pauses/a/decision"
    for path, body, fields in [
        ("/api/runs", new | {"interrupt": "note"}, {"interrupt": "must be true, false or a list of names"}),
        ("/api/runs", new | {"interrupt": [1]}, {"interrupt": "must be true, false or a list of names"}),
        (
            "/api/runs",
            {"agent": "shop", "text": "hi"},
            {"input": "is required", "text": "is not a field of this request"},
        ),
        (decision, {}, {"type": "must be one of approve, edit, reject, respond, retry, abort"}),
        (decision, [], {"body": "must be a JSON object"}),
    ]:
        assert (await site["admin"].post(path, json=body)).json()["error"]["fields"] == fields


async def test_browser_is_told_that_pages_of_the_named_origins_may_call(sqlite_db):
    async with Site.open(sayso.Runtime(db=sqlite_db), origins=["https://App.example.com/"]) as site:
        asks = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
        for origin, allowed in {"https://app.example.com": True, "https://other.example.com": False}.items():
            preflight = await site["nobody"].options("/api/runs", headers={"Origin": origin, **asks})
            for response in (preflight, await site["ops"].get("/api/me", headers={"Origin": origin})):
                assert response.is_success == allowed
                assert response.headers.get("access-control-allow-origin") == (origin if allowed else None)


@pytest.mark.parametrize("site", ["*", "app.example.com", "https://example.com/app"])
def test_what_is_not_an_origin_is_refused_at_load(site):
    with pytest.raises(sayso.ConfigError, match="is not an origin"):
        sayso.server.app(sayso.Runtime(), origins=[site])


async def test_bad_query_names_its_field(site):
    for path, field in {
        f"/api/runs?limit={bounds.PAGE_SIZE + 1}": "limit",
        "/api/pauses?cursor=x": "cursor",
        "/api/pauses?status=waiting": "status",
        "/api/threads?agent=%00": "agent",
        f"/api/runs/a?wait={bounds.WAIT_SECONDS + 1}": "wait",
        f"/api/events?after={2**63}": "after",
    }.items():
        response = await site["ops"].get(path)
        assert (response.status_code, list(response.json()["error"]["fields"])) == (422, [field])
    assert refusal(await site["ops"].get("/api/nowhere")) == (404, "not_found")
    assert refusal(await site["ops"].get("/api/pauses/a/decision")) == (405, "method_not_allowed")


async def test_server_without_its_ledger_is_alive_but_not_ready(postgres, postgres_db):
    name = postgres_db.partition("?")[0].rpartition("/")[2]
    async with Site.open(sayso.Runtime(db=postgres_db)) as site:
        postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        postgres.execute(
            f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'"
        )

        assert (await site["nobody"].get("/healthz")).status_code == 200
        for response in (await site["nobody"].get("/readyz"), await site["admin"].get("/api/runs")):
            assert refusal(response) == (503, "ledger") and name not in response.text

        postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        assert (await site["nobody"].get("/readyz")).status_code == 200
