"""Keeps the digits of a number that a person wrote, where a float would change them.

The ledger stores plain JSON, in which a decimal is text. So a number is read with its digits attached, and
becomes text or a float once it is known what it is for.
"""

import math
from decimal import Decimal
from typing import Any

from sayso.limits import DIGITS
from sayso.tools.dialect import limited_time
from sayso.tools.schema import ANY_KIND, SchemaWalk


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


def keep_digits(value: Any, schema: dict[str, Any] | None = None, converted: Any = None) -> Any:
    """`value` with each `Numeral` and `Decimal` as plain JSON: as text, unless a float serves as well.

    `converted` is what the tool has made of `value`. Where that is text, even trailing zeros are kept.
    """
    walk = SchemaWalk(schema or {})

    def copy(value: Any, schema: Any, converted: Any) -> Any:
        if isinstance(value, Numeral | Decimal):
            return _plain(value, walk.kinds(schema), as_text=isinstance(converted, str))
        if not isinstance(value, dict | list | tuple):
            return value
        known = dict(enumerate(converted)) if isinstance(converted, list) else converted
        known = known if isinstance(known, dict) else {}
        items = {
            step: copy(value[step], part, known.get(step)) for step, part in walk.children(schema, value)
        }
        return items if isinstance(value, dict) else list(items.values())

    try:
        with limited_time(value):
            return copy(value, schema, converted)
    except Exception:  # the value is nested too deeply, or the schema is broken: validation says which
        return value


def _plain(number: Numeral | Decimal, kinds: set[str], *, as_text: bool) -> Any:
    exact = number.written if isinstance(number, Numeral) else number
    if not exact.is_finite():
        return math.nan  # the check of the limits refuses it
    if kinds & {"integer", "number"} == {"integer"} and exact.adjusted() < DIGITS:
        return int(exact) if exact == exact.to_integral_value() else str(exact)
    if "string" not in kinds:
        return float(exact)
    if isinstance(number, Decimal):
        return str(exact)
    if kinds == ANY_KIND:
        # Some programs print each float with 17 digits, and mean no more by it than the float.
        return str(exact) if number.is_rounded and Decimal(f"{number:.17g}") != exact else float(number)
    # The schema of a `Decimal` takes a number or text.
    return str(exact) if "number" in kinds and (as_text or number.is_rounded) else float(number)
