"""Takes the calls of a user's graph through the gate, and runs their tools with what the graph gives them."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langgraph._internal._constants import CONFIG_KEY_RESUMING, CONFIG_KEY_SCRATCHPAD, CONFIG_KEY_SEND
from langgraph.checkpoint.serde.types import RESUME
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.pregel import Pregel
from langgraph.runtime import get_runtime
from langgraph.types import Interrupt

from sayso.agents.langgraph.questions import Answers
from sayso.agents.langgraph.reply_checks import known_defect
from sayso.agents.langgraph.running import pausing
from sayso.agents.langgraph.saver import active, current
from sayso.agents.langgraph.tasks import TASK, GraphTask, current_task
from sayso.agents.langgraph.tool_results import Output, Write, from_call, to_result
from sayso.errors import ConfigError
from sayso.gate import endings, screening
from sayso.gate.proposals import Paused, Proposal
from sayso.ledger.calls import CallRow, digest
from sayso.policy import is_idempotent
from sayso.tools import langchain
from sayso.tools.calling import convert
from sayso.tools.results import to_json
from sayso.tools.tool import Context, Result, Tool

GraphRuntime = ToolRuntime[Any, Any]

PARALLEL = "sayso_parallel"
"""In `configurable`: the agent's `parallel` setting."""


def task_of(config: RunnableConfig) -> GraphTask:
    """The task that has this config. Raises unless it can be found again after a pause or a crash."""
    task = current_task()
    with task.stopping():
        if config.get("metadata", {}).get(TASK) != task.namespace:
            raise ConfigError(
                "A graph with tools was run without the ledger's checkpoints, so it could not pause. Invoke a "
                "subgraph with no thread_id or durability of its own, and do not compile it with checkpointer=False."
            )
    return task


def tool_runtime(state: Any, id: str | None, config: RunnableConfig, tools: list[BaseTool]) -> GraphRuntime:
    """What a `ToolNode` would give a tool that asks for a `ToolRuntime`."""
    node = get_runtime()
    return ToolRuntime(
        state, node.context, config, node.stream_writer, id, node.store, tools, node.execution_info
    )


async def settle(batch: Sequence["GraphCall"], config: RunnableConfig) -> list[CallRow]:
    """Bring each call to its end, or pause the node."""
    (gate, scope), task = current(), task_of(config)
    task.check_open()
    left_off, proposals = task.left_off, [each.proposal(alone=len(batch) == 1) for each in batch]
    left_off.find(each.key for each in batch)
    with ExitStack() as stack, task.stopping():
        stack.callback(task.begin_work())
        for each in batch:
            await left_off.admit(task.namespace, f"{task.namespace}/", each.key)
        if any(left_off.may_repeat(each.key, screening.given(each), scope.round) for each in proposals):
            scope = replace(scope, round=scope.round + 1)  # the gate asks before it repeats an earlier round
        for each_task in task.lineage():
            each_task.has_calls = True
            if each_task.entry:
                active().note_started(*each_task.entry)
        submitted = gate.submit(scope, proposals, parallel=config["configurable"].get(PARALLEL, True))
        rows = await pausing(submitted, lambda: [asked for each in batch for asked in each.asked])
        for each in batch:
            await each.withdraw_inner_calls()
    return rows


def only_hands_over(tool: BaseTool | None) -> bool:
    """Whether a library made the tool to run a sub-agent and nothing else, so it has no effect of its own."""
    function = getattr(tool, "func", None)
    if not inspect.isfunction(function):
        return False
    if function.__module__ == "langchain_core.tools.convert":  # from `graph.as_tool()`
        inner = inspect.getclosurevars(function).nonlocals.get("runnable")
        return isinstance(getattr(inner, "bound", inner), Pregel)
    return (function.__module__, function.__name__) == ("deepagents.middleware.subagents", "task")


class GraphCall:
    """One call in a graph. Its tool runs as a task of its own, with its own questions and sub-agents.

    `original` is the tool as LangChain knows it, if it is one of LangChain's. With `by_id`, the call's key ends in a
    digest of its id, as under middleware, in place of its position. `values` are for its injected parameters, where
    the node has chosen them.
    """

    def __init__(
        self,
        asked: Proposal,
        runtime: GraphRuntime,
        original: BaseTool | None,
        messages_key: str,
        by_id: bool = False,
        values: Mapping[str, Any] | None = None,
    ) -> None:
        self._proposal, self._runtime, self._original = asked, runtime, original
        self._node, self._messages_key, self._alone = task_of(runtime.config), messages_key, True
        # A deploy may have added or removed the middleware, so a stored call is looked for under both keys.
        with_id = f"{self._node.namespace}/{digest(str(runtime.tool_call_id), {})}"
        keys = (with_id, asked.key) if by_id else (asked.key, with_id)
        self.key = next((each for each in keys if each in self._node.left_off.calls), keys[0])
        self._stored = self._node.left_off.calls.get(self.key)
        self._values = values
        self._task: GraphTask | None = None
        self._sent: list[Write] = []
        self.asked: Sequence[Interrupt[Any]] = ()
        """The interrupts at which the tool stands."""

    def proposal(self, *, alone: bool) -> Proposal:
        """The proposal, with a tool that runs in the graph."""
        tool, self._alone = self._proposal.tool, alone
        if tool and only_hands_over(self._original):
            tool = replace(tool, kind=self._stored.kind if self._stored else "worker")
        defect = self._proposal.defect or known_defect(current()[0], self._runtime.tool_call_id)
        tool = tool and replace(tool, run=partial(self._run, tool))
        return replace(self._proposal, key=self.key, defect=defect, tool=tool)

    def outputs(self, call: CallRow) -> list[Output]:
        """The settled call's `ToolMessage`, or whatever its tool returned in place of one."""
        outputs, sent = from_call(call, self._runtime.tool_call_id or "", self._messages_key)
        if not self._task:  # the tool ran when the node was entered before, and those writes are gone
            self._runtime.config["configurable"][CONFIG_KEY_SEND](sent)
        return outputs

    async def withdraw_inner_calls(self) -> None:
        """Cancel what a sub-agent of the tool still waits for, since the tool will not come back to it."""
        if self._has_inner_calls():
            gate = current()[0]
            await gate.lease.write(
                partial(endings.cancel_calls_under, run=gate.run.id, prefix=f"{self.key}|")
            )

    async def _run(self, tool: Tool, args: dict[str, Any], context: Context) -> Result:
        config, self.asked, self._sent = await self._config(), (), []
        task = self._task = GraphTask(tool.kind, self.key, self._node.left_off, self._node)
        result = None
        token = var_child_runnable_config.set(config)
        try:
            with task.entered():
                result = await self._invoke(tool, args, context, config)
            await task.finish()
        except GraphInterrupt as pause:
            scope = current()[1]
            if tool.kind == "worker" or is_idempotent(screening.candidate(scope, tool, args), scope.policies):
                self.asked = pause.args[0]
                raise Paused from None
            await self.withdraw_inner_calls()
        except Exception as error:
            # Once a sub-agent has made calls, its error fails the run, which can be resumed without repeating them.
            if tool.kind != "worker" or task.stopped or self._has_inner_calls():
                raise
            result = Result(f"{type(error).__name__}: {to_json(error)}", error=True)
        finally:
            var_child_runnable_config.reset(token)
        if result is None:  # the gate tells the model that this tool may not be entered again
            raise Paused
        return result

    async def _invoke(
        self, tool: Tool, args: dict[str, Any], context: Context, config: RunnableConfig
    ) -> Result:
        original, runtime = self._original, replace(self._runtime, config=config)
        id = runtime.tool_call_id
        try:
            if original is None:
                return await tool.run(args, context)
            values, hidden = self._values, langchain.injected(original)
            if hidden and values is None:
                blank: Any = {"name": original.name, "args": {}, "id": id}
                values = ToolNode([original], messages_key=self._messages_key)._inject_tool_args(
                    blank, runtime
                )["args"]
            # Given an id, LangChain turns the result into text, so it gets one only where there is more to keep.
            needs_id = hidden or original.handle_tool_error or original.response_format != "content"
            output = await langchain.invoke(
                original, args, context, values=values, config=config, tool_call_id=id if needs_id else None
            )
        except ParentCommand as handoff:
            output = handoff.args[0]
        stored = partial(to_result, id=id or context.call_id, key=self._messages_key, sent=self._sent)
        return await convert(stored, output)

    async def _config(self) -> RunnableConfig:
        """The node's config, with the call's key as its namespace and the answers to the tool's own questions."""
        config = self._runtime.config
        settings: dict[str, Any] = config["configurable"] | {CONFIG_KEY_SEND: self._send}
        if self._task:  # a decision came while a sibling was at work, so the node itself is not resuming
            settings[CONFIG_KEY_RESUMING] = True
        answers = await Answers.read(self.key, self._node.left_off)
        if answers.has_asked or not self._began_in_the_node():
            settings["checkpoint_ns"] = self.key
            settings[CONFIG_KEY_SCRATCHPAD] = answers.given_to(
                settings[CONFIG_KEY_SCRATCHPAD], subgraph_counter=count().__next__
            )
        return {**config, "configurable": settings, "metadata": {**config["metadata"], TASK: self.key}}

    def _send(self, writes: Sequence[Write]) -> None:
        """Some tools, such as deepagents' `write_file`, write to the graph's state while they run."""
        writes = [each for each in writes if each[0] != RESUME]
        self._sent += writes
        self._runtime.config["configurable"][CONFIG_KEY_SEND](writes)

    def _has_inner_calls(self) -> bool:
        earlier = self._node.left_off.calls if self._stored else ()
        return bool(self._task and self._task.has_calls) or any(
            key.startswith(f"{self.key}|") for key in earlier
        )

    def _began_in_the_node(self) -> bool:
        """Version 0.1.0 kept a tool's questions and sub-agents under the namespace of its node."""
        return (
            self._stored is not None
            and self._stored.status == "running"
            and self.key not in self._node.left_off.namespaces
            and (self._alone or self._node.namespace in self._node.left_off.namespaces)
        )
