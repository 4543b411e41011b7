"""Rewrites one stored message for a request. Each function returns a copy, or the message itself if it is fine."""

import re
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from sayso.agents.models.dialects import Dialect, dialect_of
from sayso.agents.models.names import CALL_BLOCKS, alias, renamed

_REASONING = ("reasoning", "thinking", "redacted_thinking")
_DIALECTS = {
    "anthropic": ["anthropic"],
    "openai": ["openai", "compatible"],
    "google_genai": ["google"],
    "ollama": ["ollama"],
}
"""For the provider that a reply names, the dialects in which its content blocks can be sent back."""
_IMAGE_SIZE = 6_000
"""The characters of text that take about as many tokens as an image."""
_LONGEST_REMARK = 4_000


def _kind(block: str | dict[str, Any]) -> str:
    return "text" if isinstance(block, str) else str(block.get("type"))


def _with_content(message: BaseMessage, content: Any) -> BaseMessage:
    return message.model_copy(update={"content": content})


def acceptable(message: BaseMessage, dialect: Dialect | None) -> BaseMessage:
    """The message with the tools' aliases, and without what a provider is known to refuse."""
    if isinstance(message, AIMessage):
        return _acceptable_reply(renamed(message, alias), dialect) if dialect else renamed(message, alias)
    if isinstance(message, ToolMessage):
        if message.name is not None and alias(message.name) != message.name:
            message = message.model_copy(update={"name": alias(message.name)})
        if dialect and message.status == "error" and not images_in(message) and not message.text.strip():
            return _with_content(message, "The call failed, and gave no message.")
    return message


def _acceptable_reply(reply: AIMessage, dialect: Dialect) -> BaseMessage:
    if dialect == "compatible" and reply.invalid_tool_calls:  # llama.cpp and vLLM parse the arguments again
        emptied = [{**call, "args": "{}"} for call in reply.invalid_tool_calls]
        reply = reply.model_copy(update={"invalid_tool_calls": emptied})
    if not (reply.tool_calls or reply.invalid_tool_calls or reply.text.strip()):
        return AIMessage("(no answer)")
    if isinstance(reply.content, str):
        return reply
    if dialect not in _DIALECTS.get(reply.response_metadata.get("model_provider", ""), [dialect]):
        return _with_content(reply, str(reply.text))  # the thread began with another provider
    blocks = list(reply.content)
    if not reply.tool_calls or any(_kind(each) in CALL_BLOCKS for each in blocks):
        while blocks and _kind(blocks[-1]) in _REASONING:  # reasoning has to lead to something
            blocks.pop()
    return reply if len(blocks) == len(reply.content) else _with_content(reply, blocks)


def has_reasoning(message: BaseMessage) -> bool:
    return isinstance(message.content, list) and any(_kind(each) in _REASONING for each in message.content)


def without_reasoning(reply: BaseMessage) -> BaseMessage:
    """Only the text is kept, because OpenAI's other blocks have ids that refer to the reasoning."""
    return _with_content(reply, str(reply.text)) if has_reasoning(reply) else reply


def images_in(message: BaseMessage) -> list[Any]:
    return [] if isinstance(message.content, str) else [it for it in message.content if _kind(it) == "image"]


def without_images(result: BaseMessage, remark: str) -> BaseMessage:
    """The result as text, with `remark` in place of its images."""
    if not images_in(result):
        return result
    return _with_content(result, f"{_text(result)}\n[{remark}]".lstrip())


def images_apart(result: BaseMessage, client: object) -> tuple[BaseMessage, HumanMessage | None]:
    """The result, and a message with its images if the provider would refuse them in the result.

    Chat Completions takes no image in a result, and Anthropic none in an error.
    """
    if not isinstance(result, ToolMessage) or not (images := images_in(result)):
        return result, None
    dialect = dialect_of(client)
    is_chat = dialect in ("openai", "compatible") and not getattr(client, "use_responses_api", None)
    if not (is_chat or (dialect == "anthropic" and result.status == "error")):
        return result, None
    label = f"[From the result of the call {result.tool_call_id}, and not from the user:]"
    apart = HumanMessage([{"type": "text", "text": label}, *images])
    return without_images(result, "The images of this result follow."), apart


def insert_after_results(messages: list[BaseMessage], position: int, message: BaseMessage) -> None:
    """Insert after the result at `position` and those that follow it, as nothing may come between them."""
    while position < len(messages) and isinstance(messages[position], ToolMessage):
        position += 1
    messages.insert(position, message)


def _text(message: BaseMessage) -> str:
    if isinstance(message.content, str):
        return message.content
    return "\n".join(
        it if isinstance(it, str) else it["text"] for it in message.content if _kind(it) == "text"
    )


def is_summary(message: BaseMessage) -> bool:
    """Whether a template wrote this message, to tell a planner, an executor, a critic or a writer of the work."""
    return isinstance(message, HumanMessage) and "role" in message.response_metadata


def size(message: BaseMessage) -> int:
    """About how much of a model's context the message takes, in characters."""
    calls = message.tool_calls if isinstance(message, AIMessage) else ()
    return len(message.text) + len(images_in(message)) * _IMAGE_SIZE + sum(len(str(it)) for it in calls)


def shortened(message: BaseMessage, most: int) -> BaseMessage:
    """A result cut to `most` characters, or a summary with each of its parts cut to that. It says what is missing."""
    if size(message) <= most:
        return message
    if is_summary(message):  # a part is a line, or a string in JSON
        return _with_content(
            message, re.sub(r'(?:[^"\\\n]+|\\.)+', lambda it: _cut(it[0], most), message.text)
        )
    text = _text(without_images(message, "An image was left out to fit the model's context."))
    if text.startswith("[A reviewer"):  # the model has to know what really ran
        most += text.find("\n", 0, _LONGEST_REMARK) + 1
    return _with_content(message, _cut(text, most))


def _cut(text: str, most: int) -> str:
    cut = f"{text[:most]} [Trimmed to fit the model's context: {len(text) - most:,} more characters are left out.]"
    return cut if len(cut) < len(text) else text
