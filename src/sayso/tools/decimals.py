"""Keeps the digits of a number that a person wrote, where a float would change them.

The ledger stores plain JSON, in which a decimal is text. So a number is read with its digits attached, and
becomes text or a float once it is known what it is for.
"""

import math
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

from sayso.limits import DEPTH, DIGITS

Schema = dict[str, Any]


class Numeral(float):
    """A float that remembers how it was written."""

    written: Decimal

    @property
    def is_rounded(self) -> bool:
        return Decimal(repr(self)) != self.written


def read_number(text: str) -> float:
    """The `parse_float` for JSON that a person wrote."""
    number = Numeral(text)
    if repr(number) == text or math.isinf(number):
        return float(number)
    try:
        number.written = Decimal(text)
    except ArithmeticError:
        raise ValueError("a number's exponent is too large") from None
    return number


def keep_digits(value: Any, schema: Schema | None = None, converted: Any = None) -> Any:
    """`value` with each `Numeral` and `Decimal` as plain JSON: as text, unless a float serves as well.

    `converted` is what the tool has made of `value`. Where that is text, even trailing zeros are kept.
    """

    def walk(value: Any, schemas: list[Any], converted: Any, depth: int) -> Any:
        if isinstance(value, Numeral | Decimal):
            return _plain(value, types_of(schemas, root), as_text=isinstance(converted, str))
        if not isinstance(value, dict | list | tuple):
            return value
        if depth > DEPTH:
            raise RecursionError
        options = list(_options(schemas, root))
        if isinstance(value, dict):
            known = converted if isinstance(converted, dict) else {}
            return {
                key: walk(it, _of_key(options, key), known.get(key), depth + 1) for key, it in value.items()
            }
        items = (
            converted if isinstance(converted, list) and len(converted) == len(value) else [None] * len(value)
        )
        return [walk(it, _of_item(options, index), items[index], depth + 1) for index, it in enumerate(value)]

    root = schema or {}
    try:
        return walk(value, [root], converted, 0)
    except RecursionError:
        return value  # the check of the limits refuses it


def _plain(number: Numeral | Decimal, types: set[str], *, as_text: bool) -> Any:
    exact = number.written if isinstance(number, Numeral) else number
    if not exact.is_finite():
        return math.nan  # the check of the limits refuses it
    if types & {"integer", "number"} == {"integer"} and exact.adjusted() < DIGITS:
        return int(exact) if exact == exact.to_integral_value() else str(exact)
    if types and "string" not in types:
        return float(exact)
    if isinstance(number, Decimal):
        return str(exact)
    if "number" in types:  # and text too, as the schema of a `Decimal` says
        return str(exact) if as_text or number.is_rounded else float(number)
    # Some programs print each float with 17 digits, and mean no more by it than the float.
    is_float = not number.is_rounded or Decimal(f"{number:.17g}") == exact
    return float(number) if types or is_float else str(exact)


def types_of(schemas: Iterable[Any], root: Schema) -> set[str]:
    """The JSON types that any of these parts of `root` takes. It is empty if they do not say."""
    found: set[str] = set()
    for option in _options(schemas, root):
        declared = option.get("type") or [
            name for each in option.get("enum", ()) for name in json_types(each)
        ]
        found |= {declared} if isinstance(declared, str) else set(declared)
    return found


def json_types(value: Any) -> set[str]:
    """The types of a schema that this value could pass for."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return {"integer", "number"}
    return {{str: "string", bool: "boolean", list: "array", dict: "object"}.get(type(value), "null")}


def _options(schemas: Iterable[Any], root: Schema, seen: tuple[str, ...] = ()) -> Iterator[Schema]:
    """These schemas, and all that they combine or refer to."""
    for schema in schemas:
        if isinstance(schema, dict):
            yield schema
            for word in ("anyOf", "oneOf", "allOf"):
                yield from _options(schema.get(word, ()), root, seen)
            if (ref := schema.get("$ref")) and ref not in seen:
                target = (root.get("$defs") or root.get("definitions") or {}).get(ref.rpartition("/")[2])
                yield from _options([target], root, (*seen, ref))


def _of_key(options: list[Schema], key: str) -> list[Any]:
    return [each.get("properties", {}).get(key, each.get("additionalProperties")) for each in options]


def _of_item(options: list[Schema], index: int) -> list[Any]:
    return [next(iter(each.get("prefixItems", ())[index : index + 1]), each.get("items")) for each in options]
