"""Gives a call its verdict. Of all the lists and rules that match, the strictest wins, whatever their order.

`policies` holds the root agent's policy first and the calling agent's own last. A policy above the last can only
make the verdict stricter: its `default`, its `allow` list and its allow rules play no part.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any

from sayso.errors import quoted
from sayso.limits import mend
from sayso.policy.breakpoints import no_progress, overspent
from sayso.policy.findings import Finding, distinct, try_breakpoint, try_rules
from sayso.policy.functions import name_of, parameters
from sayso.policy.names import matches
from sayso.policy.rule import Rule, condition
from sayso.policy.settings import PolicySettings
from sayso.policy.verdict import Candidate, ThreadState, Verdict
from sayso.records import Reason
from sayso.tools.tool import Context

_TOOL_KINDS = ("tool", "worker")
"""The kinds of call that lists, rules and the default are about."""
_BREAKPOINT_KINDS = ("tool", "worker", "plan")
"""The kinds of call that the progress breakpoint and custom ones see."""


async def assess(
    call: Candidate,
    policies: Sequence[PolicySettings],
    state: ThreadState,
    context: Context,
    facts: Mapping[str, Any] | None = None,
) -> Verdict:
    """Evaluate the call's rules and judge it. A user's function that fails gives a pause, not an exception."""
    rules = rules_for(call, policies)
    findings = await try_rules(rules, call, state, context, facts) if rules else []
    return judge(call, policies, state, findings, await custom_reasons(call, policies, state))


def rules_for(call: Candidate, policies: Sequence[PolicySettings]) -> list[Rule]:
    """The rules that name the call's tool. There are none to evaluate if a deny list has the tool."""
    if call.kind not in _TOOL_KINDS or _on_deny_list(call, policies):
        return []
    inherited = [rule for policy in policies[:-1] for rule in policy.rules if rule.then != "allow"]
    return [rule for rule in (*inherited, *policies[-1].rules) if matches(rule.tool, call)]


async def custom_reasons(
    call: Candidate, policies: Sequence[PolicySettings], state: ThreadState
) -> list[Reason]:
    functions = distinct(function for policy in policies for function in policy.breakpoints)
    if not functions or call.kind not in _BREAKPOINT_KINDS or _on_deny_list(call, policies):
        return []
    return [reason for function in functions if (reason := await try_breakpoint(function, call, state))]


def judge(
    call: Candidate,
    policies: Sequence[PolicySettings],
    state: ThreadState,
    findings: Sequence[Finding],
    custom: Sequence[Reason] = (),
) -> Verdict:
    """The verdict, as a pure function of the call, the thread and what the user's functions answered."""
    if _on_deny_list(call, policies):
        return Verdict("deny", (_action(f"{quoted(call.name)} is on the policy's deny list."),))
    facts = _merged_facts(findings)
    if denials := [each.rule for each in findings if each.holds and each.rule.then == "deny"]:
        return Verdict("deny", distinct(_action(_why(rule, call)) for rule in denials), facts=facts)
    default = _default(call, policies[-1], findings)
    if default == "deny":
        message = f"The policy denies by default, and nothing in it allows this call to {quoted(call.name)}."
        return Verdict("deny", (_action(message),), facts=facts)

    remembered = call.kind in _TOOL_KINDS and (*call.path, call.name) in state.remembered
    reasons = [] if remembered else list(_reasons_by_name(call, policies, state, default))
    asking = []
    for each in findings:
        if each.error is not None:
            message = f"A rule could not be checked ({_label(each.rule)}): {each.error}."
            reasons.append(
                Reason(kind="error", message=mend(message), detail={"failed": _identity(each.rule)})
            )
            asking.append(each.rule)
        elif each.holds and each.rule.then == "ask" and (each.rule.review or not remembered):
            reasons.append(_action(_why(each.rule, call)))
            asking.append(each.rule)
    reasons += overspent(policies, state)
    repeats = min((policy.repeats for policy in policies if policy.repeats), default=None)
    if repeats and call.kind in _BREAKPOINT_KINDS and (loop := no_progress(call, state.recent, repeats)):
        reasons.append(loop)
    reasons += custom
    if not reasons:
        return Verdict("allow", facts=facts)
    return Verdict(
        "ask",
        distinct(reasons),
        reviews=distinct(rule.review for rule in asking if rule.review),
        facts=facts,
        expires_after=min((rule.expires_after for rule in asking if rule.expires_after), default=None),
    )


def needs_history(policies: Sequence[PolicySettings]) -> bool:
    """Whether a verdict can depend on `ThreadState.recent`."""
    return any(
        policy.repeats or policy.breakpoints or any(map(_reads_state, policy.rules)) for policy in policies
    )


def is_idempotent(call: Candidate, policies: Sequence[PolicySettings]) -> bool:
    """Whether the call's own agent declares it safe to run again after a crash."""
    return matches(policies[-1].idempotent, call)


def time_limit(call: Candidate, policies: Sequence[PolicySettings]) -> timedelta | None:
    """How long the call's tool may run: the shortest limit that any of the policies sets for it."""

    def limit_in(policy: PolicySettings) -> timedelta | None:
        exact = policy.timeouts.get(f"{call.server}:{call.name}") or policy.timeouts.get(call.name)
        globs = (limit for pattern, limit in policy.timeouts.items() if matches([pattern], call))
        return exact or min(globs, default=policy.timeout)

    return min(filter(None, map(limit_in, policies)), default=None)


def _reads_state(rule: Rule) -> bool:
    functions = [function for function in (rule.facts, rule.when) if callable(function)]
    return any(each.name == "state" for function in functions for each in parameters(function))


def _on_deny_list(call: Candidate, policies: Sequence[PolicySettings]) -> bool:
    return call.kind in _TOOL_KINDS and any(matches(policy.deny, call) for policy in policies)


def _default(call: Candidate, own: PolicySettings, findings: Sequence[Finding]) -> str:
    """The agent's default, or "allow" if one of its own lists or rules matches, so that none applies."""
    if own.default == "allow" or call.kind not in _TOOL_KINDS or matches((*own.allow, *own.ask), call):
        return "allow"
    if any((each.holds or each.error is not None) and each.rule in own.rules for each in findings):
        return "allow"
    return own.default


def _reasons_by_name(
    call: Candidate, policies: Sequence[PolicySettings], state: ThreadState, default: str
) -> Iterator[Reason]:
    """The reasons that hold for every call of a name, which is why "always allow" lifts them."""
    if call.kind == "plan" and state.review_plan:
        yield Reason(kind="interrupt", message="Plan review is on.")
    if call.kind not in _TOOL_KINDS:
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


def _label(rule: Rule) -> str:
    label = f"it would {rule.then}"
    return label + (f": {rule.reason}" if rule.reason else f" when {condition(rule)}" if rule.when else "")


def _identity(rule: Rule) -> str:
    """Text that tells which rule failed. The error cannot serve, as its text can differ each time."""
    return _label(rule) + (f", with facts from {name_of(rule.facts)}" if rule.facts else "")


def _merged_facts(findings: Sequence[Finding]) -> dict[str, Any]:
    """Every rule's facts. Where two disagree on a key, the reviewer gets both values."""
    values: dict[str, list[Any]] = {}
    for finding in findings:
        for key, value in finding.facts.items():
            values.setdefault(key, []).append(value)
    return {
        key if number == 1 else f"{key} ({number})": value
        for key, found in values.items()
        for number, value in enumerate(sorted(distinct(found), key=json.dumps), 1)
    }


def _action(message: str) -> Reason:
    return Reason(kind="action", message=message)
