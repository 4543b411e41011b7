"""Gives each tool a name that every provider takes, and changes the names in a message either way."""

import hashlib
import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from langchain_core.messages import AIMessage

CALL_BLOCKS = ("tool_use", "function_call", "tool_call")
"""The content blocks in which Anthropic, OpenAI's Responses and LangChain repeat a call."""

_TAKEN_EVERYWHERE = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_ENDS_LIKE_AN_ALIAS = re.compile(r"_x[0-9a-f]{8}\Z")


@lru_cache(maxsize=4096)
def alias(name: str) -> str:
    """The name under which a model sees the tool `name`. For most tools that is `name` itself.

    It depends on nothing but `name`, so it is the same in every process, whatever other tools there are. A name
    that looks like an alias gets one too, so that no tool can have the alias of another as its own name.
    """
    if _TAKEN_EVERYWHERE.fullmatch(name) and not _ENDS_LIKE_AN_ALIAS.search(name):
        return name
    unaccented = "".join(
        each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each)
    )
    readable = "_".join(re.findall(r"[A-Za-z0-9_-]+", unaccented))
    if not readable[:1].isalpha():
        readable = f"tool_{readable}".rstrip("_")
    if len(readable) > 54:  # long names tend to share their beginning
        readable = f"{readable[:20]}_{readable[-33:]}"
    return f"{readable}_x{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:8]}"


def renamed(reply: AIMessage, rename: Callable[[str], str]) -> AIMessage:
    """A copy of the reply with `rename` applied to the name of each call, or the reply itself if none changes."""
    names = [call["name"] or "" for call in (*reply.tool_calls, *reply.invalid_tool_calls)]
    if all(rename(name) == name for name in names):
        return reply

    def change(call: Any) -> Any:
        return {**call, "name": rename(call.get("name") or "")}

    content = reply.content
    if isinstance(content, list):
        content = [
            change(it) if isinstance(it, dict) and it.get("type") in CALL_BLOCKS else it for it in content
        ]
    return reply.model_copy(
        update={
            "content": content,
            "tool_calls": list(map(change, reply.tool_calls)),
            "invalid_tool_calls": list(map(change, reply.invalid_tool_calls)),
        }
    )
