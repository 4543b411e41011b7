"""Evaluates the parts of a policy that run a user's code: facts, conditions and custom breakpoints."""

import asyncio
import logging
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from sayso.limits import CONTEXT_SIZE, NOTE_SIZE, check_json, mend
from sayso.policy.expression import compiled
from sayso.policy.functions import Function, as_facts, bind, cause, invoke, name_of
from sayso.policy.rule import Rule
from sayso.policy.verdict import Candidate, ThreadState
from sayso.records import Reason
from sayso.tools.schema import with_decimals
from sayso.tools.tool import Context

T = TypeVar("T")

log = logging.getLogger("sayso.policy")


@dataclass(frozen=True)
class Finding:
    """The result of evaluating one rule on a call: whether it holds, or why that could not be told."""

    rule: Rule
    holds: bool = False
    error: str | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)


async def try_rules(
    rules: Sequence[Rule],
    call: Candidate,
    state: ThreadState,
    context: Context,
    given_facts: Mapping[str, Any] | None = None,
) -> list[Finding]:
    """Evaluate each rule. A facts function is called once, or not at all if `given_facts` stand in for it."""

    async def look_up(function: Function) -> dict[str, Any] | str:
        if given_facts is not None:
            return as_facts(given_facts)
        try:
            return as_facts(await invoke(bind(function, call, state, context, {})))
        except Exception as error:
            log.debug("The facts function %s failed", name_of(function), exc_info=True)
            return f"{name_of(function)} could not look up the facts: {cause(error)}"

    functions = distinct(rule.facts for rule in rules if rule.facts is not None)
    found = await asyncio.gather(*map(look_up, functions))
    findings = []
    for rule in rules:
        facts = {} if rule.facts is None else found[functions.index(rule.facts)]
        if isinstance(facts, str):
            findings.append(Finding(rule, error=facts))
        else:
            findings.append(await try_rule(rule, call, state, context, facts))
    return findings


async def try_rule(
    rule: Rule, call: Candidate, state: ThreadState, context: Context, facts: Mapping[str, Any]
) -> Finding:
    """Try one rule on facts that are already known."""
    try:
        if rule.when is None:
            holds = True
        elif isinstance(rule.when, str):
            args = with_decimals(call.schema, call.args)
            values = {"args": args, "facts": facts, "context": state.context, "usage": dict(state.usage)}
            holds = compiled(rule.when).holds(values)
        else:
            holds = await invoke(bind(rule.when, call, state, context, facts))
            if not isinstance(holds, bool):
                raise ValueError(f"it returned {type(holds).__name__}, not True or False")
    except Exception as error:
        log.debug("A rule's condition failed", exc_info=True)
        return Finding(rule, error=cause(error), facts=facts)
    return Finding(rule, holds=holds, facts=facts)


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
