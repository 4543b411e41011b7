"""From whatever a tool returns to what the ledger stores, and from that to what a model reads."""

import dataclasses
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Set, ValuesView
from enum import Enum
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from sayso.limits import DEPTH, DIGITS, RESULT_SIZE, mend

MOST_YIELDED = 100_000
"""Items taken from an iterator, which may have no end."""
ENDLESS = f"[cut: more than {MOST_YIELDED:,} items]"

_TOO_LONG = f"[cut: the result is over {RESULT_SIZE:,} characters]"
_LARGEST: int = 10**DIGITS
_MODEL_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def to_json(value: Any) -> Any:
    """`value` as plain JSON within the limits. Never raises: what is left out leaves a remark in brackets."""
    return _Copy().of(value)


def to_content(value: Any) -> str | list[dict[str, Any]]:
    """What a model is sent for a stored result: text, or LangChain's content blocks if it holds images."""
    if not is_mcp_result(value):
        return _text(value)
    blocks = [_block(each) for each in value["content"]]
    structured = value.get("structuredContent")
    if structured is not None and not any(_says(each, structured) for each in value["content"]):
        blocks.append({"type": "text", "text": _text(structured)})
    if any(each["type"] == "image" for each in blocks):
        return blocks
    return "\n".join(each["text"] for each in blocks)


def is_mcp_result(value: Any) -> bool:
    """Whether a stored result has the form of an MCP tool's: `content` blocks, and perhaps their data."""
    return (
        isinstance(value, dict)
        and value.keys() <= {"content", "structuredContent"}
        and isinstance(value.get("content"), list)
        and all(isinstance(each, dict) and "type" in each for each in value["content"])
    )


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _block(block: dict[str, Any]) -> dict[str, Any]:
    match block:
        case {"type": "text", "text": str(text)}:
            return {"type": "text", "text": text}
        case {"data": str(data), "mimeType": kind} | {"resource": {"blob": str(data), "mimeType": kind}}:
            if kind in _MODEL_IMAGES:
                return {"type": "image", "base64": data, "mime_type": kind}
            return {"type": "text", "text": f"[{kind}, about {len(data) * 3 // 4:,} bytes, not shown]"}
    return {"type": "text", "text": _text(block)}


def _says(block: dict[str, Any], structured: Any) -> bool:
    """Servers are asked to repeat structured content as text, and the model need not read it twice."""
    text = block.get("text")
    if isinstance(structured, dict) and list(structured.values()) == [text]:
        return True
    try:
        return isinstance(text, str) and json.loads(text) == structured
    except (ValueError, RecursionError):
        return False


class _Copy:
    def __init__(self) -> None:
        self.left = RESULT_SIZE - 20_000  # room for the remarks, one at each level
        self.above: list[int] = []

    def of(self, value: Any) -> Any:
        self.left -= 2
        try:
            return self._convert(value)
        except Exception as error:
            return self._string(f"[a {type(value).__name__} that cannot be shown: {type(error).__name__}]")

    def _convert(self, value: Any) -> Any:
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, Enum):
            return self.of(value.value)
        if isinstance(value, str):
            return self._string(str.__str__(value))
        if isinstance(value, int):
            if abs(value) >= _LARGEST:
                return self._string(f"[an integer of more than {DIGITS:,} digits]")
            self.left -= value.bit_length() // 3
            return int(value)
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else self._string(json.dumps(value))
        if isinstance(value, bytes | bytearray | memoryview):
            return self._string(bytes(value[:RESULT_SIZE]).decode(errors="backslashreplace"))
        if id(value) in self.above:
            return self._string("[cut: it contains itself]")
        if len(self.above) >= DEPTH - 4:  # room for the records that wrap a result
            return self._string("[cut: nested too deeply]")
        self.above.append(id(value))
        try:
            return self._compound(value)
        finally:
            self.above.pop()

    def _compound(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return self._object(value.items())
        if isinstance(value, Set):
            return sorted(
                self._array(value),
                key=lambda item: (0, item) if type(item) in (int, float) else (1, _text(item)),
            )
        if isinstance(value, list | tuple | range | ValuesView | Iterator):
            return self._array(value)
        if isinstance(value, BaseModel):
            try:
                return self.of(value.model_dump(mode="json", warnings=False))
            except ValueError:  # a field that pydantic cannot write, or a cycle
                hidden = {name for name, field in type(value).model_fields.items() if field.exclude}
                return self._object((name, item) for name, item in value if name not in hidden)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return self._object((each.name, getattr(value, each.name)) for each in dataclasses.fields(value))
        if hasattr(value, "tolist"):  # NumPy's arrays and scalars
            return self.of(value.tolist())
        return self.of(to_jsonable_python(value, fallback=str))

    def _string(self, text: str) -> str:
        room = max(self.left, 100)
        text = mend(text[: room + 1])
        self.left -= len(text)
        return text if len(text) <= room else text[:room] + _TOO_LONG

    def _array(self, items: Iterable[Any]) -> list[Any]:
        copy: list[Any] = []
        endless = isinstance(items, Iterator | range)
        try:
            for item in items:
                if self.left <= 0 or (endless and len(copy) == MOST_YIELDED):
                    return [*copy, _TOO_LONG if self.left <= 0 else ENDLESS]
                copy.append(self.of(item))
        except Exception as error:
            copy.append(self._string(f"[cut: reading the rest raised {type(error).__name__}]"))
        return copy

    def _object(self, pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
        copy: dict[str, Any] = {}
        for key, item in pairs:
            if self.left <= 0:
                return {**copy, "…": _TOO_LONG}
            plain = self.of(key)
            name = plain if isinstance(plain, str) else self._string(_text(plain))
            if name in copy:  # 1 and "1" are two keys in Python
                name += self._string(f" [{len(copy)}]")
            copy[name] = self.of(item)
        return copy
