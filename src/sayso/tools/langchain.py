"""Turns a LangChain tool into a sayso `Tool`. It is imported only when an agent has one."""

import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any, get_args, get_origin, get_type_hints

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId, StructuredTool
from langchain_core.tools import Tool as SimpleTool
from langchain_core.tools.base import get_all_basemodel_annotations
from pydantic import BaseModel, PydanticUserError, create_model
from pydantic.json_schema import SkipJsonSchema

from sayso.errors import ConfigError, quoted
from sayso.tools.arguments import HIDDEN, Arguments, require_unchanged
from sayso.tools.calling import call, convert
from sayso.tools.results import to_json
from sayso.tools.schema import check_args, invalid_arguments
from sayso.tools.tool import Context, Result, Tool, is_context

_UNLISTED: Any = SkipJsonSchema[Any]  # type: ignore[misc]
_BEFORE_THE_BODY = ("invoke", "ainvoke", "run", "arun", "_to_args_and_kwargs", "_parse_input")
"""A tool that overrides one of these methods reads its arguments in its own way, which is left alone."""


def from_langchain(tool: BaseTool) -> Tool:
    """The result's `run` fills in a `Context` and the call's id. To give graph state too, use `invoke`."""
    hidden = injected(tool)
    if isinstance(tool.args_schema, dict):
        schema = tool.args_schema

        def validate(args: dict[str, Any]) -> dict[str, Any]:
            checked = check_args(schema, args)
            if taken := hidden.keys() & checked:
                raise invalid_arguments(dict.fromkeys(taken, "is filled in for the tool, and cannot be set"))
            return checked
    else:
        arguments = _arguments(tool, hidden)
        schema, validate = arguments.schema, arguments.validate

    # LangChain passes its own values under these names, or renames them, so the approved ones would be lost.
    reserved = (
        {"config", "run_manager", "self", "v__args", "v__kwargs"}
        if isinstance(tool, StructuredTool)
        else set()
    )
    if lost := reserved & schema.get("properties", {}).keys():
        raise ConfigError(
            f"Tool {quoted(tool.name)}: LangChain cannot pass on an argument called "
            f"{quoted(min(lost).removeprefix('v__'))}. Rename it, or give sayso the plain function."
        )

    async def run(args: dict[str, Any], context: Context) -> Result:
        require_unchanged(args, validate(args))
        output = await invoke(tool, args, context)
        if isinstance(output, ToolMessage):
            return Result(to_json(output.content), error=output.status == "error")
        return Result(await convert(to_json, output))

    return Tool(tool.name, tool.description, schema, validate, run)


def injected(tool: BaseTool) -> dict[str, Any]:
    """The parameters that a model does not give, with their types."""
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    declared: dict[str, Any] = {}
    for each in [function] if function else [tool._arun, tool._run]:  # what a subclass of BaseTool implements
        declared |= _parameter_types(each)
    if not isinstance(tool.args_schema, dict):
        declared |= get_all_basemodel_annotations(tool.get_input_schema())
    return {name: kind for name, kind in declared.items() if is_injected(kind) or is_context(kind)}


def is_injected(kind: Any) -> bool:
    """Whether LangChain or LangGraph fills in a parameter of this type."""
    prebuilt, origin = sys.modules.get("langgraph.prebuilt"), get_origin(kind) or kind  # loaded if it is used
    is_runtime = prebuilt and isinstance(origin, type) and issubclass(origin, prebuilt.ToolRuntime)
    return bool(is_runtime) or _is_marked(kind, InjectedToolArg)


def _parameter_types(function: Callable[..., Any]) -> dict[str, Any]:
    """They are resolved one by one, so that a type which cannot be found does not hide the others."""
    types: dict[str, Any] = {}
    names = getattr(inspect.unwrap(getattr(function, "func", function)), "__globals__", {})
    for name, parameter in inspect.signature(function).parameters.items():
        with suppress(NameError, TypeError):
            alone = SimpleNamespace(__annotations__={name: parameter.annotation})
            types |= get_type_hints(alone, names, include_extras=True)
    return types


def _is_marked(kind: Any, marker: type) -> bool:
    """Whether the type is `Annotated` with the marker's class or an instance of it."""
    return any(
        issubclass(each if isinstance(each, type) else type(each), marker) for each in get_args(kind)[1:]
    )


async def invoke(
    tool: BaseTool,
    args: dict[str, Any],
    context: Context,
    *,
    values: Mapping[str, Any] | None = None,
    config: RunnableConfig | None = None,
    tool_call_id: str | None = None,
) -> Any:
    """Run the tool on validated `args` and injected `values`. A `tool_call_id` gets a `ToolMessage`."""
    hidden = injected(tool)
    given = {**args, **{name: context for name, kind in hidden.items() if is_context(kind)}, **(values or {})}
    # Only a ToolMessage tells a handled error from a result, but it also turns every result into text.
    if tool.handle_tool_error or any(_is_marked(each, InjectedToolCallId) for each in hidden.values()):
        tool_call_id = tool_call_id or context.call_id
    if isinstance(tool, StructuredTool | SimpleTool):
        is_async = tool.coroutine is not None
    else:
        is_async = type(tool)._arun is not BaseTool._arun
    tool = held_to(tool, args)
    request = {"type": "tool_call", "name": tool.name, "args": given, "id": tool_call_id}
    return await call(
        partial(tool.ainvoke if is_async else tool.invoke, request, ensure_config(config)), is_async=is_async
    )


def held_to(tool: BaseTool, args: dict[str, Any]) -> BaseTool:
    """LangChain validates the arguments once more. This copy of the tool does not run if that changes them."""
    if not all(
        getattr(type(tool), name).__module__.startswith("langchain_core.") for name in _BEFORE_THE_BODY
    ):
        return tool

    def parse_input(*given: Any) -> Any:
        values = tool._parse_input(*given)
        require_unchanged(args, values if isinstance(values, dict) else {})
        return values

    # The body stays that of the original, which may keep state.
    return tool.model_copy(update={"_parse_input": parse_input, "_run": tool._run, "_arun": tool._arun})


def _arguments(tool: BaseTool, hidden: Mapping[str, Any]) -> Arguments:
    model = tool.get_input_schema()
    if isinstance(tool, SimpleTool) and tool.args_schema is None:
        model = create_model("Arguments", tool_input=(str, ...))
    if not issubclass(model, BaseModel):
        raise ConfigError(f"Tool {quoted(tool.name)}: its args_schema is a pydantic 1 model. Use pydantic 2.")
    # A subclass keeps the model's validators, which LangChain's own `tool_call_schema` drops.
    masked: dict[str, Any] = {name: (_UNLISTED, HIDDEN) for name in hidden if name in model.model_fields}
    try:
        return Arguments(create_model("Arguments", __base__=model, **masked) if masked else model, hidden)
    except PydanticUserError as error:
        raise ConfigError(
            f"Tool {quoted(tool.name)}: its arguments cannot be written as JSON: {error.message}"
        ) from error
