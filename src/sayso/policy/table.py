"""The base class of settings that can be given in Python or as a table of `sayso.toml`, with the same errors."""

from collections.abc import Mapping
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from sayso.errors import ConfigError, suggest

_PROBLEMS = {
    "missing": "is required.",
    "string_type": "should be text in quotes.",
    "callable_type": "should be a function.",
    **dict.fromkeys(("tuple_type", "list_type"), "should be a list."),
    **dict.fromkeys(("model_type", "dict_type"), "should be a table of settings."),
}


def keyword(word: Any) -> Any:
    """One of a fixed list of words, however it was typed: " Ask" is "ask". What is not text is left as it is."""
    return word.strip().lower() if isinstance(word, str) else word


class Table(BaseModel):
    """Frozen settings. A bad one raises `ConfigError`, whose `fields` are keyed by its dotted path."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            problems = {
                ".".join(map(str, each["loc"])): _problem(type(self), each) for each in error.errors()
            }
            raise refusal(type(self).__name__, problems) from None

    # Tells pydantic to bypass this wrapper for a nested table, so that its errors keep their whole path.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]


def refusal(what: str, problems: Mapping[str, str]) -> ConfigError:
    lines = (f"{what}{'.' if what and path else ''}{path}: {problem}" for path, problem in problems.items())
    return ConfigError("\n".join(lines), fields=problems)


def _problem(table: type[Table], error: ErrorDetails) -> str:
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] == "extra_forbidden":
        for name in error["loc"][:-1]:
            if name in table.model_fields:
                inner = get_args(table.model_fields[str(name)].annotation)
                table = next(each for each in inner if hasattr(each, "model_fields"))
        return "there is no such setting." + suggest(str(error["loc"][-1]), table.model_fields)
    return _PROBLEMS.get(error["type"]) or error["msg"].removeprefix("Input ") + "."
