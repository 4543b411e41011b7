"""Deciding several pauses together, the order of the inbox, and escalation."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

import sayso
from sayso.ledger import Tx, tables
from sayso.runtime import ledger_of, upkeep
from tests.cli.project import calls, project
from tests.server.harness import Site, refusal, shop

__all__ = ["project"]

BOSS = sayso.Reviewer("boss", ["Managers"])
ESCALATE = {"after": "1h", "tell": ["oncall"], "reviewers": ["managers"]}


def serving(db, effects, *rules):
    return Site.open(sayso.Runtime([shop(effects, *rules)], db=db))


async def pause_of(client, tool, **args):
    return (await client.start(tool, args))["pauses"][0]["id"]


@pytest.fixture
def later(monkeypatch):
    """Sets the ledger's clock this many hours ahead."""
    return lambda hours: monkeypatch.setattr(
        Tx, "now", property(lambda _: datetime.now(UTC) + timedelta(hours=hours))
    )


async def test_each_of_several_pauses_is_decided_alone_and_a_refused_one_is_left(sqlite_db, effects):
    async with serving(sqlite_db, effects) as site:
        customer, runtime = site["customer-1"], site.runtime
        first, closed, edited, last = [await pause_of(customer, "cancel", order=each) for each in "ABCD"]
        hidden = await pause_of(customer, "refund", amount=500)
        unknown = await pause_of(customer, "charge", card="1")
        await runtime.decide(closed, sayso.Reject(), by="someone")
        await runtime.decide(edited, sayso.Edit(args={"order": "Z"}), by="someone")

        ids = [first, closed, edited, unknown, hidden, "nonsense", last, first]
        body = {"pauses": ids, "decision": {"type": "approve", "note": "Batch"}}
        items = (await site["ops"].post("/api/pauses/decisions", json=body)).json()["items"]

        assert [each["id"] for each in items] == ids
        assert [each["error"] and each["error"]["code"] for each in items] == [
            None, "conflict", "conflict", "not_a_choice", "forbidden", "not_found", None, None
        ]  # fmt: skip
        assert [(vote["by"], vote["note"]) for vote in items[-1]["pause"]["decisions"]] == [("ops", "Batch")]
        (rejected,) = await runtime.decide_many([unknown], sayso.Reject())
        assert rejected.error.code == "not_a_choice"
        assert {each.id for each in await runtime.pauses()} == {unknown, hidden}
        for run in await runtime.runs():
            await runtime.wait(run.id)
        assert sorted(args["order"] for _, args in effects.all()) == ["A", "D", "Z"]

        for change, expected in [
            ({"decision": {"type": "retry"}}, (422, "invalid")),
            ({"decision": {"type": "approve", "remember": True}}, (422, "invalid")),
            ({"pauses": [hidden] * 201}, (413, "too_large")),
        ]:
            assert refusal(await site["admin"].post("/api/pauses/decisions", json=body | change)) == expected


def test_the_command_line_decides_several_and_says_what_became_of_each(project):
    ids = [project.pause(calls(("refund", {"order": each, "amount": 1})))["id"] for each in "ABC"]
    project("reject", ids[1], "--by", "someone")
    assert project("approve", ids[0], "ffffffff").status == 1
    newest = project("inbox", "--sort", "newest", "--json").json["items"]
    assert [each["id"] for each in newest] == [ids[2], ids[0]]

    result = project("approve", *(id[:8] for id in ids))

    assert result.status == 1
    assert result.out.count("is done.") == 2
    assert 'refund(order="B", amount=1.0)\n  Left alone: someone already rejected' in result.out


async def test_the_inbox_pages_by_age_and_by_deadline(db, effects):
    rules = [
        sayso.Rule("refund", when=f"args.amount % 10 == {hours}", expires_after=f"{hours}h")
        for hours in (1, 2)
    ]
    async with serving(db, effects, *rules) as site:
        amounts = [500, 2, 501, 600, 1, 502, 700]
        for amount in amounts:
            await site["customer-1"].start("refund", {"amount": amount})

        async def listed(who, sort, **cursor):
            page = await site[who].read("/api/pauses", sort=sort, limit=2, **cursor)
            rest = await listed(who, sort, cursor=page["next"]) if page["next"] else []
            return [each["shown"]["args"]["amount"] for each in page["items"]] + rest

        for who in ("admin", "finance-2", "customer-1"):
            assert await listed(who, "oldest") == amounts
            assert await listed(who, "newest") == amounts[::-1]
            assert await listed(who, "deadline") == [501, 1, 2, 502, 500, 600, 700]
        assert await listed("ops", "deadline") == [1, 2]
        assert refusal(await site["ops"].get("/api/pauses?sort=deadline&cursor=x")) == (422, "invalid")
        assert len(await site.runtime.pauses(sort="deadline")) == 7


async def test_an_escalation_survives_a_restart_and_fires_once_among_runtimes(db, effects, later):
    rule = sayso.Rule("cancel", reviewers=["legal"], escalate=ESCALATE | {"tell": ["finance"]})
    async with serving(db, effects, rule) as site:
        id = await pause_of(site["customer-1"], "cancel", order="A")
        pause = await site.runtime.pause(id)
        assert pause.escalates_at == pause.created_at + timedelta(hours=1)
        assert await site["finance-2"].ids("/api/pauses") == []
        with pytest.raises(sayso.Forbidden):
            await site.runtime.decide(id, sayso.Approve(), by=BOSS)

    async with sayso.Runtime(db=db) as one, sayso.Runtime(db=db) as two:
        later(2)
        await asyncio.gather(*(upkeep.expire_overdue(ledger_of(each)) for each in (one, two, one, two)))
        about_it = tables.events.select().where(tables.events.c.subject == id)
        assert len(await ledger_of(one).read(lambda tx: tx.execute(about_it).all())) == 2

    async with serving(db, effects, rule) as site:
        pause = await site.runtime.pause(id)
        assert (pause.reviewers, pause.escalates_at, len(pause.escalated)) == (["legal", "managers"], None, 1)
        assert await site["finance-2"].ids("/api/pauses") == [id]
        assert await site["ops"].ids("/api/pauses") == []
        told = await site["finance-2"].post(f"/api/pauses/{id}/decision", json={"type": "approve"})
        assert refusal(told) == (403, "forbidden")
        await site.runtime.decide(id, sayso.Edit(args={"order": "B"}), by=BOSS)
        assert (await site.runtime.wait(pause.run)).status == "done"
    assert [args["order"] for _, args in effects.all()] == ["B"]


async def test_an_escalation_widens_only_the_review_of_its_own_rule(sqlite_db, effects, later):
    rule = sayso.Rule("refund", reviewers=["finance"], escalate=ESCALATE)
    async with serving(sqlite_db, effects, rule) as site:
        small, large, early = [await pause_of(site["customer-1"], "refund", amount=n) for n in (5, 500, 6)]
        await site.runtime.decide(early, sayso.Reject(), by=sayso.Reviewer("f", ["finance"]))
        later(2)
        await upkeep.expire_overdue(ledger_of(site.runtime))
        results = await site.runtime.decide_many([small, large], sayso.Approve(), by=BOSS)
        assert [each.pause.status for each in results] == ["decided", "open"]
        assert (await site.runtime.pause(early)).escalated == []


async def test_an_escalation_keeps_the_quorum_and_bars_whoever_started_the_run(sqlite_db, effects, later):
    rule = sayso.Rule("cancel", reviewers=["legal"], approvals=2, escalate=ESCALATE)
    async with serving(sqlite_db, effects, rule) as site:
        id = await pause_of(site["customer-1"], "cancel", order="A")
        later(2)
        await upkeep.expire_overdue(ledger_of(site.runtime))
        seen = []
        for who in (sayso.Reviewer("Customer-1", ["managers"]), BOSS, BOSS, sayso.Reviewer("l", ["legal"])):
            (result,) = await site.runtime.decide_many([id], sayso.Approve(), by=who)
            seen.append(result.error.code if result.error else result.pause.status)
        assert seen == ["forbidden", "open", "open", "decided"]


async def test_a_vote_that_an_escalation_makes_enough_can_be_confirmed(sqlite_db, effects, later):
    rules = (
        sayso.Rule("cancel", reviewers="legal", escalate=ESCALATE),
        sayso.Rule("cancel", reviewers="managers"),
    )
    async with serving(sqlite_db, effects, *rules) as site:
        id = await pause_of(site["customer-1"], "cancel", order="A")
        await site.runtime.decide(id, sayso.Approve(), by=BOSS)
        later(2)
        await upkeep.expire_overdue(ledger_of(site.runtime))
        assert (await site.runtime.pause(id)).status == "open"
        pause = await site.runtime.decide(id, sayso.Approve(), by=BOSS)
        assert (pause.status, len(pause.decisions)) == ("decided", 1)
        await site.runtime.wait(pause.run)
    assert len(effects.all()) == 1


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"escalate": {"after": "1h"}}, "names nobody"),
        ({"escalate": {"tell": "a"}}, "escalate.after: is required"),
        ({"escalate": {"after": "1h", "tel": "a"}}, 'Did you mean "tell"'),
        ({"escalate": ESCALATE}, "anyone may decide already"),
        ({"escalate": ESCALATE, "reviewers": "a", "expires_after": "1h"}, "comes too late"),
        ({"escalate": {"after": "1h", "tell": "a"}, "then": "deny"}, "no effect"),
    ],
)
def test_an_escalation_that_could_do_nothing_is_refused(fields, problem):
    with pytest.raises(sayso.ConfigError, match=problem):
        sayso.Policy(rules=[fields])


def test_an_escalation_in_the_settings_shows_in_check_and_on_the_card(project):
    project.add(
        '[[agents.support.policy.rules]]\ntool = "refund"\nescalate = { after = "90m", tell = "oncall" }\n'
    )
    assert "goes to oncall after 1h30m" in project("check").out
    assert "goes to oncall after 1h30m" in project("inbox", project.pause()["id"]).out
    project.add('[[agents.support.policy.rules]]\nescalate = { after = "1h", tel = "oncall" }\n')
    assert 'Did you mean "tell"' in project("check").err
