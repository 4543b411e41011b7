"""Makes a tool of a plain function, with a schema from its signature and its docstring."""

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial
from inspect import Parameter
from typing import Annotated, Any, Optional

from pydantic import ConfigDict, Field, PydanticUserError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import PydanticUndefined, to_jsonable_python

from sayso.errors import ConfigError, quoted
from sayso.tools.arguments import HIDDEN, Arguments
from sayso.tools.calling import call, convert
from sayso.tools.results import to_json
from sayso.tools.signatures import parameters_of
from sayso.tools.tool import Context, Result, Tool, is_context


class ToolFunction:
    """A function with the arguments that it takes as JSON.

    A model has to be able to write every argument that the function needs, or this raises `ConfigError`. Where
    it is `called_by_code`, that code can also pass `self` and objects that have no form in JSON.
    """

    def __init__(self, function: Callable[..., Any], *, called_by_code: bool = False) -> None:
        # What a partial has bound, often a client or a key, is not the model's to see or to change.
        inner: Any = function
        bound: set[str] = set()
        while isinstance(inner, partial):
            bound |= inner.keywords.keys()
            inner = inner.func
        name = getattr(function, "__name__", None) or getattr(inner, "__name__", type(inner).__name__)
        if name == "<lambda>":
            raise ConfigError("A lambda has no name, so it cannot be a tool. Write it with def.")
        body = inner if inspect.isroutine(inner) or inspect.isclass(inner) else inner.__call__
        description, notes = _read_docstring(function, inner, body)
        self.original = function
        self.is_async = inspect.iscoroutinefunction(body) or inspect.isasyncgenfunction(body)
        self.parameters = [each for each in parameters_of(function, body, name) if each.name not in bound]
        self.unseen = {
            each.name for each in self.parameters[:1] if called_by_code and each.name in ("self", "cls")
        }
        """The parameters that are no part of the JSON, so that nobody sees or edits them."""
        self._contexts = {each.name for each in self.parameters if is_context(each.annotation)}

        offered = [each for each in self.parameters if each.name not in self._contexts | self.unseen]
        _refuse_injected(name, offered)
        try:
            self.arguments = _arguments(offered, notes, bound | self._contexts | self.unseen)
        except (PydanticUserError, TypeError):
            self.unseen |= {each.name for each in offered if not _can_offer(name, each, called_by_code)}
            offered = [each for each in offered if each.name not in self.unseen]
            self.arguments = _arguments(offered, notes, bound | self._contexts | self.unseen)
        self.tool = Tool(name, description, self.arguments.schema, self.arguments.validate, self._run)

    def bind(self, args: dict[str, Any], context: Context, unseen: Mapping[str, Any]) -> Callable[[], Any]:
        """The function, ready to be called with the values that these validated arguments stand for."""
        parsed = self.arguments.parse(args)
        supplied = {**unseen, **dict.fromkeys(self._contexts, context)}
        spreads = any(each.kind is Parameter.VAR_POSITIONAL for each in self.parameters)
        positional: list[Any] = []
        keywords = dict(parsed.model_extra or {})
        for each in self.parameters:
            value = supplied.get(each.name, vars(parsed).get(_field(each), HIDDEN))
            value = each.default if value is HIDDEN else value
            if each.kind is each.VAR_POSITIONAL:
                positional += value
            elif each.kind is each.POSITIONAL_ONLY or (each.kind is each.POSITIONAL_OR_KEYWORD and spreads):
                positional.append(value)
            elif each.kind is not each.VAR_KEYWORD and value is not HIDDEN:
                keywords[each.name] = value
        return partial(self.original, *positional, **keywords)

    async def _run(self, args: dict[str, Any], context: Context) -> Result:
        value = await call(self.bind(args, context, {}), is_async=self.is_async)
        return Result(await convert(to_json, value))


def _refuse_injected(tool: str, parameters: list[Parameter]) -> None:
    """Pydantic ignores LangChain's markers, so the model would be asked for what was meant to be kept from it."""
    if "langchain_core.tools.base" not in sys.modules:
        return
    from sayso.tools.langchain import is_injected

    for each in parameters:
        if is_injected(each.annotation):
            raise ConfigError(
                f"Tool {quoted(tool)}: {quoted(each.name)} is marked as injected, which works only in a LangChain "
                "tool. Make it one with @tool, or take a sayso.Context."
            )


def _field(parameter: Parameter) -> str:
    """Pydantic keeps some names for itself (`model_config`, `_x`), so a parameter's own is only an alias."""
    return f"parameter {parameter.name}"


def _arguments(parameters: list[Parameter], notes: dict[str, str], hidden: set[str]) -> Arguments:
    fields: dict[str, Any] = {}
    for each in parameters:
        kind, default = each.annotation, _default(each)
        if each.kind is each.VAR_KEYWORD:
            fields["__pydantic_extra__"] = dict[str, kind]  # type: ignore[valid-type]
            continue
        if each.kind is each.VAR_POSITIONAL:
            kind, default = list[kind], []  # type: ignore[valid-type]
        own = FieldInfo.from_annotated_attribute(kind, default)
        remarks = (note for note in own.metadata if isinstance(note, str))
        ours = Field(
            validation_alias=own.validation_alias or each.name,
            description=own.description or next(remarks, None) or notes.get(each.name),
        )
        if default is None and own.annotation is not Any:
            kind = Optional[kind]  # noqa: UP045 - not every annotation has `|`
        fields[_field(each)] = (Annotated[kind, ours], default)
    config = ConfigDict(extra="allow" if "__pydantic_extra__" in fields else "ignore")
    return Arguments(create_model("Arguments", __config__=config, **fields), hidden)


def _default(parameter: Parameter) -> Any:
    """A default that is no JSON, such as a sentinel or a client, reaches the function as the very object."""
    if parameter.default is parameter.empty:
        return PydanticUndefined
    try:
        if not isinstance(parameter.default, FieldInfo):
            to_jsonable_python(parameter.default)
    except ValueError:
        return HIDDEN
    return parameter.default


def _can_offer(tool: str, parameter: Parameter, called_by_code: bool) -> bool:
    """Whether a model can write this argument. If it cannot, its value has to come from a default or from code."""
    try:
        _arguments([parameter], {}, set())
    except (PydanticUserError, TypeError) as error:
        if parameter.default is parameter.empty and not called_by_code:
            raise ConfigError(
                f"Tool {quoted(tool)}: a model cannot write {quoted(parameter.name)} as JSON, since its type "
                f"is {inspect.formatannotation(parameter.annotation)}. Bind it with functools.partial, or "
                "put it in the Runtime's deps and take a sayso.Context."
            ) from error
        return False
    return True


def _read_docstring(function: Any, inner: Any, body: Any) -> tuple[str, dict[str, str]]:
    """The description, and a note for each parameter that has one."""
    own = vars(function).get("__doc__") if function is not inner else None
    text = inspect.cleandoc(own or body.__doc__ or inner.__doc__ or "")
    if "\n" not in text and ":" not in text:  # no style can name a parameter in that, so spare the import
        return text, {}
    import docstring_parser

    parsed = docstring_parser.parse(text)
    notes = {each.arg_name.lstrip("*"): each.description for each in parsed.params if each.description}
    if not notes or len(parsed.meta) > len(parsed.params):
        return text, notes  # whatever else it says, of results, errors or examples, is of use to the model
    return (parsed.description or "").strip(), notes
