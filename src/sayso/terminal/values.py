"""From what a person types to a value of the type that a schema wants."""

import json
from decimal import Decimal
from typing import Any

_WORDS = {"true": True, "false": False, "null": None, "none": None}
_TYPES = {
    str: {"string"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number", "integer"},
    list: {"array"},
    dict: {"object"},
    type(None): {"null"},
}


def parse(text: str, schema: dict[str, Any], key: str) -> Any:
    """The argument `key` as typed: text where text is wanted, and otherwise JSON.

    What is neither stays text, for validation to refuse by name.
    """
    wanted = _types(schema.get("properties", {}).get(key), schema)
    if wanted == {"string"}:
        return text
    if "string" not in wanted and (word := text.strip().lower()) in _WORDS:
        return _WORDS[word]
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    if "string" in wanted and isinstance(value, float) and Decimal(text) != Decimal(repr(value)):
        return text  # a Decimal with more digits than a float holds
    return text if "string" in wanted and not wanted & _TYPES[type(value)] else value


def typed(value: Any, schema: dict[str, Any], key: str, indent: int | None = None) -> str:
    """What a person would type to get `value`."""
    if isinstance(value, str) and parse(value, schema, key) == value:
        return value
    return json.dumps(value, ensure_ascii=False, indent=indent)


def _types(schema: Any, root: dict[str, Any], seen: tuple[str, ...] = ()) -> set[str]:
    if not isinstance(schema, dict):
        return set()
    if "type" in schema:
        return set(schema["type"]) if isinstance(schema["type"], list) else {schema["type"]}
    if "enum" in schema:
        return {name for each in schema["enum"] for name in _TYPES[type(each)]}
    if (ref := schema.get("$ref")) and ref not in seen:
        target = root.get("$defs", root.get("definitions", {})).get(ref.rpartition("/")[2])
        return _types(target, root, (*seen, ref))
    parts = [each for word in ("anyOf", "oneOf", "allOf") for each in schema.get(word, ())]
    return {name for each in parts for name in _types(each, root, seen)}
