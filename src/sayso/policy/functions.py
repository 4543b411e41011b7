"""Calls the functions that users put in a policy: off the event loop, on copies, within a time limit."""

import asyncio
import inspect
import json
import re
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import asdict, is_dataclass, replace
from decimal import Decimal
from functools import partial
from inspect import Parameter
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from sayso.errors import SaysoError
from sayso.limits import CONTEXT_SIZE, check_json, mend
from sayso.policy.verdict import Candidate, ThreadState
from sayso.tools import calling
from sayso.tools.schema import with_decimals
from sayso.tools.tool import Context, is_context

TIME_LIMIT = 30.0
"""Seconds that a facts function, a `when` function or a breakpoint may take."""

SUPPLIED = ("args", "call", "context", "facts", "state", "usage")
"""Parameters that sayso fills by name. They win over a tool's arguments, so that no model can set them."""

Function = Callable[..., Any]


def name_of(function: Function) -> str:
    function = function.func if isinstance(function, partial) else function
    return str(getattr(function, "__name__", type(function).__name__))


def parameters(function: Function) -> list[Parameter]:
    return list(inspect.signature(function).parameters.values())


def wants_context(parameter: Parameter) -> bool:
    hint = parameter.annotation
    if isinstance(hint, str):  # not evaluated, since the name may be imported for type checkers alone
        return re.fullmatch(r"['\"]?(sayso\.)?Context( \| None)?['\"]?", hint) is not None
    return is_context(hint)


def needed_arguments(function: Function) -> set[str]:
    """The arguments that a call has to have for this function to be called."""
    return {
        each.name
        for each in parameters(function)
        if each.default is each.empty
        and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        and each.name not in SUPPLIED
        and not wants_context(each)
    }


def bind(
    function: Function, call: Candidate, state: ThreadState, context: Context, facts: Mapping[str, Any]
) -> Callable[[], Any]:
    """The function with each parameter filled by its name, or by its type if that is `Context`."""
    args = with_decimals(call.schema, call.args)
    supplied = dict(zip(SUPPLIED, (args, call, state.context, facts, state, state.usage), strict=True))
    values = args | supplied
    given = function.keywords if isinstance(function, partial) else {}
    positional: list[Any] = []
    named: dict[str, Any] = {}
    for each in parameters(function):
        if each.kind is each.VAR_KEYWORD:
            named = {key: deepcopy(item) for key, item in args.items() if key not in supplied} | named
        if each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
            continue
        if wants_context(each):
            value: Any = replace(context, context=deepcopy(dict(context.context)))
        elif each.name in values and each.name not in given:
            value = deepcopy(values[each.name])
        elif each.default is not each.empty:
            value = each.default
        else:
            raise ValueError(f"the call has no argument {each.name}")
        if each.kind is each.POSITIONAL_ONLY:
            positional.append(value)
        else:
            named[each.name] = value
    return partial(function, *positional, **named)


async def invoke(function: Callable[[], Any]) -> Any:
    """Call a sync or async function. Unless the caller is cancelled, any failure is an `Exception`."""
    limit = asyncio.timeout(TIME_LIMIT)
    try:
        async with limit:
            return await calling.call(function, is_async=inspect.iscoroutinefunction(function))
    except TimeoutError:
        if limit.expired():
            raise ValueError(f"it took more than {TIME_LIMIT:g} seconds") from None
        raise
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise ValueError("it was cancelled") from error


def as_facts(value: Any) -> dict[str, Any]:
    """What a facts function returned, as plain JSON that is the same each time for the same facts."""
    facts = json.loads(json.dumps(value, default=_plain))
    if not isinstance(facts, dict):
        raise ValueError(f"it returned {type(value).__name__}, not a dict")
    check_json(facts, "facts", CONTEXT_SIZE)
    return facts


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, BaseModel):
        return value.model_dump()
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    return to_jsonable_python(value)


def cause(error: Exception) -> str:
    """An exception as the end of a sentence that can be stored."""
    plain = type(error) is ValueError or isinstance(error, SaysoError)
    text = str(error) if plain else f"{type(error).__name__}: {error}"
    return mend(text[:500]).rstrip(".: ")
