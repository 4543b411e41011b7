"""Reads a function's parameters, with types that pydantic can work with."""

import inspect
import sys
from collections.abc import Iterable, Iterator
from inspect import Parameter
from types import SimpleNamespace, UnionType
from typing import Any, Union, Unpack, get_args, get_origin, get_type_hints, is_typeddict

import typing_extensions

from sayso.errors import ConfigError, quoted
from sayso.tools.arguments import HIDDEN
from sayso.tools.tool import Context

# For a module that imports sayso only under TYPE_CHECKING.
_ASSUMED = {"Context": Context, "sayso": SimpleNamespace(Context=Context)}


def parameters_of(function: Any, body: Any, name: str) -> Iterator[Parameter]:
    """`body` is the code behind `function`, in whose module any annotation in quotes is looked up."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"Tool {quoted(name)} has no signature to read. Wrap it in a function.") from error
    source = inspect.unwrap(body)
    module = sys.modules.get(getattr(source, "__module__", ""))
    scope = _ASSUMED | getattr(source, "__globals__", getattr(module, "__dict__", {}))
    bound = getattr(function, "keywords", ())
    for each in signature.parameters.values():
        # One at a time, so that a return type imported only for type checkers does no harm.
        written = Any if each.annotation is each.empty or each.name in bound else each.annotation
        try:
            kind = get_type_hints(SimpleNamespace(__annotations__={"": written}), scope, include_extras=True)[
                ""
            ]
            kind = _usable(kind, {})
        except Exception as error:
            raise ConfigError(
                f"Tool {quoted(name)}: the type of {quoted(each.name)} cannot be resolved ({error}). "
                "Define or import it at the top of the module."
            ) from error
        if each.kind is each.VAR_KEYWORD and get_origin(kind) is Unpack:
            (keys,) = get_args(kind)
            for key, hint in get_type_hints(keys).items():
                default = each.empty if key in keys.__required_keys__ else HIDDEN
                yield Parameter(key, each.KEYWORD_ONLY, default=default, annotation=hint)
        else:
            yield each.replace(annotation=kind)


def _usable(kind: Any, copies: dict[Any, Any]) -> Any:
    """Pydantic checks an `Iterable` only as it is read, and refuses `typing.TypedDict` before Python 3.12."""
    if is_typeddict(kind) and sys.version_info < (3, 12):
        if kind not in copies:
            hints = get_type_hints(kind, include_extras=True)
            marked = {
                k: v if k in kind.__required_keys__ else typing_extensions.NotRequired[v]
                for k, v in hints.items()
            }
            copy = copies[kind] = typing_extensions.TypedDict(kind.__name__, marked)  # type: ignore[operator]
            copy.__doc__ = kind.__doc__
            copy.__annotations__.update({key: _usable(hint, copies) for key, hint in marked.items()})
        return copies[kind]
    origin, inner = get_origin(kind), get_args(kind)
    usable = tuple(_usable(each, copies) for each in inner)
    if origin is Iterable:
        return list[usable]  # type: ignore[valid-type]
    if all(new is old for new, old in zip(usable, inner, strict=True)):
        return kind
    return (Union if origin is UnionType else origin)[usable if len(usable) > 1 else usable[0]]
