"""From a call to its verdict. Of all that match, the strictest wins, whatever the order.

`policies` is always the root agent's first and the calling agent's own last. The ones above can only
tighten: their `default`, their `allow` list and their allow rules play no part.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

from sayso.errors import quoted
from sayso.limits import mend
from sayso.policy.budget import overspent
from sayso.policy.findings import Finding, try_breakpoint, try_rules
from sayso.policy.functions import name_of, parameters
from sayso.policy.names import matches
from sayso.policy.progress import stuck
from sayso.policy.rule import Rule
from sayso.policy.verdict import Candidate, ThreadState, Verdict
from sayso.records import Reason
from sayso.tools.tool import Context

if TYPE_CHECKING:
    from sayso.policy.policy import Policy

T = TypeVar("T")

_NAMED = ("tool", "worker")
"""The kinds of call that lists, rules and the default are about."""
_WATCHED = ("tool", "worker", "plan")
"""The kinds of call that the progress breakpoint and custom ones see."""


async def assess(
    call: Candidate, policies: Sequence["Policy"], state: ThreadState, context: Context
) -> Verdict:
    """Look up the facts that the call's rules need, and judge it. No user function makes this raise."""
    rules = rules_for(call, policies)
    findings = await try_rules(rules, call, state, context) if rules else []
    return judge(call, policies, state, findings, await custom_reasons(call, policies, state))


def rules_for(call: Candidate, policies: Sequence["Policy"]) -> list[Rule]:
    """The rules that have a say in this call. None has if a deny list settles it."""
    if call.kind not in _NAMED or _denied(call, policies):
        return []
    lent = [rule for policy in policies[:-1] for rule in policy.rules if rule.then != "allow"]
    return [rule for rule in (*lent, *policies[-1].rules) if matches(rule.tool, call)]


async def custom_reasons(call: Candidate, policies: Sequence["Policy"], state: ThreadState) -> list[Reason]:
    functions = _distinct(function for policy in policies for function in policy.breakpoints)
    if not functions or call.kind not in _WATCHED or _denied(call, policies):
        return []
    return [reason for function in functions if (reason := await try_breakpoint(function, call, state))]


def judge(
    call: Candidate,
    policies: Sequence["Policy"],
    state: ThreadState,
    findings: Sequence[Finding],
    custom: Sequence[Reason] = (),
) -> Verdict:
    """The verdict, as a pure function of the call, the thread and what the user's functions answered."""
    if _denied(call, policies):
        return Verdict("deny", (_action(f"{quoted(call.name)} is on the policy's deny list."),))
    facts = _merged(findings)
    if denials := [each.rule for each in findings if each.holds and each.rule.then == "deny"]:
        return Verdict("deny", _distinct(_action(_why(rule, call)) for rule in denials), facts=facts)
    default = _default(call, policies[-1], findings)
    if default == "deny":
        message = f"The policy denies by default, and nothing in it allows this call to {quoted(call.name)}."
        return Verdict("deny", (_action(message),), facts=facts)

    remembered = call.kind in _NAMED and (*call.path, call.name) in state.remembered
    reasons = [] if remembered else list(_routine(call, policies, state, default))
    asking = []
    for each in findings:
        if each.error is not None:
            message = f"A rule could not be checked ({_label(each.rule)}): {each.error}."
            reasons.append(Reason(kind="error", message=mend(message), detail={"failed": _name(each.rule)}))
            asking.append(each.rule)
        elif each.holds and each.rule.then == "ask" and (each.rule.review or not remembered):
            reasons.append(_action(_why(each.rule, call)))
            asking.append(each.rule)
    reasons += overspent(policies, state)
    repeats = min((policy.repeats for policy in policies if policy.repeats), default=None)
    if repeats and call.kind in _WATCHED and (loop := stuck(call, state.recent, repeats)):
        reasons.append(loop)
    reasons += custom
    if not reasons:
        return Verdict("allow", facts=facts)
    return Verdict(
        "ask",
        _distinct(reasons),
        reviews=_distinct(rule.review for rule in asking if rule.review),
        facts=facts,
        expires_after=min((rule.expires_after for rule in asking if rule.expires_after), default=None),
    )


def needs_history(policies: Sequence["Policy"]) -> bool:
    """Whether a verdict can depend on `ThreadState.recent`."""
    return any(
        policy.repeats or policy.breakpoints or any(map(_reads_state, policy.rules)) for policy in policies
    )


def is_idempotent(call: Candidate, policies: Sequence["Policy"]) -> bool:
    """Whether the call's own agent declares it safe to run again after a crash."""
    return matches(policies[-1].idempotent, call)


def time_limit(call: Candidate, policies: Sequence["Policy"]) -> timedelta | None:
    """How long the call's tool may run: the shortest limit that any of the policies sets for it."""

    def limit_in(policy: "Policy") -> timedelta | None:
        exact = policy.timeouts.get(f"{call.server}:{call.name}") or policy.timeouts.get(call.name)
        globs = (limit for pattern, limit in policy.timeouts.items() if matches([pattern], call))
        return exact or min(globs, default=policy.timeout)

    return min(filter(None, map(limit_in, policies)), default=None)


def _reads_state(rule: Rule) -> bool:
    functions = [function for function in (rule.facts, rule.when) if callable(function)]
    return any(each.name == "state" for function in functions for each in parameters(function))


def _denied(call: Candidate, policies: Sequence["Policy"]) -> bool:
    return call.kind in _NAMED and any(matches(policy.deny, call) for policy in policies)


def _default(call: Candidate, own: "Policy", findings: Sequence[Finding]) -> str:
    """The agent's default, or "allow" if something in its own policy speaks for the call."""
    if own.default == "allow" or call.kind not in _NAMED or matches((*own.allow, *own.ask), call):
        return "allow"
    if any((each.holds or each.error is not None) and each.rule in own.rules for each in findings):
        return "allow"
    return own.default


def _routine(
    call: Candidate, policies: Sequence["Policy"], state: ThreadState, default: str
) -> Iterator[Reason]:
    """The reasons that hold for every call of a name, which is why "always allow" lifts them."""
    if call.kind == "plan" and state.review_plan:
        yield Reason(kind="interrupt", message="Plan review is on.")
    if call.kind not in _NAMED:
        return
    toggle = "Agent Interrupt" if call.kind == "worker" else "Tool Interrupt"
    if state.interrupt is True:
        if len(call.path) <= 1:
            yield Reason(kind="interrupt", message=f"{toggle} is on.")
    elif state.interrupt and matches(state.interrupt, call):
        yield Reason(kind="interrupt", message=f"{toggle} is on for {quoted(call.name)}.")
    if any(matches(policy.ask, call) for policy in policies):
        yield _action(f"{quoted(call.name)} is on the policy's ask list.")
    if default == "ask":
        yield _action("The policy asks by default.")


def _why(rule: Rule, call: Candidate) -> str:
    if rule.reason:
        return rule.reason
    verb = "denies" if rule.then == "deny" else "asks about"
    return f"A rule {verb} {quoted(call.name)}" + (f" when {condition(rule)}." if rule.when else ".")


def condition(rule: Rule) -> str:
    """A rule's `when`, on one line."""
    if callable(rule.when):
        return f"{name_of(rule.when)} holds"
    return " ".join((rule.when or "").split())


def _label(rule: Rule) -> str:
    then = "it would deny" if rule.then == "deny" else f"it would {rule.then}"
    return (
        f"{then}: {rule.reason}" if rule.reason else f"{then} when {condition(rule)}" if rule.when else then
    )


def _name(rule: Rule) -> str:
    """Tells one rule's failure from another's. The error's own text can differ each time."""
    return _label(rule) + (f", with facts from {name_of(rule.facts)}" if rule.facts else "")


def _merged(findings: Sequence[Finding]) -> dict[str, Any]:
    """Every rule's facts. Where two disagree on a key, the reviewer gets both values."""
    values: dict[str, list[Any]] = {}
    for finding in findings:
        for key, value in finding.facts.items():
            values.setdefault(key, []).append(value)
    return {
        key if number == 1 else f"{key} ({number})": value
        for key, found in values.items()
        for number, value in enumerate(sorted(_distinct(found), key=json.dumps), 1)
    }


def _action(message: str) -> Reason:
    return Reason(kind="action", message=message)


def _distinct(items: Iterable[T]) -> tuple[T, ...]:
    kept: list[T] = []
    for item in items:
        if item not in kept:
            kept.append(item)
    return tuple(kept)
