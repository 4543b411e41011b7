"""Rewrites a tool's JSON Schema into a form that a provider takes.

The result only guides the model, because the gate checks every call against the tool's real schema. So it may allow
more than the real one, and a constraint that cannot be sent as a keyword is put into the description.
"""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import unquote

from sayso.agents.models.dialects import Dialect

Schema = dict[str, Any]

_MOST_EXPANSIONS = 500
"""References that are written out in one schema. Definitions that refer to each other can multiply without end."""
_DEEPEST = 8
"""References that are written out inside each other."""
_MOST_REPEATS = 200
"""llama.cpp writes a grammar rule for each item or character that a bound allows, and refuses too many rules."""

_UNIONS = ("anyOf", "oneOf")
_HOLDS_ONE = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
_HOLDS_A_LIST = ("allOf", *_UNIONS, "prefixItems")
_HOLDS_A_TABLE = ("properties", "patternProperties", "$defs", "definitions")
_LENGTHS = ("minLength", "maxLength", "minItems", "maxItems")
_CONSTRAINTS = (
    *_LENGTHS, "pattern", "format", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf",
    "uniqueItems", "prefixItems",
)  # fmt: skip
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_ANTHROPIC_KEY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")


def adapt(schema: Schema, dialect: Dialect | None) -> Schema:
    """The schema for a model of this dialect. `schema` itself is left as it is."""
    if dialect is None:
        return schema
    schema = _everywhere(schema, _in_current_draft)
    references = _References(schema)
    schema = _as_one_object(schema, references)
    if dialect == "anthropic":
        schema = _with_plain_keys(schema)
    elif dialect == "compatible":
        schema = _everywhere(schema, _for_a_grammar)
    elif dialect in ("google", "ollama"):
        schema = _everywhere(references.written_out(schema), _with_basic_keywords)
        schema = _everywhere(schema, _for_google) if dialect == "google" else _for_ollama(schema)
    return schema


def _with_parts(schema: Schema, change: Callable[[Any], Any]) -> Schema:
    """A copy in which `change` has been applied to each schema directly inside."""
    copy = dict(schema)
    for key, value in schema.items():
        if key in (*_HOLDS_A_LIST, "items") and isinstance(value, list):
            copy[key] = [change({} if each is True else each) for each in value]
        elif key in _HOLDS_A_TABLE and isinstance(value, dict):
            copy[key] = {
                name: change({} if it is True else it) for name, it in value.items() if it is not False
            }
        elif key in _HOLDS_ONE:
            copy[key] = change(value)
    return copy


def _everywhere(schema: Any, change: Callable[[Schema], Schema]) -> Any:
    """Applies `change` to every level of a schema, the innermost first."""
    if not isinstance(schema, dict):
        return schema
    return change(_with_parts(schema, lambda part: _everywhere(part, change)))


def _described(schema: Schema, remark: str) -> Schema:
    return schema | {"description": f"{schema.get('description') or ''} {remark}".strip()}


def _without(schema: Schema, keys: Iterable[str]) -> Schema:
    unwanted = set(keys)
    return {key: value for key, value in schema.items() if key not in unwanted}


def _in_words(schema: Schema, keys: Iterable[str]) -> Schema:
    """Moves these keywords into the description."""
    if not (moved := {key: schema[key] for key in keys if key in schema}):
        return schema
    return _described(_without(schema, moved), f"Has to fit {json.dumps(moved, ensure_ascii=False)}.")


def _any_of(options: Iterable[Any]) -> Schema:
    distinct = list({json.dumps(each): each for each in options if isinstance(each, dict)}.values())
    return {"anyOf": distinct} if len(distinct) > 1 else distinct[0] if distinct else {}


def _types(schema: Schema) -> list[str]:
    kind = schema.get("type", [])
    return kind if isinstance(kind, list) else [kind]


def _in_current_draft(schema: Schema) -> Schema:
    """Anthropic takes only draft 2020-12, and OpenAI and Google refuse an array with no `items`."""
    schema = _without(schema, ["$schema"])
    if isinstance(schema.get("items"), list):
        schema["prefixItems"], schema["items"] = schema["items"], schema.pop("additionalItems", None)
    if "array" in _types(schema) and not isinstance(schema.get("items"), dict):
        if schema.get("items") is False:
            schema["maxItems"] = len(schema.get("prefixItems", ()))
        schema["items"] = _any_of(schema.get("prefixItems", ()))
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    return schema if isinstance(schema.get("required"), list) else _without(schema, ["required"])


class _References:
    """Follows the `$ref`s of one schema."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._left = _MOST_EXPANSIONS

    def follow(self, schema: Schema, above: tuple[str, ...]) -> tuple[Schema, tuple[str, ...]]:
        """The schema with the target of its `$ref` in its place, and `above` with the references followed.

        Of a target that is among those `above`, or past a limit, only the type is kept.
        """
        while isinstance(reference := schema.get("$ref"), str):
            target = self._target(reference)
            self._left -= 1
            if reference in above or len(above) >= _DEEPEST or self._left < 0:
                target = {"type": target["type"]} if "type" in target else {}
            schema, above = target | _without(schema, ["$ref"]), (*above, reference)
        return schema, above

    def written_out(self, schema: Any, above: tuple[str, ...] = ()) -> Any:
        """The schema with no references at any level."""
        if not isinstance(schema, dict):
            return schema
        whole, above = self.follow(schema, above)
        return _with_parts(_without(whole, ["$defs", "definitions"]), lambda it: self.written_out(it, above))

    def _target(self, reference: str) -> Schema:
        start, *steps = unquote(reference).split("/")
        target: Any = self._root if start == "#" else {}
        for step in steps:
            table = {str(at): each for at, each in enumerate(target)} if isinstance(target, list) else target
            target = (
                table.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(table, dict) else None
            )
        return target if isinstance(target, dict) else {}


def _merged(first: Schema, second: Schema) -> Schema:
    """One schema for what `allOf` says of two. Where they differ, the first counts."""
    merged = second | first
    if "properties" in merged:
        ours, theirs = first.get("properties", {}), second.get("properties", {})
        merged["properties"] = {key: _merged(ours.get(key, {}), theirs.get(key, {})) for key in ours | theirs}
    if "required" in merged:
        merged["required"] = list(dict.fromkeys([*first.get("required", ()), *second.get("required", ())]))
    return merged


def _as_one_object(schema: Schema, references: _References, above: tuple[str, ...] = ()) -> Schema:
    """Every provider wants a plain object at the root. A union becomes one object with all its properties."""
    schema, above = references.follow(schema, above)

    def parts(key: str) -> list[Schema]:
        return [_as_one_object(it, references, above) for it in schema.get(key, ()) if isinstance(it, dict)]

    root = _without(schema, ["allOf", *_UNIONS])
    for part in parts("allOf"):
        root = _merged(root, part)
    for options in filter(None, map(parts, _UNIONS)):
        keys = dict.fromkeys(key for option in options for key in option["properties"])
        properties = {key: _any_of(option["properties"].get(key) for option in options) for key in keys}
        needs = [option.get("required", []) for option in options]
        always = [key for key in needs[0] if all(key in each for each in needs)]
        root = _merged(root, {"properties": properties, "required": always})
        if any(set(each) != set(always) for each in needs):
            root = _described(
                root, f"Give one of these sets of arguments: {json.dumps(needs, ensure_ascii=False)}."
            )
    root = _in_words(root, ["not", "enum", "const", "if", "then", "else"])
    return root | {"type": "object", "properties": root.get("properties", {})}


def _with_plain_keys(root: Schema) -> Schema:
    """Anthropic refuses a property with a name such as `$filter`, but lets the model send one that is not listed."""
    odd = {key: value for key, value in root["properties"].items() if not _ANTHROPIC_KEY.fullmatch(key)}
    if not odd:
        return root
    required = root.get("required", [])
    more = {"properties": odd, "required": [key for key in required if key in odd]}
    root = _described(root, f"It also takes these arguments: {json.dumps(more, ensure_ascii=False)}.")
    return _without(root, ["additionalProperties"]) | {
        "properties": _without(root["properties"], odd),
        "required": [key for key in required if key not in odd],
    }


def _for_a_grammar(schema: Schema) -> Schema:
    r"""Local servers turn a schema into a grammar. llama.cpp refuses a pattern with no anchors, or with `\d`."""
    large = [key for key in _LENGTHS if schema.get(key, 0) > _MOST_REPEATS]
    schema = _in_words(schema, ["pattern", "not", *large])
    if not schema.keys() & {"type", "$ref", "enum", "const", "properties", *_HOLDS_A_LIST, "required"}:
        # Some versions refuse a schema that has only a description, and others read it as an object.
        return schema and schema | {
            "type": ["string", "number", "boolean", "object", "array", "null"],
            "items": {},
        }
    return schema


def _with_basic_keywords(schema: Schema) -> Schema:
    """The clients of Google and Ollama drop or misread most keywords, and know one `type` or an `anyOf`."""
    for part in schema.pop("allOf", ()):
        schema = _merged(schema, part or {})
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if "enum" in schema:
        schema["enum"] = [each for each in schema["enum"] if each is not None]
        schema.setdefault("type", list(dict.fromkeys(_TYPES[type(each)] for each in schema["enum"])))
    schema = _in_words(schema, _CONSTRAINTS)
    types, options = _types(schema), [each for key in _UNIONS for each in schema.pop(key, ()) if each]
    if "properties" in schema and not types:
        types = ["object"]
    if types and not (options and "properties" not in schema and types == ["object"]):
        options = [_of_type(schema, kind) for kind in types]
    options = [each for option in options for each in option.get("anyOf", [option])]
    typed = _any_of(each for each in options if each.get("type") != "null")
    nullable = [each for each in options if each.get("type") == "null"]
    about = [schema.get("description"), typed.get("description"), "May be null." if nullable else None]
    if schema.get("default") is not None:
        about.append(f"Default: {json.dumps(schema['default'], ensure_ascii=False)}.")
    return (
        _described(_without(typed, ["description"]), " ".join(filter(None, about))) if any(about) else typed
    )


def _of_type(schema: Schema, kind: str) -> Schema:
    """What the schema says about values of one type."""
    keys = {"array": ["items"], "object": ["properties", "required"]}.get(kind, ["enum"])
    return {"type": kind} | {key: schema[key] for key in keys if key in schema}


def _for_google(schema: Schema) -> Schema:
    """Gemini takes an `enum` of strings only, and its client guesses at objects unless it is told."""
    if not all(isinstance(each, str) and each for each in schema.get("enum", ())):
        schema = _in_words(schema, ["enum"])
    if schema.get("type") == "array":
        items = schema.get("items") or {}
        if "anyOf" in items:  # the client would keep only the last
            schema = _described(schema, f"Each item has to fit {json.dumps(items, ensure_ascii=False)}.")
        schema["items"] = items
    if schema.get("type") == "object":
        properties = _without(schema.get("properties", {}), ["$ref"])  # the client would try to follow it
        if "$ref" in schema.get("properties", {}):
            schema = _described(schema, f"It also takes $ref: {json.dumps(schema['properties']['$ref'])}.")
        required = [key for key in schema.get("required", ()) if key in properties]
        # The client takes an inner property for required if it has no default, and an empty object for a string.
        optional = {
            key: value | {"default": None} for key, value in properties.items() if key not in required
        }
        schema |= {"properties": properties | optional, "required": required}
        schema |= {} if properties else {"additionalProperties": True}
    return schema


def _for_ollama(root: Schema) -> Schema:
    """Of each argument, Ollama's client sends only `type`, `items`, `enum` and `description`."""

    def flat(schema: Schema) -> Schema:
        types = list(dict.fromkeys(each["type"] for each in schema.get("anyOf", ()) if "type" in each))
        if types:
            schema = schema | {"type": types if len(types) > 1 else types[0]}
        return _in_words(schema, ["anyOf", "properties", "required"])

    return root | {"properties": {key: flat(value) for key, value in root["properties"].items()}}
