"""Reads what a person types as a value of the type that the argument's schema wants."""

import json
from typing import Any

from sayso.tools.decimals import Numeral, json_types, read_number, types_of

_WORDS = {"true": True, "false": False, "null": None, "none": None}


def parse(text: str, schema: dict[str, Any], key: str) -> Any:
    """The argument `key` as typed: text where text is wanted, and otherwise JSON.

    What is neither stays text, for validation to refuse by name.
    """
    wanted = types_of([schema.get("properties", {}).get(key)], schema)
    if wanted == {"string"}:
        return text
    if "string" not in wanted and (word := text.strip().lower()) in _WORDS:
        return _WORDS[word]
    try:
        value = json.loads(text, parse_float=read_number)
    except (ValueError, RecursionError):
        return text
    if "string" in wanted and isinstance(value, Numeral) and value.is_rounded:
        return text  # a Decimal with more digits than a float holds
    return text if "string" in wanted and not wanted & json_types(value) else value


def typed(value: Any, schema: dict[str, Any], key: str, indent: int | None = None) -> str:
    """What a person would type to get `value`."""
    if isinstance(value, str) and parse(value, schema, key) == value:
        return value
    return json.dumps(value, ensure_ascii=False, indent=indent)
