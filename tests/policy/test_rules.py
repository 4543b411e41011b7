"""Conditions, facts and custom breakpoints, through `Policy.check`."""

import asyncio
import sys
import threading
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import partial

import pytest

import sayso
from sayso import Policy, Rule, ThreadState, Usage
from sayso.policy import Candidate, assess, functions


def outcome(when, args, **given):
    verdict = Policy(rules=[Rule("pay", when=when)]).check("pay", args, **given)
    return verdict.reasons[0].kind if verdict.reasons else "allow"


@pytest.mark.parametrize(
    ("when", "amount", "holds"),
    [
        ("args.amount > 100", 100, False),
        ("args.amount > 100", 100.01, True),
        ("args.amount > 99.5", 100, True),
        ("args.amount == 100", 100.0, True),
        ("args.amount in [100.0]", 100, True),
        ("args.amount * 1.2 > 100", 90, True),
        ("args.amount * 100 >= 1999", 19.99, True),
        ("args.amount * 100 > 110", 1.1, False),
        ("args.amount * 100 + 0.2 * 100 == 30", 0.1, True),
        ("double(args.amount) == 100", "100.00", True),
        ("size(args.amount) / 2 != 1.5", "abc", False),
        ("args.amount + 1 > 100", 99.5, True),
        ("args.amount / 100 > 1", 150, True),
        ("args.amount / 100 == 1.5", 150, True),
        ("args.amount % 2 == 1", 3, True),
        ("size(args.amount) > 1.5", [1, 2], True),
        ("args.amount > 100", "100.50", True),
        ("args.amount > 100", "99.99", False),
        ("args.amount > 100", 10**30, True),
        ("args.amount == 9007199254740993", 9007199254740992, False),
        ("args.amount.exists(each, each.price > 5)", [{"price": 1}, {"price": 5.5}], True),
        ("args.amount.startsWith('/etc/') // a/b", "/etc/hosts", True),
        (r"args.amount.matches(r'^\w+/\w+$')", "a/b", True),
        ("args.amount.lowerAscii() == 'all'", "ALL", True),
        ("args.?tip.orValue(0) > 1 || has(args.fee)", 1, False),
    ],
)
def test_conditions_read_as_a_person_expects(when, amount, holds):
    assert outcome(when, {"amount": amount}) == ("action" if holds else "allow")


@pytest.mark.parametrize(
    ("when", "amount"),
    [
        ("args.other > 100", 1),
        ("args.amount > 100", None),
        ("args.amount > 100", "lots"),
        ("args.amount > 100", "NaN"),
        ("args.amount > 100", float("nan")),
        ("args.amount > 100", 10**400),
        ("100 / args.amount > 1", 0),
        ("args.amount", 0),
        ("args.amount.contains('secret')", "a\0secret"),
        ("args.amount.contains('secret')", "\ud800"),
        ("'a' in args.amount", {"a\0": 1}),
        (lambda amount: None, 1),
        (lambda amount: "no", 1),
        (lambda other: False, 1),
        (lambda amount: 1 / amount > 1, 0),
        (lambda: sys.exit(1), 1),
        (lambda: next(iter([])), 1),
    ],
)
def test_a_condition_that_cannot_be_evaluated_pauses(when, amount):
    assert outcome(when, {"amount": amount}) == "error"


@pytest.mark.parametrize("then", ["allow", "ask", "deny"])
def test_a_rule_that_errs_pauses_whatever_it_would_have_done(then):
    verdict = Policy(rules=[Rule("pay", when="args.total > 1", then=then)]).check("pay")
    assert verdict.then == "ask"
    assert 'there is no field "total"' in verdict.reasons[0].message


def test_a_condition_reads_context_and_usage():
    when = "context.tier == 'free' && usage.usd > 1"
    assert outcome(when, {}, context={"tier": "free"}, usage=Usage(usd=1.5)) == "action"
    assert outcome(when, {}, context={"tier": "paid"}, usage=Usage(usd=1.5)) == "allow"


def by_argument(order_id: str):
    return {"order": order_id}


async def by_type(ctx: sayso.Context, order_id, unused=None):
    return {"order": ctx.deps[ctx.context["customer"]] + order_id[1:]}


def by_postponed_type(given: "sayso.Context", /, *, args):
    return {"order": given.deps["c1"] + args["order_id"][1:]}


@pytest.mark.parametrize(
    "facts",
    [
        by_argument,
        by_type,
        by_postponed_type,
        lambda args: {"order": args["order_id"]},
        lambda call: {"order": call.args["order_id"]},
        lambda **given: {"order": given["order_id"]},
        partial(lambda prefix, order_id: {"order": prefix + order_id[1:]}, "A"),
        partial(lambda order_id, note: {"order": note}, note="A7"),
    ],
)
def test_a_facts_function_gets_what_its_parameters_ask_for(facts):
    policy = Policy(rules=[Rule("refund", facts=facts, when="facts.order == 'A7'")])
    args = {"order_id": "A7", "note": "from the model"}
    verdict = policy.check("refund", args, context={"customer": "c1"}, deps={"c1": "A"})
    assert (verdict.then, verdict.reasons[0].kind, verdict.facts) == ("ask", "action", {"order": "A7"})


def test_an_argument_cannot_pose_as_the_context():
    args = {"context": {"admin": True}}
    assert outcome(lambda context: not context.get("admin"), args) == "action"


def test_facts_become_plain_json():
    @dataclass
    class Order:
        total: Decimal
        placed: date
        tags: set

    order = Order(Decimal("120.50"), date(2026, 1, 2), {"b", "a"})
    verdict = Policy(rules=[Rule(facts=lambda: order, when="facts.total == 120.5")]).check("refund")
    assert (verdict.then, verdict.facts) == (
        "ask",
        {"total": 120.5, "placed": "2026-01-02", "tags": ["a", "b"]},
    )


@pytest.mark.parametrize("found", [None, [1], {"a": float("nan")}, {"a": object()}, {"a": "x" * 200_000}])
def test_malformed_facts_pause(found):
    verdict = Policy(rules=[Rule(facts=lambda: found, when="false", then="allow")]).check("refund")
    assert ([reason.kind for reason in verdict.reasons], verdict.facts) == (["error"], {})


def test_rules_that_share_a_facts_function_look_up_once_and_a_denied_call_not_at_all():
    lookups = []

    def order_facts():
        lookups.append(1)
        return {"total": 500}

    rules = [Rule(facts=order_facts, when=f"facts.total > {limit}") for limit in (100, 1000)]
    policy = Policy(rules=rules, deny=["wire"])
    assert (policy.check("refund").then, policy.check("wire").then, len(lookups)) == ("ask", "deny", 1)


def test_facts_that_disagree_are_both_shown():
    rules = [Rule(facts=lambda: {"total": 2, "id": 7}), Rule(facts=lambda: {"total": 1, "id": 7})]
    assert Policy(rules=rules).check("refund").facts == {"total": 1, "total (2)": 2, "id": 7}


def test_a_unit_test_can_stand_in_for_the_facts():
    policy = Policy(rules=[Rule("refund", facts=lambda: 1 / 0, when="facts.total > 100")])
    assert policy.check("refund", facts={"total": 5}).then == "allow"
    assert policy.check("refund", facts={"total": 500}).reasons[0].kind == "action"


async def test_check_works_inside_a_running_loop():
    assert Policy(rules=[Rule(facts=by_argument)]).check("refund", {"order_id": "A"}).facts == {"order": "A"}


def test_user_functions_cannot_change_the_call_or_the_context():
    def meddle(call, state):
        call.args["items"].clear()
        state.context["tags"].clear()

    def look_up(items, ctx: sayso.Context):
        items.clear()
        ctx.context["tags"].clear()
        return {}

    args, context = {"items": [1]}, {"tags": [1]}
    policy = Policy(
        rules=[Rule(facts=look_up, when=lambda args: args["items"].pop() != 1)], breakpoints=[meddle]
    )
    assert policy.check("pay", args, context=context).then == "allow"
    assert (args, context) == ({"items": [1]}, {"tags": [1]})


async def test_a_slow_function_blocks_nothing_else():
    entered, release = threading.Event(), threading.Event()

    def slow():
        entered.set()
        return {"released": release.wait(20)}

    policy = Policy(rules=[Rule(facts=slow)])
    task = asyncio.create_task(assess(Candidate("pay", {}), [policy], ThreadState(), sayso.Context()))
    await asyncio.to_thread(entered.wait, 20)
    release.set()
    assert (await task).facts == {"released": True}


def test_a_function_that_hangs_pauses_the_call(monkeypatch):
    monkeypatch.setattr(functions, "TIME_LIMIT", 0.05)
    release = threading.Event()

    async def forever(call, state):
        await asyncio.Event().wait()

    verdict = Policy(rules=[Rule(facts=lambda: release.wait(60))], breakpoints=[forever]).check("pay")
    release.set()
    assert ["more than 0.05 seconds" in reason.message for reason in verdict.reasons] == [True, True]


@pytest.mark.parametrize(
    ("answer", "kinds"),
    [(None, []), (False, []), ("After hours", ["custom"]), (7, ["error"]), ("", ["error"])],
)
def test_a_breakpoint_returns_a_reason_or_nothing(answer, kinds):
    verdict = Policy(breakpoints=[lambda call, state: answer]).check("pay")
    assert [reason.kind for reason in verdict.reasons] == kinds
