"""Callbacks over the nodes of a user's graph: each model request is metered, and no tool runs past the gate."""

import asyncio
import logging
import warnings
from collections import Counter
from collections.abc import Awaitable
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from sayso.agents import models
from sayso.agents.langgraph.reply_checks import ReplyChecks
from sayso.agents.langgraph.running import pausing
from sayso.agents.langgraph.saver import active, from_thread
from sayso.agents.models.replies import count, name_calls, replies
from sayso.agents.models.streaming import ArgumentChecker, TextStreamer
from sayso.errors import ConfigError, quoted
from sayso.gate.gate import RunGate
from sayso.gate.proposals import AgentScope

T = TypeVar("T")

TASK = "langgraph_checkpoint_ns"
"""In a node's metadata: what tells this run of it from any other, and is the same when it is entered again."""

in_tool: ContextVar[str | None] = ContextVar("sayso_in_tool", default=None)
"""While the gate runs a tool, the task of the node that proposed it."""


def handlers(gate: RunGate, scope: AgentScope, *, offline: bool) -> list[BaseCallbackHandler]:
    """The handlers for one pass through a graph."""
    requests = _RequestsAndTools(gate, scope, offline)
    listener = TextStreamer(gate, scope) if gate.ledger.wants_text(gate.run.id) else ArgumentChecker()
    return [_AsyncRequests(requests), requests, listener, ReplyChecks(gate, scope), _CaughtPauses()]


async def stopping(task: str, work: Awaitable[T], asked: list[Interrupt[Any]] | None = None) -> T:
    """`pausing`, for a node of the user's: the pause holds even if the node catches it."""
    try:
        return await pausing(work, asked)
    except GraphInterrupt as stop:
        active().stopped[task] = stop
        raise


class _CaughtPauses(BaseCallbackHandler):
    """LangGraph's interrupt is an `Exception`, which error middleware and fallbacks take for a tool's fault."""

    run_inline = raise_error = ignore_llm = ignore_chat_model = ignore_agent = True

    def __init__(self) -> None:
        self._tasks: dict[UUID, str] = {}

    def on_chain_start(
        self, *args: Any, run_id: UUID, tags: Any = None, metadata: Any = None, **kwargs: Any
    ) -> None:
        if any(tag.startswith("graph:step:") for tag in tags or ()):
            self._tasks[run_id] = metadata[TASK]
            active().stopped.pop(metadata[TASK], None)

    def on_chain_end(self, *args: Any, run_id: UUID, **kwargs: Any) -> None:
        if run_id in self._tasks and (stop := active().stopped.get(self._tasks.pop(run_id))):
            raise stop


class _RequestsAndTools(BaseCallbackHandler):
    run_inline = raise_error = ignore_chain = True

    def __init__(self, gate: RunGate, scope: AgentScope, offline: bool) -> None:
        self._gate, self._scope, self._offline = gate, scope, offline
        self._requests: dict[UUID, dict[str, Any]] = {}
        self._replies: Counter[str] = Counter()
        self._one_by_one = asyncio.Lock()

    async def admit(self, request: UUID, metadata: dict[str, Any]) -> None:
        if in_tool.get():  # a pause would cut the tool short
            self._gate.meter.check_steps(self._scope)
        else:
            task = metadata.get(TASK, "")
            async with self._one_by_one:
                await stopping(task, self._gate.step(self._scope, f"{task}/model/{self._replies[task]}"))
        self._requests[request] = metadata

    def on_chat_model_start(self, *args: Any, run_id: UUID, metadata: Any = None, **kwargs: Any) -> None:
        if _is_on_loop():
            self._gate.meter.check_steps(self._scope)
        else:
            from_thread(self.admit(run_id, metadata or {}))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        self._count(run_id, replies(response))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if isinstance(error, Exception) and models.is_unreadable(error):
            self._count(run_id, [AIMessage("")])

    def _count(self, request: UUID, found: list[AIMessage]) -> None:
        admitted, metadata = request in self._requests, self._requests.pop(request, {})
        self._replies[metadata.get(TASK, "")] += 1
        for reply in found:
            name_calls(reply)
        if found:  # each of several choices reports the usage of them all
            model = metadata.get("ls_model_name")
            spend = partial(count, self._gate, self._scope, found[0], model=model, offline=self._offline)
            spend() if _is_on_loop() else active().loop.call_soon_threadsafe(spend)
        if not admitted and any(policy.budget for policy in self._scope.policies):
            raise ConfigError(
                "An async node called a model with invoke(), where a budget cannot hold the request back. "
                "Use `await ….ainvoke()`, or make the node a plain function."
            )

    def on_tool_start(
        self, serialized: dict[str, Any], *args: Any, metadata: Any = None, **kwargs: Any
    ) -> None:
        if in_tool.get() != (metadata or {}).get(TASK, ""):
            raise ConfigError(
                f"The graph called the tool {quoted(serialized.get('name'))} past the gate, so it was not run. "
                "Put it in a sayso.toolbox, or give its agent a sayso.GateMiddleware(). If no model has a say "
                "in this call, call the tool's function itself."
            )


# LangChain drops what an async handler raises under `invoke`, and cannot await a plain one under `ainvoke`.
# So a request meets one of each, and whichever can stop it admits it.


class _AsyncRequests(BaseCallbackHandler):
    run_inline = raise_error = ignore_chain = ignore_llm = True

    def __init__(self, requests: _RequestsAndTools) -> None:
        self._requests = requests

    async def on_chat_model_start(
        self, *args: Any, run_id: UUID, metadata: Any = None, **kwargs: Any
    ) -> None:
        if _is_on_loop():
            await self._requests.admit(run_id, metadata or {})


def _is_on_loop() -> bool:
    return active().is_on_loop()


def _is_news(record: logging.LogRecord) -> bool:
    """LangChain logs whatever a handler raises, and a pause is no error."""
    ours = (_RequestsAndTools.__name__, _AsyncRequests.__name__, _CaughtPauses.__name__)
    return not (isinstance(record.args, tuple) and record.args and record.args[0] in ours)


logging.getLogger("langchain_core.callbacks.manager").addFilter(_is_news)
# It also leaves the other handlers' coroutines unawaited, which Python would report at each pause.
warnings.filterwarnings("ignore", "coroutine 'ahandle_event' was never awaited", RuntimeWarning)
