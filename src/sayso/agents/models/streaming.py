"""Callbacks that follow a reply while it streams."""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGenerationChunk, GenerationChunk, LLMResult
from langgraph.constants import TAG_NOSTREAM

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


class _Request(NamedTuple):
    scope: AgentScope
    sent: list[BaseMessage]
    about: dict[str, Any]
    written: list[str]

    def cost(self) -> Usage:
        return estimate(self.scope, self.sent, "".join(self.written), self.about)


class TextStreamer(ArgumentChecker):
    """Also makes the model stream, and tells the gate's drafts how each reply goes. It may be called in any thread."""

    ignore_chat_model = False

    def __init__(self, gate: RunGate, scope: AgentScope) -> None:
        super().__init__()
        self._drafts, self._scope = gate.drafts, scope
        self._on_loop = asyncio.get_running_loop().call_soon_threadsafe
        self._requests: dict[UUID, _Request] = {}

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **kwargs: Any
    ) -> None:
        self._requests[run_id] = _Request(self._scope, messages[0], kwargs.get("metadata") or {}, [])

    def on_llm_new_token(
        self, token: Any, *, chunk: GenerationChunk | ChatGenerationChunk | None = None, **kwargs: Any
    ) -> None:
        super().on_llm_new_token(token, chunk=chunk, **kwargs)
        if chunk is None:
            return
        id, text = kwargs["run_id"], str(chunk.text)
        request = self._requests.get(id) or self._requests.setdefault(id, _Request(self._scope, [], {}, []))
        request.written.append(text)
        shown = "" if TAG_NOSTREAM in (kwargs.get("tags") or ()) else text
        self._on_loop(self._drafts.add, id, self._scope, shown, request.cost)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        super().on_llm_end(response, run_id=run_id, **kwargs)
        self._requests.pop(run_id, None)
        self._on_loop(self._drafts.finish, run_id)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._requests.pop(run_id, None)
        if isinstance(error, Exception) and is_unreadable(error):  # whoever asked counts that one
            self._on_loop(self._drafts.finish, run_id)
        elif isinstance(error, Exception):  # a cancelled one is counted as the advance ends
            self._on_loop(self._drafts.fail, run_id)

    # A model streams when one of its handlers has these two methods.

    def tap_output_aiter(self, run_id: UUID, output: AsyncIterator[T]) -> AsyncIterator[T]:
        return output

    def tap_output_iter(self, run_id: UUID, output: Iterator[T]) -> Iterator[T]:
        return output
