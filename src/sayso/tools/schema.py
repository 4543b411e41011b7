"""Checks the arguments of a tool that is described only by a JSON Schema, such as an MCP tool."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from decimal import Decimal
from functools import cache, cached_property
from typing import Any
from urllib.parse import unquote

from pydantic import FiniteFloat, TypeAdapter

from sayso.errors import Invalid, quoted, suggest
from sayso.limits import ARGS_SIZE, check_json, mend
from sayso.tools.dialect import check_time, is_nullable, limited_time, matches_pattern, validator_for_tool

_MOST_PROBLEMS = 20
_NUMERAL = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")

ANY_KIND = frozenset({"string", "integer", "number", "boolean", "object", "array", "null"})
"""What a schema admits if it does not name a type."""

JsonPath = tuple[str | int, ...]


def check_args(schema: dict[str, Any], args: dict[str, Any]) -> dict[str, Any]:
    """A copy of `args` with the schema's defaults, or `Invalid` with the fields at fault.

    An object that lists its properties takes no others unless it says so: a misspelt optional argument
    would otherwise pass, and the tool run with the default. Nothing is fetched for a `$ref`.
    """
    check_shape(args)
    filled = deepcopy(args)
    try:
        with limited_time(args):
            walk = SchemaWalk(schema)
            walk.visit(schema, filled, (), fill=True)
            if problems := dict(walk.errors(args)) | walk.unknown:
                raise invalid_arguments(problems)
            # Defaults that are each valid can still break a rule about the whole, such as `oneOf`.
            return filled if filled == args or walk.fits(schema, filled) else deepcopy(args)
    except Invalid:
        raise
    except Exception as error:  # jsonschema raises all kinds of errors for a schema that is broken
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise Invalid(f"The tool's schema cannot be used ({cause}). Its author has to fix it.") from error


def convert_args(schema: dict[str, Any], args: dict[str, Any]) -> dict[str, Any]:
    """Like `check_args`, but text is converted where the schema wants a number, a boolean or other JSON.

    Many MCP clients send such values as text, and many servers accept them. Converting them here lets the
    policy and the reviewer see the values that the server will act on.
    """
    try:
        return check_args(schema, args)
    except Invalid as error:
        if not error.fields or error.code != "invalid":  # the schema or the size is at fault, not a value
            raise
    check_shape(args)
    walk = SchemaWalk(schema)
    with suppress(Exception), limited_time(args):  # if the schema is broken, `check_args` says so
        args = walk.map_text(schema, args, walk.as_wanted)
    return check_args(schema, args)


def check_shape(args: object) -> None:
    """Raise `Invalid` unless `args` is a JSON object within the limits."""
    if not isinstance(args, dict):
        raise invalid_arguments({"args": "must be an object of names and values"})
    check_json(args, "args", ARGS_SIZE)


def unknown_keys(schema: dict[str, Any], args: dict[str, Any]) -> dict[str, str]:
    """The dotted path of each key that the schema has no place for, with the nearest name."""
    walk = SchemaWalk(schema)
    walk.visit(schema, args, (), fill=False)
    return walk.unknown


def with_decimals(schema: Mapping[str, Any], args: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `args` with a `Decimal` for each numeral that stands as text where the schema has a number."""
    walk = SchemaWalk(dict(schema))
    with limited_time(args):
        read: dict[str, Any] = walk.map_text(walk.root, dict(args), walk.as_decimal)
    return read


def invalid_arguments(problems: Mapping[str, str]) -> Invalid:
    """The error for these problems, each under the dotted path of its field."""
    fields = {mend(path[:200]): mend(text) for path, text in list(problems.items())[:_MOST_PROBLEMS]}
    listed = " ".join(
        f"{quoted(path)}: {text}{'' if text[-1:] in '.?' else '.'}" for path, text in fields.items()
    )
    return Invalid(f"Invalid arguments. {listed}", fields=fields)


def dotted(path: Iterable[str | int]) -> str:
    return ".".join(map(str, path)) or "args"


class SchemaWalk:
    """One pass over a value beside its schema, which finds unknown keys and can fill in defaults."""

    def __init__(self, root: dict[str, Any]) -> None:
        self.root = root
        self.unknown: dict[str, str] = {}

    def visit(self, schema: Any, value: Any, path: JsonPath, *, fill: bool) -> None:
        if isinstance(value, dict):
            self._object(list(self._parts(schema, value)), value, path, fill)
        elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
            for part in self._parts(schema, value):
                for index, item in enumerate(value):
                    self.visit(_of_item(part, index), item, (*path, index), fill=fill)

    def map_text(self, schema: Any, value: Any, convert: Callable[[Any, str], Any]) -> Any:
        """A copy of `value` in which each text is replaced by `convert(its schema, the text)`."""
        if isinstance(value, str):
            value = convert(schema, value)
        if not isinstance(value, dict | list):
            return value
        items = {
            step: self.map_text(part, value[step], convert) for step, part in self.children(schema, value)
        }
        return items if isinstance(value, dict) else list(items.values())

    def children(self, schema: Any, value: Any) -> Iterator[tuple[Any, Any]]:
        """Each key of an object, or each index of an array, with the schema that applies there."""
        parts = list(self._parts(schema, value))
        if isinstance(value, dict):
            return ((key, {"allOf": [_of_key(part, key) for part in parts]}) for key in value)
        return ((index, {"allOf": [_of_item(part, index) for part in parts]}) for index in range(len(value)))

    def as_decimal(self, schema: Any, text: str) -> Decimal | str:
        return Decimal(text) if _NUMERAL.fullmatch(text) and self._takes_a_number(schema) else text

    def as_wanted(self, schema: Any, text: str) -> Any:
        """The value that the text spells, if the schema has a place for that and none for text."""
        kinds = self.kinds(schema)
        for kind, parse in _parsers().items():
            if kind in kinds and "string" not in kinds:
                with suppress(ValueError, RecursionError):
                    value = parse(text)
                    if self._validator.is_type(value, kind):
                        return value
        return text

    def kinds(self, schema: Any) -> set[str]:
        """The JSON types that the schema admits."""
        kinds = set(ANY_KIND)
        if not isinstance(schema, dict):
            return kinds
        if named := schema.get("type"):
            kinds = {named} if isinstance(named, str) else set(named)
            kinds |= {"integer"} if "number" in kinds else set()
        if choices := [schema["const"]] if "const" in schema else schema.get("enum"):
            is_type = self._validator.is_type
            kinds = {kind for kind in kinds if any(is_type(each, kind) for each in choices)}
        for part in (*schema.get("allOf", ()), self._target(schema)):
            kinds &= self.kinds(part)
        for branches in filter(None, (schema.get("anyOf"), schema.get("oneOf"))):
            kinds &= {kind for each in branches for kind in self.kinds(each)}
        return kinds | {"null"} if is_nullable(schema) else kinds

    def _takes_a_number(self, schema: Any) -> bool:
        """Whether the schema admits "number". An "integer" does not count: in an `int | str`, "007" is an id."""
        if not isinstance(schema, dict):
            return False
        inner = [each for word in ("allOf", "anyOf", "oneOf") for each in schema.get(word, ())]
        return "number" in schema.get("type", ()) or any(
            map(self._takes_a_number, [*inner, self._target(schema)])
        )

    def _object(self, parts: list[dict[str, Any]], value: dict[str, Any], path: JsonPath, fill: bool) -> None:
        known: dict[str, list[Any]] = {}
        for part in parts:
            for key, child in part.get("properties", {}).items():
                known.setdefault(key, []).append(child)
                has_default = fill and key not in value and isinstance(child, dict) and "default" in child
                if has_default and self.fits(child, child["default"]):
                    value[key] = deepcopy(child["default"])
        others = [
            p[word] for p in parts for word in ("additionalProperties", "unevaluatedProperties") if word in p
        ]
        listed = bool(known) or (not path and any("properties" in part for part in parts))
        closed = False in others or (listed and not others)
        patterns = [each for part in parts for each in part.get("patternProperties", {}).items()]
        for key, item in value.items():
            schemas = known.get(key) or [
                child for pattern, child in patterns if matches_pattern(pattern, key)
            ]
            if schemas or not closed:
                if isinstance(item, dict | list):
                    self.visit({"allOf": schemas or others}, item, (*path, key), fill=fill)
            elif len(self.unknown) < _MOST_PROBLEMS:
                self.unknown[dotted((*path, key))] = f"is not a known name.{suggest(key, known)}"

    def _parts(self, schema: Any, value: Any) -> Iterator[dict[str, Any]]:
        """The schema, and each schema within it that applies to the same value, as through `allOf` or `$ref`."""
        if not isinstance(schema, dict):
            return
        yield schema
        more = [*schema.get("allOf", ()), self._target(schema)]
        if "if" in schema:
            more.append(schema.get("then" if self.fits(schema["if"], value) else "else"))
        more += [child for key, child in schema.get("dependentSchemas", {}).items() if key in value]
        more += [self._branch(schema[word], value) for word in ("anyOf", "oneOf") if word in schema]
        for each in more:
            yield from self._parts(each, value)

    def _target(self, schema: dict[str, Any]) -> Any:
        """What its `$ref` names, if it has one that points into the root."""
        check_time()
        if schema.get("$ref", "").partition("/")[0] != "#":
            return None
        target: Any = self.root
        for step in unquote(schema["$ref"]).split("/")[1:]:
            target = target[
                int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")
            ]
        return target

    def _branch(self, branches: list[Any], value: Any) -> Any:
        """The alternative that the value was most likely meant for."""
        kind = "object" if isinstance(value, dict) else "array"
        able = [each for each in branches if isinstance(each, dict) and kind in each.get("type", kind)]
        if len(able) < 2:
            return able[0] if able else None

        def distance(branch: Any) -> tuple[bool, int]:
            parts = list(self._parts(branch, value))
            names = {key for part in parts for key in part.get("properties", ())}
            strangers = len(value.keys() - names) if names and isinstance(value, dict) else 0
            return not self.fits(branch, value), strangers

        return min(able, key=distance)

    def fits(self, schema: Any, value: Any) -> bool:
        return bool(self._validator.evolve(schema=schema).is_valid(value))

    def errors(self, value: Any) -> Iterator[tuple[str, str]]:
        from jsonschema.exceptions import best_match

        for _, found in zip(range(_MOST_PROBLEMS), self._validator.iter_errors(value), strict=False):
            error = best_match([found])
            path = tuple(error.absolute_path)
            if error.validator == "required":
                missing = (key for key in error.validator_value if key not in error.instance)
                yield from ((dotted((*path, key)), "is required") for key in missing)
            elif error.validator != "additionalProperties" or not self.unknown:
                text = error.message
                yield dotted(path), text if len(text) <= 300 else f"{text[:100]}…{text[-200:]}"

    @cached_property
    def _validator(self) -> Any:
        return validator_for_tool(self.root)


def _of_item(schema: dict[str, Any], index: int) -> Any:
    rest = schema.get("items")
    first = rest if isinstance(rest, list) else schema.get("prefixItems", [])
    return first[index] if index < len(first) else rest


def _of_key(schema: dict[str, Any], key: str) -> Any:
    patterns = schema.get("patternProperties", {}).items()
    other = next(
        (child for pattern, child in patterns if matches_pattern(pattern, key)),
        schema.get("additionalProperties"),
    )
    return schema.get("properties", {}).get(key, other)


@cache
def _parsers() -> dict[str, Callable[[str], Any]]:
    """How to read each JSON type from text, in the order in which they are tried."""
    return {
        "integer": TypeAdapter(int).validate_python,
        "number": TypeAdapter(FiniteFloat).validate_python,
        "boolean": TypeAdapter(bool).validate_python,
        **dict.fromkeys(("object", "array", "null"), json.loads),
    }
