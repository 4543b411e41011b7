"""Turns the values with which Python code calls a function into the JSON that people see and approve."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any, get_args

from pydantic_core import PydanticSerializationError

from sayso import limits
from sayso.errors import Invalid, quoted
from sayso.tools.arguments import as_shown
from sayso.tools.functions import ToolFunction

_UNTYPED = (Any, object, dict, list, tuple)


def by_name(function: ToolFunction, args: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    """The values of a Python call, each under its parameter's name. A wrong call raises `TypeError`, as usual."""
    signature = inspect.signature(function.original)
    named: dict[str, Any] = {}
    for name, value in signature.bind(*args, **keywords).arguments.items():
        is_keywords = signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
        named |= value if is_keywords else {name: value}
    return named


def split(function: ToolFunction, values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments as JSON, and the objects such as `self` that go to the function unseen."""
    if not isinstance(values, Mapping):
        raise Invalid(
            f'The arguments should be a dict, as in {{"order": "A-7"}}, not a {type(values).__name__}.'
        )
    kinds = {each.name: each.annotation for each in function.parameters}
    unseen = {name: value for name, value in values.items() if name in function.unseen}
    seen = {
        name: _json(name, value, kinds.get(name, Any)) for name, value in values.items() if name not in unseen
    }
    return seen, unseen


def _json(name: str, value: Any, kind: Any) -> Any:
    """Only a parameter's type can turn JSON back into an object, so one with no type takes JSON alone."""
    try:
        if kind in _UNTYPED or Any in get_args(kind):
            limits.check_json(value, name, limits.ARGS_SIZE)
        return as_shown(list(value) if isinstance(value, Iterator) else value)
    except (Invalid, PydanticSerializationError, RecursionError) as error:
        if isinstance(error, Invalid) and error.code == "too_large":
            raise
        problem = (
            "cannot be shown to a person as JSON and read back. Give its parameter a type, or pass plain JSON"
        )
        raise Invalid(f"{quoted(name)} {problem}.", fields={name: problem}) from error
