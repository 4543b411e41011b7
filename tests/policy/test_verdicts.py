"""Lists, the default, toggles and "always allow", as the gate asks about them."""

from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso import Context, Policy, Rule, ThreadState, Usage
from sayso.policy import Candidate, assess, is_idempotent, needs_history
from sayso.records import Review

STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}


async def verdict_on(name, *policies, args=None, kind="tool", **state):
    path = ("boss", "worker")[: len(policies)]
    return await assess(Candidate(name, args or {}, kind, path), policies, ThreadState(**state), Context())


def kinds(verdict):
    return [reason.kind for reason in verdict.reasons]


@pytest.mark.parametrize(
    ("settings", "then"),
    [
        ({}, "allow"),
        ({"ask": ["write_*"]}, "ask"),
        ({"ask": "write_file"}, "ask"),
        ({"ask": ["read_*"]}, "allow"),
        ({"allow": ["write_file"], "ask": ["write_*"]}, "ask"),
        ({"allow": ["write_file"], "ask": ["write_file"], "deny": ["*"]}, "deny"),
        ({"default": "ask"}, "ask"),
        ({"default": "ask", "allow": ["write_*"]}, "allow"),
        ({"default": "deny"}, "deny"),
        ({"default": "deny", "ask": ["write_*"]}, "ask"),
        ({"default": "deny", "rules": [Rule("write_file", then="allow")]}, "allow"),
        ({"default": "deny", "rules": [Rule("write_file", when="false", then="allow")]}, "deny"),
        ({"ask": ["write_file"], "rules": [Rule("write_file", then="allow")]}, "ask"),
        ({"deny": ["files:write_file"]}, "deny"),
        ({"deny": ["files:*"]}, "deny"),
        ({"deny": ["git:write_file"]}, "allow"),
        ({"default": "ask", "allow": ["fi*"]}, "ask"),
    ],
)
def test_the_strictest_match_wins_and_the_default_fills_in(settings, then):
    assert Policy(**settings).check("files:write_file").then == then


async def test_a_pause_lists_every_reason_that_applies():
    policy = Policy(
        ask=["pay"],
        rules=[Rule("pay", reason="Large"), Rule("pay", when="args.missing > 1")],
        budget={"tokens": 10},
        breakpoints=[lambda call, state: "After hours"],
    )
    verdict = await verdict_on("pay", policy, interrupt=True, usage=Usage(tokens=10))
    assert kinds(verdict) == ["interrupt", "action", "action", "error", "cost", "custom"]


async def test_each_rule_keeps_its_own_review_and_the_nearest_deadline_holds():
    rules = [
        Rule("pay", reviewers=["finance"], approvals=2, expires_after="1h"),
        Rule("pay", reviewers=["legal"], when="args.missing > 1", expires_after="15m"),
        Rule("pay", reviewers=["board"], when="false", expires_after="1s"),
    ]
    verdict = Policy(rules=rules).check("pay")
    assert verdict.reviews == (Review(reviewers=["finance"], approvals=2), Review(reviewers=["legal"]))
    assert verdict.expires_after == timedelta(minutes=15)


@pytest.mark.parametrize(
    ("above", "own", "then"),
    [
        ({"deny": ["pay"]}, {"allow": ["pay"]}, "deny"),
        ({"ask": ["pay"]}, {"allow": ["pay"]}, "ask"),
        ({"rules": [Rule("pay", then="deny")]}, {}, "deny"),
        ({"budget": {"tokens": 0}}, {"budget": {"tokens": 100}}, "ask"),
        ({"breakpoints": [lambda call, state: "Stop"]}, {}, "ask"),
        ({"default": "deny"}, {}, "allow"),
        ({"allow": ["pay"]}, {"default": "deny"}, "deny"),
        ({"ask": ["pay"]}, {"default": "deny"}, "deny"),
        ({"rules": [Rule("pay")]}, {"default": "deny"}, "deny"),
        ({"rules": [Rule("pay", then="allow")]}, {"default": "ask"}, "ask"),
    ],
)
async def test_an_agent_above_can_only_tighten(above, own, then):
    assert (await verdict_on("pay", Policy(**above), Policy(**own))).then == then


async def test_the_toggle_covers_the_agents_own_calls_and_names_cover_any_depth():
    free = Policy()
    assert kinds(await verdict_on("pay", free, interrupt=True)) == ["interrupt"]
    assert kinds(await verdict_on("pay", free, free, interrupt=True)) == []
    assert kinds(await verdict_on("pay", free, free, interrupt=("p*",))) == ["interrupt"]
    assert (await verdict_on("pay", Policy(default="deny"), interrupt=True)).then == "deny"


async def test_a_plan_answers_to_plan_review_and_the_budget_but_to_no_list():
    strict = Policy(default="deny", deny=["*"], budget={"tokens": 5})
    assert (await verdict_on("plan", strict, kind="plan", interrupt=True)).then == "allow"
    verdict = await verdict_on("plan", strict, kind="plan", review_plan=True, usage=Usage(tokens=5))
    assert kinds(verdict) == ["interrupt", "cost"]


@pytest.mark.parametrize(
    ("settings", "then"),
    [
        ({"ask": ["pay"]}, "allow"),
        ({"default": "ask"}, "allow"),
        ({"rules": [Rule("pay", expires_after="1h")]}, "allow"),
        ({"rules": [Rule("pay", reviewers=["finance"])]}, "ask"),
        ({"rules": [Rule("pay", approvals=2)]}, "ask"),
        ({"rules": [Rule("pay", when="args.missing > 1")]}, "ask"),
        ({"budget": {"tokens": 0}}, "ask"),
        ({"breakpoints": [lambda call, state: "Stop"]}, "ask"),
        ({"deny": ["pay"]}, "deny"),
        ({"default": "deny"}, "deny"),
    ],
)
async def test_always_allow_lifts_only_routine_questions(settings, then):
    remembered = frozenset({("boss", "pay")})
    assert (await verdict_on("pay", Policy(**settings), remembered=remembered, interrupt=True)).then == then


def test_only_the_agents_own_policy_makes_a_tool_idempotent():
    safe, call = Policy(idempotent=["find_*"]), Candidate("find_order", {})
    assert is_idempotent(call, [Policy(), safe])
    assert not is_idempotent(call, [safe, Policy()])


def test_history_is_read_only_for_a_policy_that_can_see_it():
    assert not needs_history([Policy(ask=["a"], rules=[Rule(when="args.a > 1"), Rule(when=lambda a: True)])])
    assert needs_history([Policy(repeats=3), Policy()])
    assert needs_history([Policy(breakpoints=[lambda call, state: None])])
    assert needs_history([Policy(rules=[Rule(when=lambda state: bool(state.recent))])])


def small(amount):
    return {"total": amount, "tier": "small"}


def large(amount):
    return {"total": amount * 100}


def broken():
    raise ConnectionError("down")


patterns = st.sampled_from(["pay", "p*", "*", "mail"])
conditions = st.one_of(
    st.fixed_dictionaries({"when": st.sampled_from([None, "args.amount > 5", "args.missing > 1", "false"])}),
    st.fixed_dictionaries(
        {"when": st.just("facts.total > 7"), "facts": st.sampled_from([small, large, broken])}
    ),
)
outcomes = st.one_of(
    st.fixed_dictionaries({"then": st.sampled_from(["allow", "deny"])}),
    st.fixed_dictionaries(
        {
            "reviewers": st.sampled_from([[], ["finance"], ["legal"]]),
            "approvals": st.integers(1, 2),
            "expires_after": st.sampled_from([None, "1m", "1h"]),
        }
    ),
)
rules = st.builds(lambda tool, when, then: Rule(tool, **when, **then), patterns, conditions, outcomes)
lists = st.fixed_dictionaries(
    {}, optional=dict.fromkeys(["allow", "ask"], patterns) | {"deny": st.just("mail")}
)
calls = st.tuples(st.sampled_from(["pay", "mail"]), st.fixed_dictionaries({"amount": st.integers(0, 10)}))
seeded = settings(max_examples=200, derandomize=True, deadline=None, database=None)


@seeded
@given(lists, st.lists(rules, max_size=4), rules, calls)
def test_adding_a_rule_never_loosens_a_verdict(lists, rules, added, call):
    before = Policy(**lists, rules=rules).check(*call)
    after = Policy(**lists, rules=[*rules, added]).check(*call)
    assert STRICTNESS[after.then] >= STRICTNESS[before.then]
    if before.then == after.then == "ask":
        assert set(after.reviews) >= set(before.reviews)
        assert all(reason in after.reasons for reason in before.reasons)
        assert (after.expires_after or timedelta.max) <= (before.expires_after or timedelta.max)


@seeded
@given(lists, st.sampled_from(list(STRICTNESS)), st.lists(rules, min_size=2, max_size=5), calls, st.data())
def test_the_order_of_rules_does_not_matter(lists, default, rules, call, data):
    def outcome(rules):
        verdict = Policy(**lists, default=default, rules=rules).check(*call)
        reasons = {(reason.kind, reason.message) for reason in verdict.reasons}
        return verdict.then, reasons, set(verdict.reviews), verdict.facts, verdict.expires_after

    assert outcome(data.draw(st.permutations(rules))) == outcome(rules)
