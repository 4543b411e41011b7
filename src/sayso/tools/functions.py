"""A plain function as a tool."""

import inspect
import sys
from collections.abc import Callable, Iterator
from functools import partial
from inspect import Parameter
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, Union, Unpack, get_args, get_origin, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.fields import FieldInfo

from sayso.errors import ConfigError, quoted
from sayso.tools.arguments import Arguments
from sayso.tools.calling import call
from sayso.tools.results import to_json
from sayso.tools.tool import Context, Result, Tool


def from_function(function: Callable[..., Any]) -> Tool:
    """Raises `ConfigError` if a parameter's type has no form in JSON."""
    named, bound = function, set[str]()
    while isinstance(named, partial):
        bound |= named.keywords.keys()
        named = named.func
    name = getattr(function, "__name__", None) or getattr(named, "__name__", type(named).__name__)
    if name == "<lambda>":
        raise ConfigError("A lambda has no name, so it cannot be a tool. Write it with def.")
    body = named if inspect.isroutine(named) or inspect.isclass(named) else named.__call__  # type: ignore[operator]
    description, notes = _read_docstring(
        vars(function).get("__doc__") if isinstance(function, partial) else None, named, body
    )

    # What a partial has bound, often a client or a key, is not the model's to see or to change.
    parameters = [each for each in _parameters(function, body, name, bound)]
    contexts = {each.name for each in parameters if is_context(each.annotation)}
    shown = [each for each in parameters if each.name not in contexts]
    try:
        arguments = Arguments(_model(shown, notes), hidden=bound | contexts)
    except (PydanticUserError, TypeError) as error:
        raise _unsupported(name, shown, error) from error
    is_async = inspect.iscoroutinefunction(body) or inspect.isasyncgenfunction(body)

    async def run(args: dict[str, Any], context: Context) -> Result:
        parsed = arguments.parse(args)
        positional: list[Any] = []
        keywords = dict(parsed.model_extra or {})
        for each in parameters:
            value = context if each.name in contexts else vars(parsed).get(_field(each))
            if each.kind is Parameter.VAR_POSITIONAL:
                positional += value or ()
            elif each.kind is Parameter.POSITIONAL_ONLY or (
                each.kind is Parameter.POSITIONAL_OR_KEYWORD and spreads
            ):
                positional.append(value)
            elif each.kind is not Parameter.VAR_KEYWORD and value is not _ABSENT:
                keywords[each.name] = value
        return Result(to_json(await call(partial(function, *positional, **keywords), is_async=is_async)))

    spreads = any(each.kind is Parameter.VAR_POSITIONAL for each in parameters)
    return Tool(name, description, arguments.schema, arguments.validate, run)


_ABSENT: Any = object()


def is_context(annotation: Any) -> bool:
    """Whether a parameter of this type asks for the `Context`."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return any(is_context(each) for each in get_args(annotation))
    return annotation is Context


def _parameters(function: Any, body: Any, name: str, bound: set[str]) -> Iterator[Parameter]:
    """The parameters that are still to be given, with their types resolved."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"Tool {quoted(name)} has no signature to read. Wrap it in a function.") from error
    source = inspect.unwrap(body)
    scope = getattr(source, "__globals__", None) or getattr(
        sys.modules.get(source.__module__), "__dict__", {}
    )
    for each in signature.parameters.values():
        if each.name in bound:
            continue
        # One at a time, so that a return type imported only for type checkers does no harm.
        holder = SimpleNamespace(
            __annotations__={"it": Any if each.annotation is each.empty else each.annotation}
        )
        try:
            kind = get_type_hints(holder, {"Context": Context} | scope, include_extras=True)["it"]
        except Exception as error:
            raise ConfigError(
                f"Tool {quoted(name)}: the type of {quoted(each.name)} cannot be resolved ({error}). "
                "Define or import it at the top of the module."
            ) from error
        if each.kind is Parameter.VAR_KEYWORD and get_origin(kind) is Unpack:
            (keys,) = get_args(kind)
            for key, hint in get_type_hints(keys).items():
                default = each.empty if key in keys.__required_keys__ else _ABSENT
                yield Parameter(key, Parameter.KEYWORD_ONLY, default=default, annotation=hint)
        else:
            yield each.replace(annotation=kind)


def _field(parameter: Parameter) -> str:
    """Pydantic keeps some names for itself (`model_config`, `_x`), so a parameter's own is only an alias."""
    return f"parameter {parameter.name}"


def _model(parameters: list[Parameter], notes: dict[str, str]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for each in parameters:
        kind, default = each.annotation, ... if each.default is each.empty else each.default
        if each.kind is Parameter.VAR_KEYWORD:
            fields["__pydantic_extra__"] = dict[str, kind]  # type: ignore[valid-type]
            continue
        if each.kind is Parameter.VAR_POSITIONAL:
            kind, default = list[kind], []  # type: ignore[valid-type]
        own = FieldInfo.from_annotated_attribute(kind, default)
        remarks = [note for note in own.metadata if isinstance(note, str)]
        note = own.description or next(iter(remarks), None) or notes.get(each.name)
        if not isinstance(default, FieldInfo) and default is not ...:
            if default is None and own.annotation is not Any:
                kind = Union[kind, None]  # noqa: UP007 - not every annotation has `|`
            elif type(default).__hash__ is None and not isinstance(default, list | dict | set | BaseModel):
                default = Field(default_factory=lambda kept=default: kept)  # type: ignore[misc]
        ours = Field(validation_alias=own.validation_alias or each.name, description=note)
        fields[_field(each)] = (Annotated[kind, ours], default)
    config = ConfigDict(extra="allow" if "__pydantic_extra__" in fields else "ignore")
    return create_model("Arguments", __config__=config, **fields)


def _unsupported(name: str, parameters: list[Parameter], error: Exception) -> ConfigError:
    for each in parameters:
        try:
            Arguments(_model([each], {}))
        except (PydanticUserError, TypeError) as cause:
            hint = " Import TypedDict from typing_extensions." if "typing_extensions" in str(cause) else ""
            return ConfigError(
                f"Tool {quoted(name)}: {quoted(each.name)} is a {inspect.formatannotation(each.annotation)}, which "
                "a model cannot write as JSON."
                + (hint or " Bind it with functools.partial, or pass it in `deps` and take a sayso.Context.")
            )
    return ConfigError(f"Tool {quoted(name)}: its parameters cannot be described: {error}")


def _read_docstring(own: str | None, named: Any, body: Any) -> tuple[str, dict[str, str]]:
    """The description, and a note for each parameter that has one."""
    text = inspect.cleandoc(
        own
        or named.__doc__
        or (inspect.isfunction(getattr(body, "__func__", body)) and inspect.getdoc(body))
        or ""
    )
    parsed = docstring_parser.parse(text)
    notes = {each.arg_name.lstrip("*"): each.description for each in parsed.params if each.description}
    if not notes or len(parsed.meta) > len(parsed.params):
        return text, notes  # whatever else it says, of results, errors or examples, is of use to the model
    return (parsed.description or "").strip(), notes
