"""Reads what a person types as a value of the type that the argument's schema wants."""

import json
from contextlib import suppress
from typing import Any

from sayso.tools.decimals import Numeral, read_number
from sayso.tools.schema import ANY_KIND, SchemaWalk

_WORDS = {"true": True, "false": False, "null": None, "none": None}
_KINDS = {str: "string", bool: "boolean", list: "array", dict: "object", type(None): "null"}
"""Any other JSON value is a number, and a schema that admits a "number" also admits an "integer"."""


def parse(text: str, schema: dict[str, Any], key: str) -> Any:
    """The argument `key` as typed: text where text is wanted, and otherwise JSON.

    What is neither stays text, for validation to refuse by name.
    """
    wanted = set(ANY_KIND)
    with suppress(Exception):  # if the schema is broken, validation says so
        wanted = SchemaWalk(schema).kinds(schema["properties"][key])
    takes_text = "string" in wanted and wanted != ANY_KIND
    if wanted == {"string"}:
        return text
    if not takes_text and (word := text.strip().lower()) in _WORDS:
        return _WORDS[word]
    try:
        value = json.loads(text, parse_float=read_number)
    except (ValueError, RecursionError):
        return text
    if takes_text and isinstance(value, Numeral) and value.is_rounded:
        return text  # a Decimal with more digits than a float holds
    return text if takes_text and _KINDS.get(type(value), "integer") not in wanted else value


def typed(value: Any, schema: dict[str, Any], key: str, indent: int | None = None) -> str:
    """What a person would type to get `value`."""
    if isinstance(value, str) and parse(value, schema, key) == value:
        return value
    return json.dumps(value, ensure_ascii=False, indent=indent)
