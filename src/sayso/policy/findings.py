"""Evaluates the parts of a policy that run a user's code: facts, conditions and custom breakpoints."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from sayso.limits import CONTEXT_SIZE, NOTE_SIZE, check_json, mend
from sayso.policy.expression import compiled
from sayso.policy.functions import Function, as_facts, bind, cause, invoke, name_of
from sayso.policy.rule import Rule
from sayso.policy.verdict import Candidate, ThreadState
from sayso.records import Reason
from sayso.tools.schema import with_decimals
from sayso.tools.tool import Context

if TYPE_CHECKING:
    from sayso.policy.parts import Part

T = TypeVar("T")

log = logging.getLogger("sayso.policy")


@dataclass
class Finding:
    """What one rule makes of a call. Its patterns are matched first, and then its condition is evaluated."""

    rule: Rule
    subject: tuple[str, str | None] | None = None
    """Which parts its patterns are about, if it has any. Rules with the same subject can share an allow."""
    hits: list[Part] = field(default_factory=list)
    missed: list[Part] = field(default_factory=list)
    possible: list[Part] = field(default_factory=list)
    """The missed commands that an ask or deny rule would hit for some value of their unknown words."""
    unreadable: list[Part] = field(default_factory=list)
    holds: bool = False
    error: str | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)
    by_reviewer: bool = False
    """The rule is not in the policy, but stands for the commands that reviewers allowed in this thread."""

    @property
    def may_hold(self) -> bool:
        """Whether it is worth looking up the rule's facts and evaluating its condition."""
        return self.error is None and bool(self.hits or self.possible or not self.subject)

    @property
    def surely_holds(self) -> bool:
        return self.holds and bool(self.hits or not self.subject)


async def try_rules(
    findings: Sequence[Finding],
    call: Candidate,
    state: ThreadState,
    context: Context,
    given_facts: Mapping[str, Any] | None = None,
) -> None:
    """Fill in each finding. A facts function is called once, or not at all if `given_facts` stand in for it."""

    async def look_up(function: Function | None) -> dict[str, Any] | str:
        """The facts, or why there are none."""
        if function is None:
            return {}
        if given_facts is not None:
            return as_facts(given_facts)
        try:
            return as_facts(await invoke(bind(function, call, state, context, {})))
        except Exception as error:
            log.debug("The facts function %s failed", name_of(function), exc_info=True)
            return f"{name_of(function)} could not look up the facts: {cause(error)}"

    findings = [each for each in findings if each.may_hold]
    functions = distinct(each.rule.facts for each in findings)
    found = await asyncio.gather(*map(look_up, functions))
    for each in findings:
        if isinstance(facts := found[functions.index(each.rule.facts)], str):
            each.error = facts
            continue
        try:
            each.facts = facts
            each.holds = await _holds(each.rule, call, state, context, facts)
        except Exception as error:
            log.debug("A rule's condition failed", exc_info=True)
            each.error = cause(error)


async def _holds(
    rule: Rule, call: Candidate, state: ThreadState, context: Context, facts: Mapping[str, Any]
) -> bool:
    if isinstance(rule.when, str):
        args = with_decimals(call.schema, call.args)
        values = {"args": args, "facts": facts, "context": state.context, "usage": dict(state.usage)}
        return compiled(rule.when).holds(values)
    holds = rule.when is None or await invoke(bind(rule.when, call, state, context, facts))
    if not isinstance(holds, bool):
        raise ValueError(f"it returned {type(holds).__name__}, not True or False")
    return holds


async def try_breakpoint(function: Function, call: Candidate, state: ThreadState) -> Reason | None:
    """The reason that a custom breakpoint gives, or the reason why it could give none."""
    try:
        answer = await invoke(partial(function, deepcopy(call), deepcopy(state)))
        if answer is None or answer is False:
            return None
        if isinstance(answer, Reason):
            check_json(answer.detail, "detail", CONTEXT_SIZE)
            return Reason(kind="custom", message=mend(answer.message[:NOTE_SIZE]), detail=answer.detail)
        if not isinstance(answer, str) or not answer.strip():
            raise ValueError(f"it returned {answer!r}, not a reason or None")
        return Reason(kind="custom", message=mend(answer[:NOTE_SIZE]))
    except Exception as error:
        log.debug("The breakpoint %s failed", name_of(function), exc_info=True)
        name = name_of(function)
        message = f"The breakpoint {name} failed: {cause(error)}."
        return Reason(kind="error", message=message, detail={"failed": name})


def distinct(items: Iterable[T]) -> tuple[T, ...]:
    """The items without repeats, in their order. They need not be hashable."""
    kept: list[T] = []
    for item in items:
        if item not in kept:
            kept.append(item)
    return tuple(kept)
