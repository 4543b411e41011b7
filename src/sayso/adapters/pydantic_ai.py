"""Puts a `Gate` on an agent of pydantic-ai."""

import inspect
import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import (
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRetry,
    RunContext,
    ToolReturn,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ModelResponse, UserPromptPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.output import OutputContext
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from sayso.adapters.errors import Pending
from sayso.adapters.frameworks import Adapter, ModelCall, Settled, converted_by, tool_of
from sayso.adapters.gate import Gate
from sayso.errors import Invalid
from sayso.tools.arguments import as_shown
from sayso.tools.results import to_json
from sayso.tools.schema import check_args
from sayso.tools.tool import Result

__all__ = ["Approvals", "resume"]

_PAUSE = "sayso_pause"


class Approvals(AbstractCapability[Any]):
    """A capability that puts every tool call of an agent to `gate`, whichever toolset the tool comes from.

    A call waits for its decision for `wait` seconds, by default without limit. After that the run ends with
    `DeferredToolRequests`, and goes on with `resume`. The tools that are named in `ungated` bypass the gate.
    """

    def __init__(self, gate: Gate, *, wait: float | None = None, ungated: Collection[str] = ()) -> None:
        self._adapter = Adapter(gate, wait, ungated)

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        """Next to the tool, so that no other capability changes the arguments after they were approved."""
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _GatedToolset(toolset, self._adapter)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        offered = request_context.model_request_parameters
        for native in offered.native_tools:
            if native.kind != "tool_search":  # it only finds function tools, which are gated
                self._adapter.refuse(native.unique_id, "the model's provider runs it")
        for tool in offered.function_tools:
            if tool.kind == "external":
                self._adapter.refuse(tool.name, "it is an external tool, which runs outside the agent")
        return request_context

    async def before_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any
    ) -> Any:
        if output_context.has_function:
            name = output_context.function_name or "output function"
            self._adapter.refuse(name, "it is an output function, which ends the run and is not a tool")
        return output


def resume(requests: DeferredToolRequests) -> DeferredToolResults:
    """The `deferred_tool_results` with which a paused run goes on. They approve nothing: the ledger is asked."""
    ours = (id for id, metadata in requests.metadata.items() if _PAUSE in metadata)
    return requests.build_results(approvals=dict.fromkeys(ours, True))


@dataclass
class _GatedToolset(WrapperToolset[Any]):
    adapter: Adapter

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        if name in self.adapter.ungated:
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        converter = _Converter(tool, ctx)

        async def run(args: dict[str, Any]) -> Any:
            values = converter.parse(args)
            check = tool.args_validator_func  # it has seen the model's arguments, but not an edit
            if check and values != tool_args and inspect.isawaitable(checking := check(ctx, **values)):
                await checking
            try:
                return await self.wrapped.call_tool(name, values, ctx, tool)
            except ApprovalRequired:
                self.adapter.refuse_own_pause(name)
            except CallDeferred as deferral:
                return deferral

        try:
            settled = await self.adapter.asettle(converter.call(name, tool_args), run, _record)
        except Invalid as error:
            # pydantic-ai takes some values that sayso does not, such as true for a number.
            raise ToolFailed(f"This call did not run. {error.message}") from None
        except Pending as pending:
            raise ApprovalRequired({_PAUSE: pending.pause.id}) from None
        return _output(settled)


@dataclass
class _Converter:
    """Goes between a tool's JSON and the values that pydantic-ai makes of it."""

    tool: ToolsetTool[Any]
    ctx: RunContext[Any]

    def parse(self, args: dict[str, Any]) -> dict[str, Any]:
        context = self.ctx.validation_context
        values: dict[str, Any] = self.tool.args_validator.validate_json(json.dumps(args), context=context)
        return values

    def call(self, name: str, values: dict[str, Any]) -> ModelCall:
        ctx, definition = self.ctx, self.tool.tool_def
        schema = definition.parameters_json_schema
        reply = next((each for each in reversed(ctx.messages) if isinstance(each, ModelResponse)), None)
        parts = (each for each in reply.tool_calls if each.tool_call_id == ctx.tool_call_id) if reply else ()
        given = next((each.args_as_dict() for each in parts), None)
        converted = self._as_json(values, values if given is None else given)
        arguments = (
            converted_by(lambda args: self._as_json(self.parse(args), args), schema)
            if self._converts()
            else None
        )
        return ModelCall(
            tool_of(name, definition.description, schema, arguments),
            converted if given is None else given,
            thread=ctx.conversation_id,
            reply=f"{reply.run_id} {reply.timestamp.timestamp()}"
            if reply
            else f"{ctx.run_id} {ctx.run_step}",
            position=ctx.tool_call_id,  # pydantic-ai refuses a reply in which two calls have one id
            request=_request(ctx),
            converted=converted,
        )

    def _converts(self) -> bool:
        """A tool that is only described by a schema, as an MCP tool is, has a validator that takes anything."""
        stranger = {"\0": None}
        try:
            return self.parse(stranger) != stranger
        except Exception:
            return True

    def _as_json(self, values: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        """The values in the form of the tool's schema, where a parameter may have an alias, or no name at all."""
        schema = self.tool.tool_def.parameters_json_schema
        names = list(schema.get("properties", ()))
        if len(values) == 1:
            [(name, value)] = values.items()
            fields = as_shown(value, given)
            is_whole = isinstance(fields, dict) and (names != [name] or name in fields)
            if is_whole and self._stands_for(fields, values):  # the one parameter is a model
                return dict(fields)
        renamed = dict(zip(values, names, strict=False))
        shown = {
            key: as_shown(value, given.get(key), (key,))
            for name, value in values.items()
            for key in [name if name in names or name in given else renamed.get(name, name)]
        }
        return {key: item for key, item in shown.items() if key in given or _can_be_given(schema, key, item)}

    def _stands_for(self, args: dict[str, Any], values: dict[str, Any]) -> bool:
        try:
            return bool(as_shown(self.parse(args)) == as_shown(values))
        except ValueError:
            return False


def _can_be_given(schema: dict[str, Any], name: str, value: Any) -> bool:
    """`None` as the default of an `int` is no value that the tool would take as an argument."""
    try:
        return value is not None or bool(check_args(schema | {"required": []}, {name: None}))
    except Invalid:
        return False


def _request(ctx: RunContext[Any]) -> str | None:
    parts = (part for message in reversed(ctx.messages) for part in reversed(message.parts))
    content = next((part.content for part in parts if isinstance(part, UserPromptPart)), "")
    return (
        content if isinstance(content, str) else "\n".join(each for each in content if isinstance(each, str))
    )


def _record(output: Any) -> Result:
    if isinstance(output, CallDeferred):
        return Result("The tool has started, and its result will come later.")
    value = output.return_value if isinstance(output, ToolReturn) else output
    return Result(to_json(value, keep_iterators=True))


def _output(settled: Settled) -> Any:
    value, error = settled.value, settled.raised
    if settled.remark and isinstance(error, ModelRetry | ToolFailed):
        raise type(error)(settled.with_remark(error.message)) from error
    if error:
        raise error
    if isinstance(value, CallDeferred):
        raise value
    if settled.failed:
        raise ToolFailed(settled.text())
    if not settled.remark:
        return value
    # A list, so that an image or a file stays what it is.
    if isinstance(value, ToolReturn):
        return replace(value, return_value=[settled.remark, value.return_value])
    return settled.text() if isinstance(value, str) else [settled.remark, value]
