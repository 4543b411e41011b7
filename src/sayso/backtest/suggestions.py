"""Proposes changes to a policy from what people decided, and tries each on the calls that it rests on."""

import json
import re
from collections.abc import AsyncIterable, Iterator
from datetime import timedelta
from difflib import unified_diff
from typing import Any, Literal, NamedTuple

import tomlkit

from sayso.backtest.recording import Recording
from sayso.backtest.replay import Replay
from sayso.ledger.subjects import is_name
from sayso.masking.secrets import MASK
from sayso.policy import Candidate, Policy, Rule, ThreadState
from sayso.policy.durations import format_duration
from sayso.policy.functions import name_of
from sayso.policy.rule import has_patterns
from sayso.records import Record


class Suggestion(Record):
    """Its fields are the JSON of `sayso suggest --json`."""

    tool: str
    then: Literal["allow", "deny"]
    argument: str | None = None
    up_to: int | float | None = None
    """With `argument`, only calls up to this value would be allowed."""
    decisions: int
    """How many decisions it rests on."""
    message: str
    diff: str
    """The entries of the policy that would change, as TOML. It is empty if they have to be rewritten by hand."""


class _Decided(NamedTuple):
    call: Candidate
    state: ThreadState
    outcome: str


class _Bound(NamedTuple):
    """The calls that would be allowed: those whose `argument` is at most `value`, or else all."""

    covered: list[_Decided]
    argument: str | None = None
    value: int | float | None = None

    def condition(self, operator: str) -> str | None:
        if self.argument is None:
            return None
        is_plain = re.fullmatch(r"[A-Za-z_]\w*", self.argument, re.ASCII)
        field = f".{self.argument}" if is_plain else f"[{json.dumps(self.argument)}]"
        return f"args{field} {operator} {self.value}"


async def suggest(
    recordings: AsyncIterable[Recording], policy: Policy, least: int, table: str = ""
) -> list[Suggestion]:
    """A suggestion for each of the agent's own tools on which at least `least` decisions agree, and none differs.

    `table` is where the policy stands in sayso.toml, as in "gateway.policy", so that a diff can be pasted there.
    """
    replay = Replay({(): policy})
    by_tool: dict[str, list[_Decided]] = {}
    async for recording in recordings:
        state = ThreadState(context=recording.context)
        for call in (call for step in recording.steps for call in step.calls):
            if call.id in recording.outcomes and call.kind != "plan":
                decided = _Decided(replay.candidate(call), state, recording.outcomes[call.id])
                by_tool.setdefault(decided.call.name, []).append(decided)
    found = [await _for_tool(name, calls, policy, least, table) for name, calls in by_tool.items()]
    return sorted(filter(None, found), key=lambda each: -each.decisions)


async def _for_tool(
    name: str, calls: list[_Decided], policy: Policy, least: int, table: str
) -> Suggestion | None:
    # The policy also binds the agent's workers, so a decision on a worker's call can stand in the way.
    asked = await _with_verdict("ask", [each for each in calls if len(each.call.path) == 1], policy)
    if len(asked) < least:
        return None
    if all(each.outcome == "rejected" for each in calls):
        diff = _diff(policy, policy.model_copy(update={"deny": (*policy.deny, name)}), table)
        message = f"Deny `{name}`: all {len(calls):,} were rejected."
        return Suggestion(tool=name, then="deny", decisions=len(calls), message=message, diff=diff)
    # An objection counts even where today's policy does not ask, as after a pause by the toggle.
    bound = max(
        _bounds(asked, [each for each in calls if each.outcome != "approved"]), key=_size, default=None
    )
    if bound is None or _size(bound) < least:
        return None
    changed = await _loosened(policy, name, bound)
    where = f"Ask for `{name}` only when {bound.argument} is above {bound.value}: up to there,"
    message = where if bound.argument else f"Stop asking for `{name}`:"
    message += f" {_size(bound):,} were approved unchanged and none rejected or edited."
    if left := _size(bound) - len(await _with_verdict("allow", bound.covered, changed)):
        message += (
            f" For {left:,} of them, an entry that cannot be narrowed for one tool has to be changed by hand."
        )
    diff = _diff(policy, changed, table) if left < _size(bound) else ""
    return Suggestion(
        tool=name, then="allow", argument=bound.argument, up_to=bound.value,
        decisions=_size(bound), message=message, diff=diff,
    )  # fmt: skip


async def _with_verdict(then: str, calls: list[_Decided], policy: Policy) -> list[_Decided]:
    replay = Replay({(): policy})
    return [each for each in calls if (await replay.verdict(each.call, each.state)).then == then]


def _size(bound: _Bound) -> int:
    return len(bound.covered)


def _bounds(asked: list[_Decided], objections: list[_Decided]) -> Iterator[_Bound]:
    """For each amount among the arguments, the highest approved value that is below every objection."""
    calls = [*asked, *objections]
    amounts = [
        key
        for key in asked[0].call.args
        if not is_name((key,), "") and all(type(each.call.args.get(key)) in (int, float) for each in calls)
    ]
    for key in amounts:
        lowest = min((each.call.args[key] for each in objections), default=float("inf"))
        if below := [each for each in asked if each.call.args[key] < lowest]:
            value = max(each.call.args[key] for each in below)
            yield _Bound(below, key, int(value) if value == int(value) else value)
    if not objections and not any(_has_amount(each.call.args) for each in asked):
        yield _Bound(asked)


def _has_amount(value: Any, key: str = "") -> bool:
    """Whether a number that is no id is anywhere in the value. Approving small ones says nothing of large ones."""
    if isinstance(value, dict):
        return any(_has_amount(each, name) for name, each in value.items())
    if isinstance(value, list):
        return any(_has_amount(each, key) for each in value)
    if isinstance(value, str) and MASK.fullmatch(value):  # it may stand for a number
        return not is_name((key,), "")
    is_number = type(value) in (int, float) or (
        isinstance(value, str) and re.fullmatch(r"-?\d+(\.\d+)?", value)
    )
    return bool(is_number) and not is_name((key,), "")


async def _loosened(policy: Policy, name: str, bound: _Bound) -> Policy:
    """The policy with everything narrowed that asks within the bound. An allow rule alone would lose to it."""
    above, rules = bound.condition(">"), []

    def split(entries: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The entries that name just this tool, with or without its server, and the others."""
        own = tuple(each for each in entries if name in (each, each.partition(":")[2]))
        return own, tuple(each for each in entries if each not in own)

    for rule in policy.rules:
        own, others = split(rule.tool)
        can_narrow = rule.then == "ask" and own and not (has_patterns(rule) or callable(rule.when))
        if not (can_narrow and await _with_verdict("ask", bound.covered, Policy(rules=[rule]))):
            rules.append(rule)
            continue
        if others:
            rules.append(rule.model_copy(update={"tool": others}))
        if above:
            when = f"({rule.when}) && {above}" if rule.when else above
            rules.append(rule.model_copy(update={"tool": own, "when": when}))
    listed, ask = split(policy.ask)
    if listed and above:
        rules.append(Rule(listed, when=above))
    # Under a default of deny, an allow rule might also let through calls that are denied today.
    if policy.default == "ask" or (policy.default == "deny" and listed):
        rules.append(Rule(listed or name, when=bound.condition("<="), then="allow"))
    return policy.model_copy(update={"ask": ask, "rules": tuple(rules)})


def _diff(before: Policy, after: Policy, table: str) -> str:
    def lines(one: Policy, other: Policy) -> list[str]:
        lists = {
            key: list(getattr(one, key))
            for key in ("ask", "deny")
            if getattr(one, key) != getattr(other, key)
        }
        rules = [_as_written(rule) for rule in one.rules if rule not in other.rules]
        text = tomlkit.dumps(lists | ({"rules": rules} if rules else {}))
        return [f"[[{table}.rules]]" if table and line == "[[rules]]" else line for line in text.splitlines()]

    return "\n".join(list(unified_diff(lines(before, after), lines(after, before), n=100, lineterm=""))[3:])


def _as_written(rule: Rule) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(each) for key, each in value.items()}
        if isinstance(value, timedelta):
            return format_duration(value)
        return name_of(value) if callable(value) else value

    return dict(plain(rule.model_dump(exclude_defaults=True)))
