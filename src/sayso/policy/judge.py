"""Gives a call its verdict. Of all the lists and rules that match, the strictest wins, whatever their order.

`policies` holds the root agent's policy first and the calling agent's own last. A policy above the last can only
make the verdict stricter: its `default`, its `allow` list and its allow rules play no part.
"""

from __future__ import annotations

import asyncio
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sayso.errors import quoted
from sayso.policy import reasons
from sayso.policy.breakpoints import no_progress, overspent
from sayso.policy.findings import Finding, distinct, try_breakpoint, try_rules
from sayso.policy.functions import cause, parameters
from sayso.policy.names import matches
from sayso.policy.rule import Rule, can_be_lifted, has_patterns
from sayso.policy.settings import PolicySettings
from sayso.policy.verdict import Candidate, Then, ThreadState, Verdict
from sayso.records import Reason
from sayso.tools.tool import Context

if TYPE_CHECKING:
    from sayso.policy.parts import Part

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
    findings = await match_rules(call, policies, state)
    await try_rules(findings, call, state, context, facts)
    return judge(call, policies, state, findings, await custom_reasons(call, policies, state))


def rules_for(call: Candidate, policies: Sequence[PolicySettings]) -> list[Rule]:
    """The rules that name the call's tool. There are none to evaluate if a deny list has the tool."""
    if call.kind not in _TOOL_KINDS or _on_deny_list(call, policies):
        return []
    inherited = [rule for policy in policies[:-1] for rule in policy.rules if rule.then != "allow"]
    return [rule for rule in (*inherited, *policies[-1].rules) if matches(rule.tool, call)]


async def match_rules(
    call: Candidate, policies: Sequence[PolicySettings], state: ThreadState
) -> list[Finding]:
    """A finding for each rule that is about this call, with its patterns matched and its condition still open."""
    rules = rules_for(call, policies)
    allowed = [each.pattern for each in state.allowed_commands if each.tool == [*call.path, call.name]]
    if not allowed and not any(map(has_patterns, rules)):
        return [Finding(rule) for rule in rules]
    # Imported here, so that a policy with no commands and no paths starts sooner.
    from sayso.policy.matching import match_rule
    from sayso.policy.parts import CallParts

    folders = {id(rule): policy.folder for policy in reversed(policies) for rule in policy.rules}
    parts_in = cache(lambda folder: CallParts(call, folder or Path()))

    def matched() -> Iterator[Finding | None]:
        for rule in rules:
            try:
                yield match_rule(rule, parts_in(folders[id(rule)]))
            except (ValueError, OSError) as error:
                yield Finding(rule, error=cause(error))
        arguments = distinct(rule.argument for rule in rules if rule.commands) or [None]
        for argument in arguments if allowed else ():
            with suppress(ValueError, OSError):  # then it allows nothing
                rule = Rule(commands=allowed, argument=argument, then="allow")
                finding = match_rule(rule, parts_in(policies[-1].folder))
                yield finding and replace(finding, by_reviewer=True)

    return await asyncio.to_thread(list, filter(None, matched()))  # it reads the disk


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
        return Verdict("deny", (reasons.reason(f"{quoted(call.name)} is on the policy's deny list."),))
    facts = _merged_facts(findings)
    if denials := [each for each in findings if each.rule.then == "deny" and each.surely_holds]:
        return Verdict("deny", distinct(reasons.rule_holds(each, call) for each in denials), facts=facts)
    by_reviewer = [each for each in findings if each.by_reviewer]
    findings = [each for each in findings if not each.by_reviewer]
    own = [each for each in findings if each.rule in policies[-1].rules]
    default, uncovered = _default(call, policies[-1], own)
    if default == "deny" and not any(each.rule.then == "ask" and each.surely_holds for each in own):
        return Verdict("deny", (reasons.default_denies(call, uncovered),), facts=facts)

    # What reviewers have allowed for the thread: the tool as a whole, or some of this call's commands.
    allowed = {part for each in by_reviewer for part in {*each.hits} - {*each.missed}}
    remembered = call.kind in _TOOL_KINDS and (*call.path, call.name) in state.remembered
    remembered = remembered or _uncovered(by_reviewer) == []

    found = [] if remembered else list(_reasons_by_name(call, policies, state))
    if default == "deny":  # an ask rule has matched one part, so a person decides on the others too
        found.append(reasons.not_allowed(uncovered))
    elif default == "ask" and not remembered and (left := _uncovered([*own, *by_reviewer])) != []:
        found.append(reasons.default_asks(left))
    asking = []
    for each in findings:
        if doubts := list(reasons.doubts(each)):
            found += doubts
            asking.append(each.rule)
        is_lifted = remembered or (each.subject and allowed >= {*each.hits, *each.possible})
        if each.holds and each.rule.then == "ask" and not (is_lifted and can_be_lifted(each.rule)):
            found.append(reasons.rule_holds(each, call))
            asking.append(each.rule)
    found += overspent(policies, state)
    repeats = min((policy.repeats for policy in policies if policy.repeats), default=None)
    if repeats and call.kind in _BREAKPOINT_KINDS and (loop := no_progress(call, state.recent, repeats)):
        found.append(loop)
    found += custom
    if not found:
        return Verdict("allow", facts=facts)
    return Verdict(
        "ask",
        distinct(found),
        reviews=distinct(rule.review for rule in asking if rule.review),
        facts=facts,
        expires_after=min((rule.expires_after for rule in asking if rule.expires_after), default=None),
    )


def needs_history(policies: Sequence[PolicySettings]) -> bool:
    """Whether a verdict can depend on `ThreadState.recent`."""
    functions = [each for policy in policies for rule in policy.rules for each in (rule.facts, rule.when)]
    taken = {each.name for function in filter(callable, functions) for each in parameters(function)}
    return "state" in taken or any(policy.repeats or policy.breakpoints for policy in policies)


def names_in(policy: PolicySettings) -> list[str]:
    """Each name or glob of tools in the policy's lists and rules."""
    return [*policy.deny, *policy.ask, *policy.allow, *(name for rule in policy.rules for name in rule.tool)]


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


def _on_deny_list(call: Candidate, policies: Sequence[PolicySettings]) -> bool:
    return call.kind in _TOOL_KINDS and any(matches(policy.deny, call) for policy in policies)


def _default(
    call: Candidate, own: PolicySettings, findings: Sequence[Finding]
) -> tuple[Then, list[Part] | None]:
    """The agent's default and the parts that it applies to, or "allow" if its lists and rules leave none."""
    if own.default == "allow" or call.kind not in _TOOL_KINDS or matches((*own.allow, *own.ask), call):
        return "allow", None
    for each in findings:  # a rule that is about the whole call, or that makes it ask since it cannot tell
        if each.error is not None or each.unreadable or (each.holds and not each.subject):
            return "allow", None
    uncovered = _uncovered(findings)
    return "allow" if uncovered == [] else own.default, uncovered


def _uncovered(findings: Sequence[Finding]) -> list[Part] | None:
    """The parts of the call that none of these rules matches, or `None` if no rule is about its parts."""
    left: dict[object, dict[Part, Part]] = {}
    for each in (each for each in findings if each.subject):
        missed = [*each.missed, *each.unreadable, *([] if each.holds else each.hits)]
        before = left.get(each.subject, {part: part for part in missed})
        # Of the rules that miss a part, one that can say why gives its words.
        left[each.subject] = {part: part if part.why else before[part] for part in missed if part in before}
    return min((list(parts.values()) for parts in left.values()), key=len, default=None)


def _reasons_by_name(
    call: Candidate, policies: Sequence[PolicySettings], state: ThreadState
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
        yield reasons.reason(f"{quoted(call.name)} is on the policy's ask list.")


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
