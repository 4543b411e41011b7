"""LangChain callbacks for a user's graph: they meter each model request, and let no tool run past the gate."""

import asyncio
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import LLMResult
from opentelemetry.trace import Span

from sayso.agents import models
from sayso.agents.langgraph.reply_checks import ReplyChecks
from sayso.agents.langgraph.running import pausing
from sayso.agents.langgraph.saver import active, from_thread
from sayso.agents.langgraph.tasks import TASK, current_task, maybe_current_task
from sayso.agents.models.replies import count, name_calls, replies
from sayso.agents.models.streaming import StreamMeter, TextStreamer
from sayso.errors import ConfigError, quoted
from sayso.gate.gate import RunGate
from sayso.gate.proposals import AgentScope
from sayso.tracing import chat, spans
from sayso.tracing.content import Masker
from sayso.tracing.context import is_on


def handlers(gate: RunGate, scope: AgentScope, *, offline: bool) -> list[BaseCallbackHandler]:
    """The handlers for one pass through a graph."""
    requests = _Requests(gate, scope, offline)
    listener = (
        TextStreamer(gate, scope) if gate.ledger.relay.wants_text(gate.run.id) else StreamMeter(gate, scope)
    )
    tracing = [_Spans(gate.masker(scope))] if is_on() else []
    return [*tracing, _AsyncRequests(requests), requests, listener, ReplyChecks(gate, scope), _Runnables()]


class _Spans(BaseCallbackHandler):
    """Makes a span of each request to a model. One that the gate holds back never ends, so it is not exported."""

    run_inline = ignore_chain = True

    def __init__(self, masker: Masker | None) -> None:
        self._masker = masker
        self._open: dict[UUID, tuple[Span, list[BaseMessage]]] = {}

    def on_chat_model_start(
        self,
        serialized: Any,
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        metadata: Any = None,
        **kwargs: Any,
    ) -> None:
        self._open[run_id] = chat.start(metadata or {}), messages[0]

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        if request := self._open.pop(run_id, None):
            span, sent = request
            for reply in replies(response)[:1]:
                chat.note_reply(span, reply)
                if self._masker:
                    chat.note_messages(span, sent, reply, self._masker)
            span.end()

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if request := self._open.pop(run_id, None):
            span, _ = request
            spans.fail(span, error)
            span.end()


class _Runnables(BaseCallbackHandler):
    """Tells each task which runnables it has under way, and stops a tool that the gate has not started."""

    run_inline = raise_error = ignore_llm = ignore_chat_model = True

    def __init__(self) -> None:
        self._ends: dict[UUID, Callable[[], None]] = {}

    def on_chain_start(self, *args: Any, run_id: UUID, **kwargs: Any) -> None:
        if (task := maybe_current_task()) and active().is_on_loop():
            self._ends[run_id] = task.begin_work()

    def on_chain_end(self, *args: Any, run_id: UUID, **kwargs: Any) -> None:
        if end := self._ends.pop(run_id, None):
            end()

    on_chain_error = on_chain_end

    def on_tool_start(
        self, serialized: dict[str, Any], *args: Any, metadata: Any = None, **kwargs: Any
    ) -> None:
        task = current_task()
        with task.stopping(halt=True):
            if task.kind not in ("tool", "worker") or task.namespace != (metadata or {}).get(TASK):
                raise ConfigError(
                    f"The graph called the tool {quoted(serialized.get('name'))} past the gate, so it was not run. "
                    "Put it in a sayso.toolbox, or give the model's call to the node that invokes the tool. "
                    "If no model has a say in this call, call the tool's function itself."
                )


class _Requests(BaseCallbackHandler):
    """Admits the requests that are made with `invoke` in a thread, and counts every reply."""

    run_inline = raise_error = ignore_chain = True

    def __init__(self, gate: RunGate, scope: AgentScope, offline: bool) -> None:
        self._gate, self._scope, self._offline = gate, scope, offline
        self._admitted: dict[UUID, dict[str, Any]] = {}
        self._replies: Counter[str] = Counter()
        self._one_by_one = asyncio.Lock()

    def check_steps(self) -> None:
        self._gate.meter.check_steps(self._scope)

    async def admit(self, request: UUID, metadata: dict[str, Any]) -> None:
        task = current_task()
        task.check_open()
        if any(each.kind == "tool" for each in task.lineage()):  # a pause would cut the tool short
            self.check_steps()
        else:
            async with self._one_by_one:
                key = f"{task.namespace}/model/{self._replies[task.namespace]}"
                await pausing(self._gate.step(self._scope, key))
        self._admitted[request] = metadata

    def on_chat_model_start(self, *args: Any, run_id: UUID, metadata: Any = None, **kwargs: Any) -> None:
        if not active().is_on_loop():
            with current_task().stopping(halt=True):
                from_thread(self.admit(run_id, metadata or {}))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        self._count(run_id, replies(response))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if isinstance(error, Exception) and models.is_unreadable(error):
            self._count(run_id, [AIMessage("")])

    def _count(self, request: UUID, found: list[AIMessage]) -> None:
        admitted, metadata = request in self._admitted, self._admitted.pop(request, {})
        self._replies[current_task().namespace] += 1
        for reply in found:
            name_calls(reply)
        if current_task().kind == "node":
            current_task().given += found[:1]
        if found:  # each of several choices reports the usage of them all
            model = metadata.get("ls_model_name")
            spend = partial(count, self._gate, self._scope, found[0], model=model, offline=self._offline)
            spend() if active().is_on_loop() else active().loop.call_soon_threadsafe(spend)
        with current_task().stopping(halt=True):
            if not admitted and any(policy.budget for policy in self._scope.policies):
                raise ConfigError(
                    "An async node called a model with invoke(), where a budget cannot hold the request back. "
                    "Use `await ….ainvoke()`, or make the node a plain function."
                )


class _AsyncRequests(BaseCallbackHandler):
    """Admits the requests that are made with `ainvoke`, where a plain handler could not wait for the ledger.

    It must not run inline: if an inline handler raises, LangChain never awaits the handlers that come after it.
    """

    raise_error = ignore_chain = ignore_llm = ignore_agent = ignore_retriever = True

    def __init__(self, requests: _Requests) -> None:
        self._requests = requests

    async def on_chat_model_start(
        self, *args: Any, run_id: UUID, metadata: Any = None, **kwargs: Any
    ) -> None:
        with current_task().stopping(halt=True):
            if active().is_on_loop():
                await self._requests.admit(run_id, metadata or {})
            else:  # under `invoke`, which may be blocking the event loop
                self._requests.check_steps()
