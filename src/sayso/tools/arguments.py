"""Validates a tool's arguments with pydantic, so that the JSON which people see is exactly what the tool gets."""

import dataclasses
import json
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Set
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from numbers import Number
from typing import Any, get_type_hints

from pydantic import (
    AliasChoices,
    BaseModel,
    RootModel,
    Secret,
    SecretBytes,
    SecretStr,
    TypeAdapter,
    ValidationError,
)
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticSerializationError, to_jsonable_python

from sayso.errors import Invalid
from sayso.tools.schema import JsonPath, check_shape, dotted, invalid_arguments, unknown_keys

HIDDEN: Any = object()
"""The default of a field that sayso fills in. Not being JSON, it is never shown."""

_SECRETS = (Secret, SecretStr, SecretBytes)
_UNSTEADY = (
    "changes each time it is validated, so what would run cannot be shown. "
    "The tool's author has to move that conversion from the validator into the tool"
)


class Arguments:
    """Validates JSON against `model`. The names in `hidden` are refused, even if it takes any others."""

    def __init__(self, model: type[BaseModel], hidden: Collection[str] = ()) -> None:
        self.model = model
        self.hidden = hidden
        self.schema = model.model_json_schema(schema_generator=_Schema)
        self.schema.pop("title", None)
        self.schema.pop("description", None)
        self.schema.setdefault("additionalProperties", False)

    def validate(self, args: dict[str, Any]) -> dict[str, Any]:
        """The arguments converted and with their defaults, as JSON that this would return unchanged."""
        check_shape(args)
        unknown = unknown_keys(self.schema, args)
        unknown |= {
            name: "is filled in for the tool, and cannot be set" for name in self.hidden if name in args
        }
        given = args
        # Pydantic does not convert defaults, so it can take a second round to settle and a third to see that.
        for _ in range(3):
            try:
                shown = self._read(given)[1]
            except Invalid as error:
                if given is args:
                    raise invalid_arguments(error.fields | unknown) from None
                shown = self._as_written(args, given, error)
                if not any(differences(self._as_written(shown, self._read(shown)[1], error), shown)):
                    return shown
                raise invalid_arguments(dict.fromkeys(error.fields, _UNSTEADY)) from None
            if unknown:
                raise invalid_arguments(unknown)
            changed = list(differences(given, shown))
            if not changed:
                return shown
            check_shape(shown)
            given = shown
        raise invalid_arguments(dict.fromkeys(changed, _UNSTEADY))

    def parse(self, args: dict[str, Any]) -> BaseModel:
        """The values that validated arguments stand for. Raises `Invalid` if they are no longer those."""
        parsed, shown = self._read(args)
        changed = list(differences(args, shown))
        # Only text that its type has parsed may differ. Validating again would not catch a random validator.
        only_parsed = not any(differences(args, shown | _parsed_texts(args, shown)))
        if changed and not (only_parsed and not any(differences(args, self.validate(args)))):
            raise invalid_arguments(dict.fromkeys(changed, _UNSTEADY))
        return parsed

    def _read(self, args: dict[str, Any]) -> tuple[BaseModel, dict[str, Any]]:
        try:
            parsed = self.model.model_validate_json(json.dumps(args))
            return parsed, as_shown(parsed, args, ())
        except ValidationError as error:
            raise invalid_arguments(_problems(error, args)) from None
        except Invalid:
            raise
        except Exception as error:  # pydantic lets anything but a ValueError out of a validator
            raise invalid_arguments(
                {"args": f"a validator raised {type(error).__name__}: {str(error)[:300]}"}
            ) from error

    @staticmethod
    def _as_written(args: dict[str, Any], shown: dict[str, Any], error: Invalid) -> dict[str, Any]:
        """Keep the text of an argument whose type parses text and takes nothing else, as `Json` does."""
        at_fault = {path.partition(".")[0] for path in error.fields}
        parsed = _parsed_texts(args, shown)
        return shown | {name: text for name, text in parsed.items() if at_fault & {name, "args"}}


def require_unchanged(args: dict[str, Any], values: Mapping[str, Any]) -> None:
    """Raise `Invalid` if the `values` that another library has made of validated `args` stand for others."""
    given = {name: item for name, item in args.items() if name in values}
    shown = as_shown({name: values[name] for name in given}, given, ())
    if changed := [
        name for name, item in (shown | _parsed_texts(given, shown)).items() if item != given[name]
    ]:
        raise invalid_arguments(dict.fromkeys(changed, _UNSTEADY))


def _parsed_texts(args: dict[str, Any], shown: dict[str, Any]) -> dict[str, str]:
    """The arguments that were given as text, and that validation turned into something else."""
    texts = {name: text for name, text in args.items() if isinstance(text, str)}
    return {name: text for name, text in texts.items() if not isinstance(shown.get(name, ""), str)}


class _Schema(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> dict[str, Any]:
        described = super().default_schema(schema)
        try:
            json.dumps(described.get("default"), allow_nan=False)
            if not isinstance(schema.get("default"), _SECRETS):
                return described
        except ValueError:
            pass
        return {word: each for word, each in described.items() if word != "default"}


def as_shown(value: Any, given: Any = None, path: JsonPath = ()) -> Any:
    """The JSON for a validated value.

    Pydantic's own dump will not do: it masks secrets, drops excluded fields, uses other aliases and runs
    serializers, so a reviewer would see one thing and the tool get another.
    """
    if isinstance(given, bool) and isinstance(value, Number) and not isinstance(value, bool):
        raise invalid_arguments({dotted(path): "should be a number, not true or false"})
    if isinstance(value, Enum):
        return as_shown(value.value, None, path)
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, _SECRETS):
        return as_shown(value.get_secret_value(), given, path)
    if isinstance(value, RootModel):
        return as_shown(value.root, given, path)
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        return dict(_fields(value, given if isinstance(given, dict) else {}, path))
    if isinstance(value, Mapping):
        given = given if isinstance(given, dict) else {}
        named = ((_key(key), item) for key, item in value.items())
        return {key: as_shown(item, given.get(key), (*path, key)) for key, item in named}
    if isinstance(value, Set):
        return sorted((as_shown(item, None, path) for item in value), key=json.dumps)
    if isinstance(value, list | tuple | deque):
        items = list(value)
        given = given if isinstance(given, list) and len(given) == len(items) else [None] * len(items)
        return [as_shown(item, given[index], (*path, index)) for index, item in enumerate(items)]
    if isinstance(value, Iterator):
        return given  # reading it would use it up
    if isinstance(value, bytes) and given is not None:
        return given  # only the type knows whether this text is UTF-8, base64 or hex
    try:
        return to_jsonable_python(value)
    except PydanticSerializationError:
        if given is None:
            raise
        return given  # a class of the user's, which its own validator builds from this


def _fields(value: Any, given: dict[str, Any], path: JsonPath) -> Iterator[tuple[str, Any]]:
    for name, key, optional in _layout(value.__class__):
        item = getattr(value, name)
        if key in given or not (optional or isinstance(item, _SECRETS)):
            yield key, as_shown(item, given.get(key), (*path, key))
    for key, item in (getattr(value, "__pydantic_extra__", None) or {}).items():
        yield key, as_shown(item, given.get(key), (*path, key))


@lru_cache(maxsize=1024)
def _layout(owner: Any) -> list[tuple[str, str, bool]]:
    """Each field's name, its key in JSON, and whether to leave it out unless it was given."""
    fields: dict[str, FieldInfo] | None = getattr(owner, "__pydantic_fields__", None)
    if fields is None:  # a plain dataclass
        hints: dict[str, Any] = {}
        with suppress(NameError):
            hints = get_type_hints(owner, include_extras=True)
        fields = {
            each.name: FieldInfo.from_annotated_attribute(hints.get(each.name, Any), each)
            for each in dataclasses.fields(owner)
        }
    layout = []
    for name, field in fields.items():
        alias = field.validation_alias
        names = [*(alias.choices if isinstance(alias, AliasChoices) else [alias]), name]
        if field.init is not False:
            layout.append((name, next(each for each in names if isinstance(each, str)), _is_marker(field)))
    return layout


def _is_marker(field: FieldInfo) -> bool:
    """Whether the default is no value that could be given: a sentinel, infinity, `None` for an `int`."""
    if field.is_required() or field.default_factory:
        return False
    try:
        written = json.dumps(as_shown(field.default, None, ()), allow_nan=False)
        read = TypeAdapter(field.rebuild_annotation()).validate_json(written)
        return not isinstance(field.default, str | int | float) and bool(read != field.default)
    except Exception:
        return True


def _key(key: Any) -> str:
    plain = as_shown(key, None, ())
    return plain if isinstance(plain, str) else json.dumps(plain)


def differences(one: Any, other: Any) -> Iterator[str]:
    """Where two JSON values differ. Unlike `==`, this tells 1 from 1.0 and from true."""
    return (dotted(path) for path, a, b in _leaves(one, other) if type(a) is not type(b) or a != b)


def unseen_in(converted: Any, shown: Any) -> Iterator[str]:
    """The paths at which the tool would get something that was not shown. 5, 5.0 and "5" read the same."""
    for path, new, old in _leaves(converted, shown):
        is_same = new == old and isinstance(new, bool) == isinstance(old, bool)
        if not (is_same or (type(old) in (int, float) and new == str(old))):
            yield dotted(path)


def _leaves(one: Any, other: Any, path: JsonPath = ()) -> Iterator[tuple[JsonPath, Any, Any]]:
    """Two JSON values side by side, as deep as they have the same shape."""
    if isinstance(one, dict) and isinstance(other, dict):
        for key in one | other:
            yield from _leaves(one.get(key, HIDDEN), other.get(key, HIDDEN), (*path, key))
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        for index, item in enumerate(one):
            yield from _leaves(item, other[index], (*path, index))
    else:
        yield path, one, other


def _problems(error: ValidationError, args: dict[str, Any]) -> dict[str, str]:
    problems: dict[str, str] = {}
    for each in error.errors(include_url=False, include_input=False):
        missing = each["type"] == "missing"
        # Pydantic's locations also name the members of unions, which are no part of the value.
        here: Any = args
        path = []
        for step in each["loc"][: -1 if missing else None]:
            with suppress(LookupError, TypeError):
                here = here[step]
                path.append(step)
        if missing:
            problems[dotted([*path, *each["loc"][-1:]])] = "is required"
        else:
            problems.setdefault(
                dotted(path), each["msg"].removeprefix("Input ").removeprefix("Value error, ")[:300]
            )
    return problems
