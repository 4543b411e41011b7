"""Callbacks that follow a reply while it streams."""

import asyncio
import json
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, GenerationChunk, LLMResult
from langgraph.constants import TAG_NOSTREAM

from sayso.agents.models.dialects import timeout_in
from sayso.agents.models.replies import MALFORMED, estimate, is_unreadable, replies
from sayso.gate.gate import RunGate
from sayso.gate.proposals import AgentScope
from sayso.records import Usage

T = TypeVar("T")


class ArgumentChecker(BaseCallbackHandler):
    """Marks a reply whose streamed arguments were not whole JSON before LangChain completed them."""

    run_inline = ignore_chain = ignore_chat_model = True

    def __init__(self) -> None:
        self._arguments: defaultdict[UUID, dict[object, list[str]]] = defaultdict(dict)

    def on_llm_new_token(
        self, token: Any, *, chunk: GenerationChunk | ChatGenerationChunk | None = None, **kwargs: Any
    ) -> None:
        for piece in getattr(getattr(chunk, "message", None), "tool_call_chunks", ()):
            calls = self._arguments[kwargs["run_id"]]
            call = object() if piece["index"] is None else piece["index"]
            calls.setdefault(call, []).append(piece["args"] or "")

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        if not all(_is_json("".join(each)) for each in self._arguments.pop(run_id, {}).values()):
            for reply in replies(response):
                reply.response_metadata[MALFORMED] = True


def _is_json(text: str) -> bool:
    """Some servers give all their calls one index, so the text may be several objects in a row."""
    decoder = json.JSONDecoder(strict=False)
    try:
        while text := text.lstrip():
            text = text[decoder.raw_decode(text)[1] :]
    except (ValueError, RecursionError):
        return False
    return True


def timed_out(seconds: float) -> TimeoutError:
    return TimeoutError(
        f"The request timed out after {seconds:g} seconds. The model's `timeout` sets this limit."
    )


@dataclass
class _Request:
    scope: AgentScope
    sent: list[BaseMessage] = field(default_factory=list)
    about: dict[str, Any] = field(default_factory=dict)
    """LangChain's metadata of the request."""
    timeout: float | None = None
    began: float | None = None
    """When its first piece came. The time before that may hold the client's own retries."""
    written: int = 0
    """The characters so far of the reply's text, reasoning and arguments."""

    def cost(self) -> Usage:
        return estimate(self.scope, self.sent, self.written, self.about)


def _length(chunk: GenerationChunk | ChatGenerationChunk) -> int:
    pieces = [chunk.text]
    if isinstance(message := getattr(chunk, "message", None), AIMessageChunk):
        pieces += [each["args"] or "" for each in message.tool_call_chunks]
        pieces.append(message.additional_kwargs.get("reasoning_content") or "")
        if isinstance(message.content, list):
            pieces += [each.get("thinking") or "" for each in message.content if isinstance(each, dict)]
    return sum(map(len, pieces))


class StreamMeter(ArgumentChecker):
    """Also ends a stream at its client's timeout, and has one that breaks off counted. Any thread may call it."""

    ignore_chat_model = False
    raise_error = True
    shows_text = False

    def __init__(self, gate: RunGate, scope: AgentScope) -> None:
        super().__init__()
        self._drafts, self._meter, self._scope = gate.drafts, gate.meter, scope
        self._on_loop = asyncio.get_running_loop().call_soon_threadsafe
        self._requests: dict[UUID, _Request] = {}
        self._last_ended: _Request | None = None

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **kwargs: Any
    ) -> None:
        timeout = timeout_in(serialized.get("kwargs", {}))
        self._requests[run_id] = _Request(self._scope, messages[0], kwargs.get("metadata") or {}, timeout)
        self._last_ended = None

    def on_llm_new_token(
        self, token: Any, *, chunk: GenerationChunk | ChatGenerationChunk | None = None, **kwargs: Any
    ) -> None:
        super().on_llm_new_token(token, chunk=chunk, **kwargs)
        if chunk is None:
            return
        id = kwargs["run_id"]
        request = self._requests.get(id) or self._requests.setdefault(id, _Request(self._scope))
        request.began = request.began or time.monotonic()
        request.written += _length(chunk)
        is_shown = self.shows_text and TAG_NOSTREAM not in (kwargs.get("tags") or ())
        self._on_loop(self._drafts.add, id, self._scope, str(chunk.text) if is_shown else "", request.cost)
        if request.timeout and time.monotonic() - request.began > request.timeout:
            raise timed_out(request.timeout)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        super().on_llm_end(response, run_id=run_id, **kwargs)
        self._last_ended = self._requests.pop(run_id, None)
        self._on_loop(self._drafts.finish, run_id)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if isinstance(error, Exception):  # a cancelled one is left to `count_broken`, or to the advance's end
            self._requests.pop(run_id, None)
            # Whoever asked counts a reply that could not be read.
            self._on_loop(self._drafts.finish if is_unreadable(error) else self._drafts.fail, run_id)

    def count_broken(self) -> None:
        """Count a stream that the caller gave up: it was cancelled, or it ended before the reply was whole."""
        while self._requests:
            self._on_loop(self._drafts.fail, self._requests.popitem()[0])
        if ended := self._last_ended:
            self._last_ended = None
            self._meter.add(ended.cost())


class TextStreamer(StreamMeter):
    """Also makes the model stream, and passes its text on to whoever follows the run."""

    shows_text = True

    # A model streams when one of its handlers has these two methods.

    def tap_output_aiter(self, run_id: UUID, output: AsyncIterator[T]) -> AsyncIterator[T]:
        return output

    def tap_output_iter(self, run_id: UUID, output: Iterator[T]) -> Iterator[T]:
        return output
