import asyncio
import base64
import json
from contextlib import AsyncExitStack
from datetime import timedelta
from unittest.mock import ANY

import pytest
from standardwebhooks import Webhook

import sayso
from sayso.ledger import Ledger, tables
from sayso.runtime import ledger_of
from sayso.runtime.upkeep import expire_overdue
from tests.server.harness import Client, Site, eventually, shop
from tests.server.receiver import receiving

SECRET = "whsec_" + base64.b64encode(b"a secret for these tests alone").decode()


def webhook(receiver, events=(), **settings):
    hook = {"url": f"{receiver.url}/private-path", "secret": SECRET}
    return sayso.Notify(webhook=hook | ({"events": events} if events else {}), **settings)


def apprise(receiver):
    return sayso.Notify([f"json://{receiver.address}/private-path"])


async def paused(runtime, tool="cancel", **args):
    run = await runtime.start("shop", json.dumps([tool, args or {"order": "A"}]))
    return (await runtime.wait(run.id)).pauses[0]


async def outbox(db):
    async with Ledger.open(db) as ledger:
        return await ledger.read(lambda tx: tx.execute(tables.notices.select()).all())


async def test_webhook_is_signed_and_has_the_tool_the_reason_and_a_link(db, effects, receiver):
    notify = webhook(receiver, console="https://sayso.example/approvals/")
    async with sayso.Runtime([shop(effects)], db=db, notify=notify) as runtime:
        pause = await paused(runtime, "refund", amount=500)

    [post] = receiver.posts
    notice = Webhook(SECRET).verify(post.body, post.headers)
    assert notice["type"] == "pause.opened"
    assert notice["data"] == {
        "pause": pause.id,
        "run": pause.run,
        "thread": pause.thread,
        "path": ["shop"],
        "kind": "tool",
        "name": "refund",
        "reasons": [{"kind": "action", "message": "Refund over $100"}],
        "reviewers": ["finance"],
        "approvals": 1,
        "expires_at": None,
        "link": f"https://sayso.example/approvals/#/inbox/{pause.id}",
    }
    assert await outbox(db) == []


async def test_apprise_message_has_the_tool_the_reason_and_a_link(sqlite_db, effects, receiver):
    async with sayso.Runtime([shop(effects)], db=sqlite_db, notify=apprise(receiver)) as runtime:
        pause = await paused(runtime, "refund", amount=500)
        await eventually(lambda: receiver.posts)

    sent = json.loads(receiver.posts[0].body)
    assert sent["title"] == "refund waits for a decision (shop)"
    assert sent["message"].splitlines() == [
        "Refund over $100",
        "Reviewers: finance.",
        f"http://127.0.0.1:8000/#/inbox/{pause.id}",
    ]


async def test_reason_that_quotes_a_value_is_told_in_general_terms(sqlite_db, effects, receiver):
    def quote(call, state):
        return f"Look at {call.args}" if call.name == "note" else None

    totals = iter(["private-1"] + ["private-2"] * 9)
    changing = sayso.Rule(tool="cancel", then="ask", facts=lambda order: {"total": next(totals)})
    agent = shop(effects, changing, breakpoints=[quote])
    async with sayso.Runtime([agent], db=sqlite_db, notify=webhook(receiver)) as runtime:
        first = await paused(runtime, order="private")
        await eventually(lambda: receiver.posts)
        await runtime.decide(first.id, sayso.Approve(), by="ops")
        pauses = [
            (await runtime.wait(first.run)).pauses[0],
            await paused(runtime, "note", text="private"),
            await paused(runtime, "charge", card="private"),
        ]
        await eventually(lambda: len(receiver.posts) == 4)

    assert all("private" in pause.reasons[0].message for pause in pauses)
    assert not any(b"private" in post.body for post in receiver.posts)


@pytest.mark.parametrize("target", [webhook, apprise])
async def test_notice_is_retried_after_a_restart_and_its_url_stays_secret(
    target, db, effects, receiver, caplog, monkeypatch
):
    monkeypatch.setattr("sayso.notify.notify.POLL_SECONDS", 0.05)
    monkeypatch.setattr("sayso.notify.notify.FIRST_DELAY", timedelta(seconds=0.2))
    receiver.status = 503
    async with sayso.Runtime([shop(effects)], db=db, notify=target(receiver)) as runtime:
        await paused(runtime)
        await eventually(lambda: "It will be retried" in caplog.text)
    [waiting] = await outbox(db)

    receiver.status = 200
    async with sayso.Runtime(db=db, notify=target(receiver)):
        await eventually(lambda: receiver.posts[-1].status == 200)

    assert [post.status for post in receiver.posts].count(200) == 1
    assert len({post.headers.get("webhook-id") for post in receiver.posts}) == 1
    assert "private-path" not in f"{waiting} {caplog.text}"
    assert await outbox(db) == []


async def test_many_runtimes_send_each_notice_once(db, effects, receiver):
    async with AsyncExitStack() as stack:
        runtimes = [
            await stack.enter_async_context(sayso.Runtime([shop(effects)], db=db, notify=webhook(receiver)))
            for _ in range(3)
        ]
        pauses = await asyncio.gather(*map(paused, runtimes * 4))
        await eventually(lambda: len(receiver.posts) >= len(pauses))

    told = [json.loads(post.body)["data"]["pause"] for post in receiver.posts]
    assert sorted(told) == sorted(pause.id for pause in pauses)


async def test_service_that_hangs_holds_up_neither_the_run_nor_another_service(sqlite_db, effects, receiver):
    receiver.answering.clear()
    with receiving() as other:
        notify = webhook(receiver, urls=[f"json://{other.address}"])
        async with sayso.Runtime([shop(effects)], db=sqlite_db, notify=notify) as runtime:
            pause = await paused(runtime)
            await eventually(lambda: receiver.posts and other.posts)
            await runtime.decide(pause.id, sayso.Approve(), by="ops")
            assert (await runtime.wait(pause.run)).status == "done"
            receiver.answering.set()


async def test_notice_that_a_dead_process_took_is_sent_by_another(sqlite_db, effects, receiver, monkeypatch):
    monkeypatch.setattr("sayso.notify.notify.PARTING_SECONDS", 0)
    monkeypatch.setattr("sayso.notify.notify.POLL_SECONDS", 0.05)
    monkeypatch.setattr("sayso.notify.notify.LEASE", timedelta(seconds=0.2))
    receiver.answering.clear()
    async with sayso.Runtime([shop(effects)], db=sqlite_db, notify=webhook(receiver)) as runtime:
        await paused(runtime)
        await eventually(lambda: receiver.posts)

    receiver.answering.set()
    async with sayso.Runtime(db=sqlite_db, notify=webhook(receiver)):
        await eventually(lambda: len(receiver.posts) == 2)


async def test_first_of_two_approvals_is_not_announced_as_a_new_pause(sqlite_db, effects, receiver):
    agent = shop(effects, sayso.Rule(tool="cancel", then="ask", approvals=2))
    async with sayso.Runtime([agent], db=sqlite_db, notify=webhook(receiver)) as runtime:
        pause = await paused(runtime)
        await eventually(lambda: receiver.posts)
        assert (await runtime.decide(pause.id, sayso.Approve(), by="ops")).status == "open"
    assert len(receiver.posts) == 1


async def test_retries_end_when_the_pause_is_decided(sqlite_db, effects, receiver):
    receiver.status = 500
    async with sayso.Runtime([shop(effects)], db=sqlite_db, notify=webhook(receiver)) as runtime:
        await runtime.abort((await paused(runtime)).run)
    tried = len(receiver.posts)
    async with Ledger.open(sqlite_db) as ledger:
        await ledger.write(lambda tx: tx.execute(tables.notices.update().values(due_at=tx.now)).rowcount)

    async with sayso.Runtime(db=sqlite_db, notify=webhook(receiver)):
        pass

    assert (len(receiver.posts), await outbox(sqlite_db)) == (tried, [])


async def test_retries_end_after_the_last_attempt(sqlite_db, effects, receiver, monkeypatch, caplog):
    monkeypatch.setattr("sayso.notify.notify.ATTEMPTS", 3)
    monkeypatch.setattr("sayso.notify.notify.FIRST_DELAY", timedelta())
    receiver.status = 500
    async with sayso.Runtime([shop(effects)], db=sqlite_db, notify=webhook(receiver)) as runtime:
        await paused(runtime)
        await eventually(lambda: "it answered 500. That was the last try." in caplog.text)
    assert (len(receiver.posts), await outbox(sqlite_db)) == (3, [])


def escalating(effects, after):
    escalate = {"after": after, "tell": ["oncall"], "reviewers": ["managers"]}
    rule = sayso.Rule(tool="cancel", then="ask", reviewers=["support"], approvals=2, escalate=escalate)
    return shop(effects, rule)


def titles(receiver):
    """What each group's URL was sent."""
    sent = [(post.headers["X-Group"], json.loads(post.body)["title"]) for post in receiver.posts]
    return sorted((group, title.removesuffix(" for a decision (shop)")) for group, title in sent)


def by_group(receiver):
    def url(group):
        return f"json://{receiver.address}?+X-Group={group}"

    groups = {group: [url(group)] for group in ("Support", "oncall", "managers", "finance")}
    groups["oncall"].append(url("managers"))
    return sayso.Notify([url("all")], groups=groups)


async def test_escalation_is_announced_once_to_its_groups_though_it_fired_with_no_notify(
    db, effects, receiver
):
    agent = escalating(effects, "1h")
    async with sayso.Runtime([agent], db=db, notify=by_group(receiver)) as runtime:
        pause = await paused(runtime)
    opened = [("Support", "cancel waits"), ("all", "cancel waits")]
    assert titles(receiver) == opened

    async with sayso.Runtime(db=db) as runtime:
        earlier = pause.created_at - timedelta(hours=1)
        aged = tables.pauses.update().values(created_at=earlier, escalates_at=pause.created_at)
        await ledger_of(runtime).write(lambda tx: tx.execute(aged).rowcount)
        await expire_overdue(ledger_of(runtime))
    async with (
        sayso.Runtime(db=db, notify=by_group(receiver)) as runtime,
        sayso.Runtime(db=db, notify=by_group(receiver)),
    ):
        await eventually(lambda: len(receiver.posts) >= 5)
        await runtime.decide(pause.id, sayso.Approve(), by=sayso.Reviewer("boss", ["managers"]))

    escalated = [(group, "cancel still waits") for group in ("all", "managers", "oncall")]
    assert (titles(receiver), await outbox(db)) == (sorted(opened + escalated), [])


async def test_webhook_that_names_no_events_is_told_only_of_the_opening(sqlite_db, effects, receiver):
    async with sayso.Runtime([escalating(effects, 0.01)], db=sqlite_db, notify=webhook(receiver)) as runtime:
        pause = await paused(runtime)
        while not (await runtime.pause(pause.id)).escalated:
            await expire_overdue(ledger_of(runtime))
        await eventually(lambda: receiver.posts)
    assert [json.loads(post.body)["type"] for post in receiver.posts] == ["pause.opened"]


async def test_pause_that_supersedes_an_escalated_one_does_not_escalate_again(sqlite_db, effects, receiver):
    notify = webhook(receiver, ["pause.opened", "pause.escalated"])
    async with sayso.Runtime([escalating(effects, 0.1)], db=sqlite_db, notify=notify) as runtime:
        pause = await paused(runtime)
        await eventually(lambda: len(receiver.posts) == 2)
        await runtime.decide(pause.id, sayso.Edit(args={"order": "B"}), by=sayso.Reviewer("a", ["support"]))

    sent = [Webhook(SECRET).verify(post.body, post.headers) for post in receiver.posts]
    assert [each["type"] for each in sent] == ["pause.opened", "pause.escalated", "pause.opened"]
    assert sent[1]["data"]["escalation"] == {"after": 0.1, "tell": ["oncall"], "reviewers": ["managers"]}
    assert len({post.headers["webhook-id"] for post in receiver.posts}) == 3


async def test_webhook_that_opts_in_is_told_of_a_pause_that_closed_elsewhere(db, effects, receiver):
    events = ["pause.opened", "pause.closed"]
    async with sayso.Runtime([shop(effects)], db=db, notify=webhook(receiver, events)) as runtime:
        rejected, forgotten = await paused(runtime), await paused(runtime)
    async with sayso.Runtime(db=db) as runtime:
        by = sayso.Reviewer("ops", via="helpdesk")
        await runtime.decide(rejected.id, sayso.Reject(message="private", note="private"), by=by)
        await runtime.forget(forgotten.thread)
    for _ in range(2):
        async with sayso.Runtime(db=db, notify=webhook(receiver, events)):
            await eventually(lambda: len(receiver.posts) >= 4)

    sent = [Webhook(SECRET).verify(post.body, post.headers) for post in receiver.posts[2:]]
    assert [(each["type"], each["data"]["pause"], each["data"]["status"]) for each in sent] == [
        ("pause.closed", rejected.id, "decided"),
        ("pause.closed", forgotten.id, "cancelled"),
    ]
    assert sent[0]["data"]["decisions"] == [{"type": "reject", "by": "ops", "via": "helpdesk", "at": ANY}]
    assert ("private" in str(sent), await outbox(db)) == (False, [])


async def test_pause_that_closes_while_its_opening_is_being_sent_is_told_in_order(
    sqlite_db, effects, receiver
):
    receiver.answering.clear()
    notify = webhook(receiver, ["pause.opened", "pause.closed"])
    async with sayso.Runtime([shop(effects)], db=sqlite_db, notify=notify) as runtime:
        pause = await paused(runtime)
        await eventually(lambda: receiver.posts)
        await runtime.abort(pause.run)
        receiver.answering.set()
    assert [json.loads(post.body)["type"] for post in receiver.posts] == ["pause.opened", "pause.closed"]


async def test_link_scanner_that_fetches_the_link_decides_nothing(sqlite_db, effects, receiver):
    async with Site.open(sayso.Runtime(db=sqlite_db)) as site:
        notify = webhook(receiver, console=site.url)
        async with sayso.Runtime([shop(effects)], db=sqlite_db, notify=notify) as runtime:
            pause = await paused(runtime)
        link = json.loads(receiver.posts[0].body)["data"]["link"]

        async with Client(site.url) as scanner:
            page = await scanner.get(link)

        assert page.status_code == 200 and "cancel" not in page.text
        assert (await site.runtime.pause(pause.id), effects.all()) == (pause, [])


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({}, "urls"),
        ({"urls": ["nothing://private"]}, "urls.0"),
        ({"groups": ["private"]}, "groups"),
        ({"groups": {"ops": "nothing://private"}}, "groups.ops.0"),
        ({"webhook": {"url": "http://127.0.0.1", "secret": SECRET, "events": ["closed"]}}, "webhook.events"),
        ({"webhook": "http://127.0.0.1/private"}, "webhook"),
        ({"webhook": {"url": "private", "secret": SECRET}}, "webhook.url"),
        ({"webhook": {"url": "http://127.0.0.1", "secret": "private, not base64"}}, "webhook.secret"),
        ({"webhook": {"url": "http://127.0.0.1", "secret": SECRET}, "console": "sayso.example"}, "console"),
    ],
)
def test_bad_setting_is_named_without_quoting_its_secret(settings, field):
    with pytest.raises(sayso.ConfigError) as refused:
        sayso.Notify(**settings)
    assert list(refused.value.fields) == [field] and "private" not in refused.value.message
