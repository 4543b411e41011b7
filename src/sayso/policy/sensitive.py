"""`Sensitive`: the arguments and patterns that a policy keeps from leaving, and the check of those names."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from sayso import limits
from sayso.errors import quoted, suggest
from sayso.masking.patterns import compiled
from sayso.policy.names import Names
from sayso.policy.table import Table
from sayso.records import ToolInfo

_Path = tuple[str, ...]
_DEPTH = 8


def _can_be_compiled(pattern: str) -> str:
    compiled(pattern)
    return pattern


_Pattern = Annotated[
    str, StringConstraints(strict=True, max_length=limits.PATTERN_SIZE), AfterValidator(_can_be_compiled)
]


class Sensitive(Table):
    """What is masked in all that leaves sayso."""

    arguments: Names = ()
    """Names such as "password", or "card.number" for a field of an object. Lists on the way need no mention."""
    patterns: Annotated[
        tuple[_Pattern, ...],
        BeforeValidator(lambda given: (given,) if isinstance(given, str) else given),
        Field(max_length=limits.SENSITIVE_PATTERNS),
    ] = ()
    """Regular expressions in RE2's syntax. Whatever one matches is masked, in any text."""

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.arguments or self.patterns):
            raise ValueError("names nothing. Give arguments, patterns or both.")
        for name in self.arguments:
            if set(name) & set("*:[]") or any(not step or step.isdigit() for step in name.split(".")):
                raise ValueError(
                    f'{quoted(name)} is not the name of an argument. Write it as "password" or "cards.number", '
                    "with no tool, no wildcard and no position in a list."
                )
        return self


def unknown_arguments(sensitive: Sensitive, tools: Sequence[ToolInfo]) -> Iterator[str]:
    """A sentence for each name that none of these tools can have."""
    declared: set[str] = set()
    open_objects: set[str] = set()
    for tool in tools:
        for path, is_open in _paths(tool.args_schema, tool.args_schema):
            (open_objects if is_open else declared).update(
                ".".join(path[start:]) for start in range(len(path) or is_open)
            )
    for name in sensitive.arguments:
        if name.casefold() in map(str.casefold, declared):
            continue
        is_inside = any(name.casefold().startswith(f"{each}.".casefold()) for each in open_objects)
        advice = suggest(name, declared)
        # A tool that takes any argument may take this one, unless it looks like a slip for a declared name.
        if not is_inside and ("" not in open_objects or "Did you mean" in advice):
            yield f"no tool has an argument {quoted(name)}.{advice}"


def _paths(schema: Any, root: Any, path: _Path = (), seen: _Path = ()) -> Iterator[tuple[_Path, bool]]:
    """Each path that a JSON Schema declares. One at which it takes any key comes a second time, with `True`."""
    if not isinstance(schema, dict) or len(path) > _DEPTH:
        return
    inner = [
        schema.get("items"),
        *(each for key in ("allOf", "anyOf", "oneOf", "prefixItems") for each in schema.get(key, ())),
    ]
    if isinstance(reference := schema.get("$ref"), str) and reference not in seen:
        target, seen = root, (*seen, reference)
        for step in reference.split("/")[1:]:
            target = target.get(step) if isinstance(target, dict) else None
        inner.append(target)
    for each in inner:
        yield from _paths(each, root, path, seen)
    for name, each in schema.get("properties", {}).items():
        yield (*path, name), False
        yield from _paths(each, root, (*path, name), seen)
    is_untyped = schema.get("type", "object") == "object" and not ("properties" in schema or any(inner))
    if is_untyped or schema.get("additionalProperties", False) is not False or "patternProperties" in schema:
        yield path, True
