"""Rules, facts, reviewers, deadlines and "always allow", through a real Runtime."""

import asyncio
from datetime import UTC, datetime

import pytest

import sayso
from sayso import Approve, Edit, Reject, Respond, Reviewer, Rule
from sayso.testing import ScriptedModel, call

FINANCE_1, FINANCE_2 = Reviewer("finance-1", ["finance"]), Reviewer("finance-2", ["Finance"])
LEGAL = Reviewer("legal-1", ["legal"])
REFUND = [call("refund", order="large", amount=50), "Done"]


def refunds(effects):
    return [(args["order"], args["amount"]) for name, args in effects.all() if name == "refund"]


async def past(deadline):
    while datetime.now(UTC) <= deadline:
        await asyncio.sleep(0.01)


async def test_a_rule_sees_arguments_after_they_are_converted_and_given_defaults(shop, effects):
    script = [
        call("refund", order="a"),
        call("refund", order="b", amount="100"),
        call("refund", order="c", amount="101"),
    ]
    async with shop.open(
        shop.agent(script, rules=[Rule("refund", when="args.amount > 100", reason="Large")])
    ):
        [pause] = (await shop.start()).pauses
        assert ([each.message for each in pause.reasons], refunds(effects)) == (
            ["Large"],
            [("a", 0), ("b", 100)],
        )


async def test_the_model_is_told_why_a_rule_denied_its_call(shop, effects):
    agent = shop.agent(
        REFUND, rules=[Rule("refund", when="args.amount > 10", then="deny", reason="Over the cap")]
    )
    async with shop.open(agent):
        assert (await shop.start()).status == "done"
    assert "Over the cap" in agent.model.requests[-1][-1].text
    assert effects.all() == []


async def test_an_edit_into_a_deny_rule_is_refused_and_the_pause_stays_open(shop, effects):
    rule = Rule("refund", facts=shop.order_facts, when="facts.total > 1000", then="deny")
    async with shop.open(shop.agent(REFUND, ask=["refund"], rules=[rule])):
        [pause] = (await shop.start()).pauses
        with pytest.raises(sayso.Forbidden, match="denies"):
            await shop.decide(pause, Edit(args={"order": "huge"}))
        await shop.decide(pause)
    assert refunds(effects) == [("large", 50)]


@pytest.mark.parametrize(("then", "status"), [("deny", "done"), ("ask", "paused")])
async def test_an_edit_made_where_the_policy_is_not_at_hand_still_answers_to_it(shop, effects, then, status):
    rule = Rule("refund", when="args.amount > 100", then=then, reviewers=["finance"] if then == "ask" else [])
    agent = shop.agent(REFUND, ask=["refund"], rules=[rule])
    async with shop.open(agent):
        [pause] = (await shop.start()).pauses
    async with sayso.Runtime(db=shop.db) as bare:
        await bare.decide(pause.id, Edit(args={"order": "large", "amount": 900}), by="ops")
    async with shop.open(agent) as runtime:
        assert (await runtime.wait(pause.run)).status == status
    assert effects.all() == []


async def test_an_edit_into_a_stricter_review_waits_for_that_review(any_shop, effects):
    shop, rule = any_shop, Rule("refund", when="args.amount > 100", reviewers=["finance"])
    async with shop.open(shop.agent(REFUND, ask=["refund"], rules=[rule])) as runtime:
        [first] = (await shop.start()).pauses
        [second] = (await shop.decide(first, Edit(args={"order": "large", "amount": 900}))).pauses
        assert ((await runtime.pause(first.id)).status, second.reviewers) == ("superseded", ["finance"])
        assert effects.all() == []
        await shop.decide(second, by=FINANCE_1)
    assert refunds(effects) == [("large", 900)]


async def test_an_edit_cannot_shed_the_review_that_the_call_was_under(shop, effects):
    async with shop.open(shop.agent(REFUND, rules=[Rule("refund", when="args.amount > 10", approvals=2)])):
        [pause] = (await shop.start()).pauses
        run = await shop.decide(pause, Edit(args={"order": "huge", "amount": 1}))
        assert (run.status, effects.all()) == ("paused", [])


async def test_only_named_reviewers_decide_and_never_whoever_started_the_run(shop, effects):
    async with shop.open(shop.agent(REFUND, rules=[Rule("refund", reviewers=["finance"])])):
        [pause] = (await shop.start(by="Finance-1")).pauses
        for who in ("ops", LEGAL, FINANCE_1):
            for decision in (Approve(), Reject(), Respond(result="ok"), Edit(args={"order": "small"})):
                with pytest.raises(sayso.Forbidden):
                    await shop.decide(pause, decision, by=who)
        assert (await shop.decide(pause, by=FINANCE_2)).status == "done"
    assert refunds(effects) == [("large", 50)]


async def test_a_supervisor_in_code_belongs_to_no_group(shop, effects):
    async with shop.open(shop.agent(REFUND, rules=[Rule("refund", reviewers=["finance"])])):
        assert (await shop.start(review=lambda pause: Approve())).status == "paused"
    assert effects.all() == []


async def test_two_approvals_take_two_different_people(any_shop, effects):
    shop = any_shop
    async with shop.open(shop.agent(REFUND, rules=[Rule("refund", approvals=2)])):
        [pause] = (await shop.start()).pauses
        for name in ("ops", "ops", " OPS"):
            run = await shop.decide(pause, by=name)
        assert (len(run.pauses[0].decisions), effects.all()) == (1, [])
        assert (await shop.decide(pause, by="ops-2")).status == "done"
    assert refunds(effects) == [("large", 50)]


async def test_approvals_that_arrive_together_run_the_call_once(any_shop, effects):
    shop = any_shop
    async with shop.open(shop.agent(REFUND, rules=[Rule("refund", approvals=2)])) as runtime:
        [pause] = (await shop.start()).pauses
        votes = (runtime.decide(pause.id, Approve(), by=f"ops-{number}") for number in range(4))
        answers = await asyncio.gather(*votes, return_exceptions=True)
        assert sum(isinstance(answer, sayso.Conflict) for answer in answers) == 2
        await runtime.wait(pause.run)
    assert refunds(effects) == [("large", 50)]


async def test_one_rejection_outweighs_an_approval(shop, effects):
    async with shop.open(shop.agent(REFUND, rules=[Rule("refund", approvals=2)])):
        [pause] = (await shop.start()).pauses
        await shop.decide(pause)
        assert (await shop.decide(pause, Reject(), by="ops-2")).status == "done"
    assert effects.all() == []


async def test_an_edit_discards_the_approvals_of_the_old_arguments(shop, effects):
    async with shop.open(shop.agent(REFUND, rules=[Rule("refund", reviewers=["finance"], approvals=2)])):
        [pause] = (await shop.start()).pauses
        await shop.decide(pause, by=FINANCE_1)
        [pause] = (await shop.decide(pause, Edit(args={"order": "large", "amount": 7}), by=FINANCE_2)).pauses
        assert ([vote.by for vote in pause.decisions], effects.all()) == (["finance-2"], [])
        await shop.decide(pause, by=FINANCE_1)
    assert refunds(effects) == [("large", 7)]


async def test_each_rules_review_has_to_be_met(shop, effects):
    rules = [Rule("refund", reviewers=["finance"]), Rule("refund", reviewers=["legal"])]
    async with shop.open(shop.agent(REFUND, rules=rules)):
        [pause] = (await shop.start()).pauses
        await shop.decide(pause, by=FINANCE_1)
        assert (await shop.decide(pause, by=FINANCE_2)).status == "paused"
        assert (await shop.decide(pause, by=LEGAL)).status == "done"
    assert refunds(effects) == [("large", 50)]


async def test_an_unanswered_pause_expires_and_the_run_goes_on_without_the_call(any_shop, effects):
    shop = any_shop
    async with shop.open(shop.agent(REFUND, rules=[Rule("refund", expires_after=0.3)])) as runtime:
        run = await shop.start()
        while run.status == "paused":
            await asyncio.sleep(0.05)
            run = await runtime.wait(run.id)
        assert (run.output, [each.status for each in await runtime.calls(run.id)]) == ("Done", ["expired"])
    assert effects.all() == []


async def test_an_approval_after_a_deadline_that_nobody_was_up_for_runs_nothing(shop, effects):
    agent = shop.agent(REFUND, rules=[Rule("refund", expires_after="1s")])
    async with shop.open(agent) as runtime:
        [pause] = await runtime.pauses((await shop.start()).id, status=None)
    await past(pause.expires_at)
    async with shop.open(agent) as runtime:
        with pytest.raises(sayso.Conflict, match="expired"):
            await shop.decide(pause)
        assert (await runtime.wait(pause.run)).status == "done"
    assert effects.all() == []


async def test_facts_pick_the_calls_that_pause_and_are_on_the_pause(shop, effects):
    rule = Rule("refund", facts=shop.order_facts, when="facts.total > 100")
    async with shop.open(shop.agent([call("refund", order="small"), *REFUND], rules=[rule])):
        [pause] = (await shop.start()).pauses
        assert (pause.facts, refunds(effects)) == ({"total": 500}, [("small", 0)])
        assert (await shop.decide(pause)).status == "done"


async def test_facts_that_change_before_the_approval_are_asked_about_again(any_shop, effects):
    shop = any_shop
    async with shop.open(shop.agent(REFUND, rules=[Rule("refund", facts=shop.order_facts)])):
        [first] = (await shop.start()).pauses
        shop.totals["large"] = 900
        [second] = (await shop.decide(first)).pauses
        assert "total was 500, now 900" in second.reasons[0].message
        assert (await shop.decide(first)).status == "paused"  # the old approval, sent again
        assert (second.facts, effects.all()) == ({"total": 900}, [])
        await shop.decide(second)
    assert refunds(effects) == [("large", 50)]


async def test_changed_facts_need_every_approval_again_an_editors_too(shop, effects):
    async with shop.open(shop.agent(REFUND, rules=[Rule("refund", facts=shop.order_facts, approvals=2)])):
        [pause] = (await shop.start()).pauses
        [pause] = (await shop.decide(pause, Edit(args={"order": "large", "amount": 7}))).pauses
        shop.totals["large"] = 900
        [pause] = (await shop.decide(pause, by="ops-2")).pauses
        assert (pause.decisions, effects.all()) == ([], [])


@pytest.mark.parametrize(("then", "status"), [("deny", "denied"), ("ask", "waiting")])
async def test_facts_that_change_can_bring_a_stricter_rule_in(shop, effects, then, status):
    reviewers = ["finance"] if then == "ask" else []
    rule = Rule("refund", facts=shop.order_facts, when="facts.total > 1000", then=then, reviewers=reviewers)
    async with shop.open(shop.agent(REFUND, ask=["refund"], rules=[rule])) as runtime:
        [pause] = (await shop.start()).pauses
        shop.totals["large"] = 9000
        run = await shop.decide(pause)
        assert [each.status for each in await runtime.calls(run.id)] == [status]
        assert [group for each in run.pauses for group in each.reviewers] == reviewers
    assert effects.all() == []


async def test_facts_that_can_no_longer_be_looked_up_are_asked_about_once(shop, effects):
    async with shop.open(shop.agent(REFUND, rules=[Rule("refund", facts=shop.order_facts)])):
        [pause] = (await shop.start()).pauses
        del shop.totals["large"]
        [pause] = (await shop.decide(pause)).pauses
        assert (pause.reasons[0].kind, effects.all()) == ("error", [])
        assert (await shop.decide(pause)).status == "done"
    assert refunds(effects) == [("large", 50)]


async def test_a_rule_that_errs_still_needs_its_reviewers(shop, effects):
    rule = Rule("refund", when="context.tier == 'free'", reviewers=["finance"])
    async with shop.open(shop.agent(REFUND, rules=[rule])):
        [pause] = (await shop.start()).pauses
        with pytest.raises(sayso.Forbidden):
            await shop.decide(pause)
        assert (await shop.decide(pause, by=FINANCE_1)).status == "done"


async def test_a_decision_stands_when_the_policy_changes_unless_the_call_is_now_denied(shop, effects):
    script = [
        [call("refund", order="small"), call("refund", order="large"), call("refund", order="huge")],
        "Done",
    ]
    async with shop.open(shop.agent(script, ask=["refund"])):
        small, large, huge = (await shop.start()).pauses
    async with sayso.Runtime(db=shop.db) as bare:
        for pause in (small, large):
            await bare.decide(pause.id, Approve(), by="ops")
    rules = [Rule(when="args.order == 'small'", approvals=2), Rule(when="args.order == 'large'", then="deny")]
    async with shop.open(shop.agent(script, rules=rules)) as runtime:
        run = await runtime.wait(small.run)
        assert [each.status for each in await runtime.calls(run.id)] == ["done", "denied", "waiting"]
        assert [pause.id for pause in run.pauses] == [huge.id]
    assert refunds(effects) == [("small", 0)]


async def test_always_allow_covers_that_tool_in_that_thread(any_shop):
    shop = any_shop
    script = [call("refund", order="a"), call("refund", order="b"), call("book"), "Done", *REFUND]
    async with shop.open(shop.agent(script, ask=["refund", "book"])):
        [pause] = (await shop.start()).pauses
        [pause] = (await shop.decide(pause, Approve(remember=True))).pauses
        assert pause.call.name == "book"
        await shop.decide(pause)
        assert (await shop.start(thread=pause.thread)).status == "done"
        assert (await shop.start()).status == "paused"


async def test_always_allow_does_not_cover_another_agents_tool_of_the_same_name(shop):
    workers = [shop.agent(REFUND, name=name, ask=["refund"]) for name in ("one", "two")]
    model = ScriptedModel([call("one", task="a"), call("one", task="b"), call("two", task="c"), "Done"])
    async with shop.open(sayso.Agent("boss", template="meta", model=model, workers=workers)):
        [pause] = (await shop.start()).pauses
        [pause] = (await shop.decide(pause, Approve(remember=True))).pauses
        assert (pause.call.path, len(shop.effects.all())) == (["boss", "two"], 2)


async def test_always_allow_lifts_no_deny_breakpoint_or_named_review(shop, effects):
    rules = [
        Rule("refund", when="args.order == 'huge'", then="deny"),
        Rule("refund", when="args.order == 'large'", reviewers=["finance"]),
    ]
    small = call("refund", order="small")
    script = [small, small, [small, call("refund", order="large"), call("refund", order="huge")]]
    async with shop.open(shop.agent(script, ask=["refund"], rules=rules, repeats=3)):
        [pause] = (await shop.start()).pauses
        looping, reviewed = (await shop.decide(pause, Approve(remember=True))).pauses
        assert ([each.kind for each in looping.reasons], reviewed.reviewers) == (["progress"], ["finance"])
    assert refunds(effects) == [("small", 0)] * 2
