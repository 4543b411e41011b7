"""Puts a `Gate` on an agent of the OpenAI Agents SDK."""

import copy
import functools
import inspect
import json
import secrets
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, TypeVar

from agents import (
    Agent,
    AgentsException,
    FunctionTool,
    Handoff,
    RunContextWrapper,
    RunState,
    ToolApprovalItem,
    ToolTimeoutError,
)
from agents import tool as sdk_tools
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.function_schema import function_schema
from agents.tool_context import ToolContext

from sayso.adapters.errors import Pending
from sayso.adapters.frameworks import Adapter, ModelCall, Settled, tool_of
from sayso.adapters.gate import Gate
from sayso.errors import ConfigError, quoted
from sayso.tools.arguments import Arguments
from sayso.tools.tool import Tool

__all__ = ["Approvals", "resume"]

A = TypeVar("A", bound=Agent[Any])
S = TypeVar("S", bound=RunState[Any, Any])

_RUN_NOTE = "sayso_run"


class Approvals:
    """Puts every tool call of an agent to `gate`, and those of the agents that it hands off to or uses as tools.

    A call waits for its decision for `wait` seconds, by default without limit. After that the run ends with
    `interruptions`, and goes on with `resume`. The tools that are named in `ungated` bypass the gate.
    """

    def __init__(self, gate: Gate, *, wait: float | None = None, ungated: Collection[str] = ()) -> None:
        self._adapter = Adapter(gate, wait, ungated)
        self._subclass: Callable[[type], type[Any]] = functools.cache(self._make_subclass)

    def add_to(self, agent: A) -> A:
        """Change `agent` in place, and return it. Its clones, and tools that it gets later, are gated too."""
        if not isinstance(agent, Agent):
            raise ConfigError(f"add_to takes an agents.Agent, not a {type(agent).__name__}.")
        if getattr(agent, "_sayso_approvals", self) is not self:
            raise ConfigError(
                f"The agent {quoted(agent.name)} has Approvals already. To give it its own, add them before "
                "those of the agent that leads to it."
            )
        return self._reach(agent)

    def _reach(self, agent: A) -> A:
        if not hasattr(agent, "_sayso_approvals"):
            for tool in agent.tools:
                self._check(tool)
            agent.__class__ = self._subclass(agent.__class__)
            self._reach_from([*agent.handoffs, *agent.tools])
        return agent

    def _reach_from(self, links: list[Any]) -> None:
        """Gate the agents behind these hand-offs and tools."""
        for link in links:
            if isinstance(link, Handoff):
                self._follow(link)
                link = link._agent_ref and link._agent_ref()
            elif isinstance(link, FunctionTool):
                link = link._agent_instance
            if isinstance(link, Agent):
                self._reach(link)

    def _follow(self, handoff: Handoff[Any, Any]) -> None:
        """A hand-off may choose its agent only when it is taken."""
        choose = handoff.on_invoke_handoff

        async def choose_gated(context: RunContextWrapper[Any], arguments: str) -> Any:
            return self._reach(await choose(context, arguments))

        if not hasattr(choose, "_sayso_approvals"):
            vars(choose_gated)["_sayso_approvals"] = self
            handoff.on_invoke_handoff = choose_gated

    def _make_subclass(self, original: type) -> type:
        """The SDK has no hook that can change a call. A subclass is the one change that `Agent.clone` keeps."""
        approvals = self

        class Gated(original):  # type: ignore[misc]
            _sayso_approvals = approvals

            def __getattribute__(self, name: str) -> Any:
                # A saved run goes on at an agent that it finds through these, and they can change at any time.
                value = super().__getattribute__(name)
                if name in ("handoffs", "tools") and isinstance(value, list):
                    approvals._reach_from(value)
                return value

            async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Any]:
                return [approvals._gated(tool, self) for tool in await super().get_all_tools(run_context)]

        Gated.__name__, Gated.__qualname__ = original.__name__, original.__qualname__
        return Gated

    def _check(self, tool: Any) -> None:
        """The tools that search for function tools, or call them from a program, have no effect of their own."""
        if not isinstance(
            tool, FunctionTool | sdk_tools.ToolSearchTool | sdk_tools.ProgrammaticToolCallingTool
        ):
            self._adapter.refuse(tool.name, f"it is a {type(tool).__name__}, and not a function tool")
        elif getattr(tool, "needs_approval", False) and tool.qualified_name not in self._adapter.ungated:  # type: ignore[union-attr]
            raise ConfigError(
                f"The tool {quoted(tool.name)} asks for the SDK's own approval, which sayso does not count. "
                "Take away its needs_approval or require_approval, and let the policy ask about it."
            )

    def _gated(self, tool: Any, agent: Agent[Any]) -> Any:
        self._check(tool)
        if not isinstance(tool, FunctionTool) or tool.qualified_name in self._adapter.ungated:
            return tool
        calls, gated = _ToolCalls(self._adapter, tool, agent), copy.copy(tool)
        gated.on_invoke_tool = calls.invoke
        # Given a function here, the SDK pauses by itself for arguments that are empty or not JSON.
        gated.needs_approval = False if self._adapter.wait is None else calls.needs_approval
        gated.timeout_seconds = None  # the limit is on the tool, and not on the wait for a person
        return gated


def resume(state: S) -> S:
    """Make `state` ready for `Runner.run`, and return it. This approves nothing: the ledger is asked.

    While a call still waits, the run raises `sayso.Pending`. Go on from the same saved state later.
    """
    for paused in state.get_interruptions():
        approvals = getattr(paused.agent, "_sayso_approvals", None)
        if approvals and paused.qualified_name not in approvals._adapter.ungated:
            state.approve(paused)
    return state


class _StillPending(Pending, AgentsException):
    """The SDK would wrap any other exception in a `UserError`."""


class _ToolCalls:
    """Stands between the SDK and one function tool."""

    def __init__(self, adapter: Adapter, tool: FunctionTool, agent: Agent[Any]) -> None:
        self._adapter, self._tool, self._agent = adapter, tool, agent

    async def needs_approval(self, context: RunContextWrapper[Any], args: dict[str, Any], id: str) -> bool:
        """This is the SDK's only chance to pause, and it asks once for each call."""
        return await self._adapter.is_pending(self._call(context, args, id))

    async def invoke(self, context: ToolContext[Any], arguments: str) -> Any:
        # This copy raises its errors. The tool itself would return them as text, which looks like a result.
        raising = sdk_tools.set_function_tool_failure_error_function(copy.copy(self._tool), None)
        raising.timeout_behavior = "raise_exception"

        async def run(args: dict[str, Any]) -> Any:
            context.tool_arguments = approved = json.dumps(args)
            output = await sdk_tools.invoke_function_tool(
                function_tool=raising, context=context, arguments=approved
            )
            if _inner_run_paused(context):
                self._adapter.refuse_own_pause(self._tool.qualified_name)
            return output

        given = None
        with suppress(ValueError, RecursionError):
            given = json.loads(arguments.strip() or "{}")
        try:
            settled = await self._adapter.asettle(self._call(context, given, context.tool_call_id), run)
        except Pending as pending:
            raise _StillPending(pending.pause) from None
        if not (settled.remark or settled.failed):
            return settled.value
        # This is how the SDK marks a text of its own, which it does not hold to the tool's output schema.
        setattr(context, sdk_tools._DEFAULT_FAILURE_HANDLED_ATTR, True)
        if settled.raised:
            return settled.with_remark(await self._error_text(context, settled.raised))
        return _with_remark(settled)

    def _call(self, context: RunContextWrapper[Any], args: Any, id: str) -> ModelCall:
        """The SDK refuses a call id that is missing, or that a run has used for another call."""
        run = _run_id(context, self._agent)
        return ModelCall(self._described, args, run, run, id, _request(context))

    @functools.cached_property
    def _described(self) -> Tool:
        tool, arguments = self._tool, None
        if function := getattr(tool, "__wrapped__", None):
            function = function if inspect.isroutine(function) else function.__call__
            parsed = function_schema(function, name_override=tool.name, strict_json_schema=False)
            arguments = Arguments(parsed.params_pydantic_model)
        return tool_of(tool.qualified_name, tool.description, tool.params_json_schema, arguments)

    async def _error_text(self, context: ToolContext[Any], error: Exception) -> str:
        """What the tool's own settings make of its error. They may say to raise it."""
        tool, text = self._tool, None
        if isinstance(error, ToolTimeoutError):
            if tool.timeout_behavior == "error_as_result":
                text = tool.timeout_error_function(context, error) if tool.timeout_error_function else error
                text = await text if inspect.isawaitable(text) else text
        elif not isinstance(error, ConfigError):
            text = await sdk_tools.maybe_invoke_function_tool_failure_error_function(
                function_tool=tool, context=context, error=error
            )
        if text is None:
            raise error
        return str(text)


def _with_remark(settled: Settled) -> Any:
    """Images and files stay what they are. Anything else becomes text."""
    parts = settled.value if isinstance(settled.value, list) else [settled.value]
    if settled.remark and parts and all(not isinstance(each, dict) or "type" in each for each in parts):
        with suppress(ValueError):
            media = map(sdk_tools.ValidToolOutputPydanticModelsTypeAdapter.validate_python, parts)
            return [sdk_tools.ToolOutputText(text=settled.remark), *media]
    return settled.text()


def _run_id(context: RunContextWrapper[Any], agent: Agent[Any]) -> str:
    """An id that lasts as long as the run, through `RunState` too.

    The SDK has none, and saves nothing of a third party's but decisions. So the id is kept as the message of a
    standing rejection, for a tool that does not exist.
    """
    note = ToolApprovalItem(agent=agent, raw_item={"name": _RUN_NOTE}, tool_name=_RUN_NOTE)
    if not (run := context.get_rejection_message(_RUN_NOTE, _RUN_NOTE)):
        run = secrets.token_hex(16)
        RunContextWrapper.reject_tool(context, note, always_reject=True, rejection_message=run)
    return run


def _request(context: RunContextWrapper[Any]) -> str | None:
    """The user's latest message."""
    items: list[Any] = context.turn_input
    content = next((each["content"] for each in reversed(items) if each.get("role") == "user"), "")
    return content if isinstance(content, str) else "\n".join(each.get("text", "") for each in content)


def _inner_run_paused(context: ToolContext[Any]) -> bool:
    scope = get_agent_tool_state_scope(context)
    inner = context.tool_call and peek_agent_tool_run_result(context.tool_call, scope_id=scope)
    return bool(inner and inner.interruptions)
