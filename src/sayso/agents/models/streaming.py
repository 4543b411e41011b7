"""Callbacks that follow a reply while it streams."""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from typing import Any, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import ChatGenerationChunk, GenerationChunk, LLMResult
from langgraph.constants import TAG_NOSTREAM

from sayso.agents.models.replies import MALFORMED, replies
from sayso.gate.gate import RunGate
from sayso.gate.proposals import AgentScope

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


class TextStreamer(ArgumentChecker):
    """Also makes the model stream, and passes its text on to whoever follows the run."""

    def __init__(self, gate: RunGate, scope: AgentScope) -> None:
        super().__init__()
        self._gate, self._scope = gate, scope
        self._loop = asyncio.get_running_loop()

    def on_llm_new_token(
        self, token: Any, *, chunk: GenerationChunk | ChatGenerationChunk | None = None, **kwargs: Any
    ) -> None:
        super().on_llm_new_token(token, chunk=chunk, **kwargs)
        if chunk and chunk.text and TAG_NOSTREAM not in (kwargs.get("tags") or ()):
            self._loop.call_soon_threadsafe(self._gate.say, self._scope, str(chunk.text))

    # A model streams when one of its handlers has these two methods.

    def tap_output_aiter(self, run_id: UUID, output: AsyncIterator[T]) -> AsyncIterator[T]:
        return output

    def tap_output_iter(self, run_id: UUID, output: Iterator[T]) -> Iterator[T]:
        return output
