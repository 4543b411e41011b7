"""JSON Schema as tools really write it: with OpenAPI's keywords, and with parts that could take for ever to check."""

import math
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from typing import Any

from pydantic_core import SchemaError, SchemaValidator, core_schema

from sayso.errors import Invalid
from sayso.limits import SCHEMA_SECONDS, SCHEMA_SECONDS_PER_MILLION

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


@contextmanager
def limited_time(args: object) -> Iterator[None]:
    """Make `check_time` raise once the block has used more processor time than arguments of this size need."""
    seconds = SCHEMA_SECONDS + SCHEMA_SECONDS_PER_MILLION * len(repr(args)) / 1e6
    token = _deadline.set(time.thread_time() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def check_time() -> None:
    """Called at each step into a schema. References that fan out make a small schema take countless steps."""
    if time.thread_time() > _deadline.get():
        raise Invalid(
            "Checking the arguments against the tool's schema takes too long. Its author has to simplify it.",
            code="too_large",
        )


def validator_for_tool(schema: dict[str, Any]) -> Any:
    """A validator of `jsonschema` that never fetches a reference."""
    from jsonschema.validators import Draft202012Validator, validator_for
    from referencing import Registry

    dialect = validator_for(schema, Draft202012Validator)
    return _tolerant(dialect, "patternProperties" in repr(schema))(schema, registry=Registry())


def is_nullable(schema: dict[str, Any]) -> bool:
    return schema.get("nullable") is True or schema.get("x-nullable") is True


@cache
def _tolerant(dialect: Any, has_key_patterns: bool) -> Any:
    """The dialect's validator, with the keywords of OpenAPI 2 and 3.0, and with `matches_pattern` for patterns."""
    from jsonschema import ValidationError
    from jsonschema.validators import Draft4Validator, extend

    def pattern(validator: Any, wanted: str, value: Any, schema: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and not matches_pattern(wanted, value):
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    def pattern_properties(
        validator: Any, patterns: Any, value: Any, schema: Any
    ) -> Iterator[ValidationError]:
        for key in value if isinstance(value, dict) else ():
            for wanted, child in patterns.items():
                if matches_pattern(wanted, key) and _compiled(wanted):
                    yield from validator.descend(value[key], child, path=key, schema_path=wanted)

    def additional_properties(validator: Any, rule: Any, value: Any, schema: Any) -> Any:
        if isinstance(value, dict) and (patterns := schema.get("patternProperties")):
            value = {key: value[key] for key in value if not any(matches_pattern(it, key) for it in patterns)}
        plain = {"properties": schema.get("properties", {})}
        return dialect.VALIDATORS["additionalProperties"](validator, rule, value, plain)

    def unique_items(validator: Any, wanted: bool, value: Any, schema: Any) -> Iterator[ValidationError]:
        """jsonschema compares every pair of objects."""
        if wanted and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
            yield ValidationError(f"{value!r} has non-unique elements")

    def unless(check: Any, skip: Callable[[Any, Any, Any], bool]) -> Any:
        return lambda validator, rule, value, schema: (
            None if skip(rule, value, schema) else check(validator, rule, value, schema)
        )

    def bound(word: str, flag: str) -> Any:
        """A boolean `exclusiveMinimum` or `exclusiveMaximum` qualifies the plain bound, as in draft 4."""
        return lambda validator, rule, value, schema: Draft4Validator.VALIDATORS[word](
            validator, rule, value, {flag: schema.get(flag) is True}
        )

    checks = dict(dialect.VALIDATORS)
    checks |= {"minimum": bound("minimum", "exclusiveMinimum"), "pattern": pattern}
    checks |= {"patternProperties": pattern_properties, "additionalProperties": additional_properties}
    checks |= {"maximum": bound("maximum", "exclusiveMaximum"), "uniqueItems": unique_items}
    for word in checks.keys() & {"exclusiveMinimum", "exclusiveMaximum", "required"}:
        checks[word] = unless(checks[word], lambda rule, value, schema: isinstance(rule, bool))
    for word in checks.keys() & {"type", "enum", "allOf", "anyOf", "oneOf", "$ref"}:
        checks[word] = unless(checks[word], lambda _, value, schema: value is None and is_nullable(schema))
    checks["type"] = unless(checks["type"], lambda rule, value, schema: rule == "file")
    if has_key_patterns and "unevaluatedProperties" in checks:  # jsonschema would match those with `re`
        checks["unevaluatedProperties"] = lambda *_: None
    extended = extend(dialect, checks)  # type: ignore[no-untyped-call]
    evolve = extended.evolve

    def keep_dialect(validator: Any, **changes: Any) -> Any:
        """At a `$schema`, jsonschema would go back to its own validator."""
        check_time()
        if isinstance(schema := changes.get("schema", validator.schema), dict) and "$schema" in schema:
            changes["schema"] = {word: rule for word, rule in schema.items() if word != "$schema"}
        return evolve(validator, **changes)

    extended.evolve = keep_dialect
    return extended


def _hashable(value: Any) -> Hashable:
    """Equal for the values that JSON Schema calls equal: 1 is 1.0 but not true, and keys have no order."""
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    # As text, since numbers can be chosen so that their hashes collide.
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


def matches_pattern(pattern: str, text: str) -> bool:
    """Whether the text matches. A pattern that cannot be matched in linear time is left to the tool."""
    check_time()
    compiled = _compiled(pattern)
    return compiled is None or compiled.isinstance_python(text)


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> SchemaValidator | None:
    """Python's `re` backtracks, so that one pattern could hang the process. pydantic's engine does not."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except SchemaError:  # it has a look-around or a back-reference, or is too large
        return None
