"""What the bundled agents' offline models share. Each is a set of rules, and none is a language model."""

import re
from abc import abstractmethod
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from json import dumps
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, HumanMessage, ToolMessage
from langchain_core.messages.ai import UsageMetadata
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool

from sayso.agents.templates.prompts import DONE_ALREADY

_NOTE = re.compile(r"^\[(A reviewer|What was done instead:) .*\]$", re.MULTILINE)
"""A line that sayso adds to a result."""


@dataclass(frozen=True)
class PastCall:
    """A call that the model proposed, and the result that it was sent."""

    name: str
    args: dict[str, Any]
    text: str
    """The result, or why there is none."""
    worked: bool


class OfflineModel(BaseChatModel):
    """Streams what `rules` gives, and reports an estimate of the tokens that a real model would have used."""

    offline: bool = True
    model_name: str = "offline"
    tool_names: tuple[str, ...] = ()

    @abstractmethod
    def rules(self, messages: list[BaseMessage]) -> AIMessage:
        """The reply to a conversation, from that conversation alone."""

    @property
    def _llm_type(self) -> str:
        return "offline"

    def bind_tools(self, tools: Sequence[Any], **settings: Any) -> Self:
        names = tuple(convert_to_openai_tool(tool)["function"]["name"] for tool in tools)
        return self.model_copy(update={"tool_names": names})

    def _reply(self, messages: list[BaseMessage]) -> AIMessage:
        reply = self.rules(messages)
        for number, call in enumerate(reply.tool_calls):
            call["id"] = f"call_{len(messages)}_{number}"
        read, wrote = count_tokens_approximately(messages), count_tokens_approximately([reply])
        reply.usage_metadata = UsageMetadata(
            input_tokens=read, output_tokens=wrote, total_tokens=read + wrote
        )
        reply.response_metadata = {"model_name": self.model_name}
        return reply

    def _generate(self, messages: list[BaseMessage], *args: Any, **settings: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages))])

    async def _agenerate(self, messages: list[BaseMessage], *args: Any, **settings: Any) -> ChatResult:
        return self._generate(messages)

    async def _astream(
        self, messages: list[BaseMessage], *args: Any, **settings: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        reply = self._reply(messages)
        for word in re.findall(r"\S+\s*|\s+", reply.text):
            yield ChatGenerationChunk(message=AIMessageChunk(content=word))
        calls = [
            tool_call_chunk(name=call["name"], args=dumps(call["args"]), id=call["id"], index=index)
            for index, call in enumerate(reply.tool_calls)
        ]
        last = AIMessageChunk(content="", tool_call_chunks=calls, usage_metadata=reply.usage_metadata)
        yield ChatGenerationChunk(message=last, generation_info=reply.response_metadata)


def this_turn(messages: Sequence[BaseMessage]) -> tuple[BaseMessage, list[PastCall]]:
    """The latest task, and what has come of each call since, in order. A critic's feedback is not a task."""
    start = max(
        place
        for place, message in enumerate(messages)
        if isinstance(message, HumanMessage) and "critic" not in message.response_metadata
    )
    proposed, outcomes = {}, []
    for message in messages[start:]:
        if isinstance(message, AIMessage):
            proposed = {call["id"]: call for call in message.tool_calls}
        elif isinstance(message, ToolMessage) and (call := proposed.get(message.tool_call_id)):
            if DONE_ALREADY in message.text:
                continue  # these models never run ahead of a step, so they mean the call and propose it again
            text = _NOTE.sub("", message.text).strip()
            outcomes.append(PastCall(call["name"], call["args"], text, message.status != "error"))
    return messages[start], outcomes
