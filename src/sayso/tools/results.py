"""Turns whatever a tool returns into the JSON that the ledger stores, and that into what a model reads."""

import dataclasses
import json
import math
from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Set, ValuesView
from contextlib import suppress
from enum import Enum
from itertools import islice
from json.encoder import encode_basestring
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic_core import to_jsonable_python

from sayso.limits import DEPTH, DIGITS, RESULT_SIZE, mend

MOST_YIELDED = 100_000
"""Items taken from an iterator, which may have no end."""

_ENDLESS = f"[cut: more than {MOST_YIELDED:,} items]"
_TOO_LONG = f"[cut: the result is over {RESULT_SIZE:,} characters]"
_TOO_LARGE = f"[an integer of more than {DIGITS:,} digits]"
_PIECE = 1_000
_MANY_PARTS = 5_000
_LARGEST: int = 10**DIGITS
_MODEL_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def to_json(value: Any, *, keep_iterators: bool = False) -> Any:
    """`value` as plain JSON within the limits. Never raises: what is left out leaves a remark in brackets.

    Reading an iterator, such as a file or a cursor, uses it up. `keep_iterators` leaves those for someone else.
    """
    return _Copy(keep_iterators).of(value)


def to_content(value: Any) -> str | list[dict[str, Any]]:
    """What a model is sent for a stored result: text, or LangChain's content blocks if it holds images."""
    if not is_mcp_result(value):
        return as_text(value)
    blocks = [_block(each) for each in value["content"]]
    structured = value.get("structuredContent")
    if structured is not None and not any(_repeats(each, structured) for each in value["content"]):
        blocks.append({"type": "text", "text": as_text(structured)})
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


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _block(block: dict[str, Any]) -> dict[str, Any]:
    match block:
        case {"type": "text", "text": str(text)}:
            return {"type": "text", "text": text}
        case {"data": str(data), "mimeType": kind} | {"resource": {"blob": str(data), "mimeType": kind}}:
            if kind in _MODEL_IMAGES:
                return {"type": "image", "base64": data, "mime_type": kind}
            return {"type": "text", "text": f"[{kind}, about {len(data) * 3 // 4:,} bytes, not shown]"}
    return {"type": "text", "text": as_text(block)}


def _repeats(block: dict[str, Any], structured: Any) -> bool:
    """Servers are asked to repeat structured content as text, and the model need not read it twice."""
    text = block.get("text")
    if isinstance(structured, dict) and list(structured.values()) == [text]:
        return True
    try:
        return isinstance(text, str) and json.loads(text) == structured
    except (ValueError, RecursionError):
        return False


class Yielded:
    """Collects what a generator yields, as JSON. Items past the size limit are counted but not kept."""

    def __init__(self) -> None:
        self.items: list[Any] = []
        self._copy = _Copy()
        self._count = 0

    def add(self, item: Any) -> bool:
        """Take one item, and say whether to ask the generator for another."""
        self._count += 1
        if self._count > MOST_YIELDED:
            self.items.append(_ENDLESS)
        elif self._copy.left > 0:
            self.items.append(self._copy.of(item))
        elif self.items[-1] is not _TOO_LONG:
            self.items.append(_TOO_LONG)
        return self._count <= MOST_YIELDED


class _Copy:
    """Copies one value, counting the characters that the copy takes as JSON text, and stops at the limit."""

    def __init__(self, keep_iterators: bool = False) -> None:
        self.keep_iterators = keep_iterators
        self.left = RESULT_SIZE - 25_000  # room for the last item, and for a remark at each level
        self.above: list[int] = []

    def of(self, value: Any) -> Any:
        kind = type(value)
        if (
            (kind is int and abs(value) < _LARGEST)
            or (kind is float and math.isfinite(value))
            or (kind is bool or value is None)
        ):
            self.left -= len(repr(value)) + 2  # with the comma or colon that follows, and its space
            return value
        try:
            return self._string(value) if kind is str else self._convert(value)
        except Exception as error:
            return self._string(f"[a {kind.__name__} that cannot be shown: {type(error).__name__}]")

    def _convert(self, value: Any) -> Any:
        if type(value) not in (list, dict):
            if isinstance(value, Enum):
                return self.of(value.value)
            if isinstance(value, str):
                return self._string(str.__str__(value))
            if isinstance(value, int):
                return self.of(int(value) if abs(value) < _LARGEST else _TOO_LARGE)
            if isinstance(value, float):
                return self.of(float(value) if math.isfinite(value) else json.dumps(value))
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
        if isinstance(value, list | tuple):
            return self._array(value)
        if isinstance(value, Mapping):
            return self._object(value.items())
        if isinstance(value, Set):
            return sorted(
                self._array(value),
                key=lambda item: (0, item) if type(item) in (int, float) else (1, as_text(item)),
            )
        if self.keep_iterators and isinstance(value, Iterator):
            return self._string(
                f"[an iterator ({type(value).__name__}), which was left for its caller to read]"
            )
        if isinstance(value, range | Iterator):
            return self._array(value, most=MOST_YIELDED)
        if isinstance(value, ValuesView | deque | array):
            return self._array(value)
        if isinstance(value, BaseModel):
            return self._model(value)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return self._object(_fields(value))
        if hasattr(value, "tolist"):  # NumPy's arrays and scalars. A large array is read row by row.
            is_large = math.prod(getattr(value, "shape", ())) > MOST_YIELDED
            return self._array(value) if is_large else self.of(value.tolist())
        return self.of(to_jsonable_python(value, fallback=str))

    def _model(self, model: BaseModel) -> Any:
        """Pydantic writes a field whole, however large it is. So one that cannot fit is copied here."""
        sizes: dict[int, int] = {}
        large = {name for name, item in model if _least_size(item, sizes) >= RESULT_SIZE}
        if large and isinstance(model, RootModel):
            return self.of(model.root)
        try:
            written = model.model_dump(mode="json", warnings=False, exclude=large or None)
            if not large:
                return self.of(written)
        except ValueError:  # a field that pydantic cannot write, or a cycle
            written, large = {}, {name for name, _ in model}
        large -= {name for name, field in type(model).model_fields.items() if field.exclude}
        return self._object([*written.items(), *((name, item) for name, item in model if name in large)])

    def _string(self, text: str) -> str:
        """Takes the text piece by piece, because an escaped character takes up to seven times its room."""
        self.left -= 4
        pieces = []
        for start in range(0, len(text), _PIECE):
            if start and self.left <= 0:
                pieces.append(_TOO_LONG)
                break
            pieces.append(mend(text[start : start + _PIECE]))
            self.left -= len(encode_basestring(pieces[-1])) - 2
        return "".join(pieces)

    def _array(self, items: Iterable[Any], most: int | None = None) -> list[Any]:
        self.left -= 4
        copy: list[Any] = []
        try:
            for item in items:
                if self.left <= 0 or len(copy) == most:
                    copy.append(_TOO_LONG if self.left <= 0 else self._string(_ENDLESS))
                    break
                copy.append(self.of(item))
        except Exception as error:
            copy.append(self._string(f"[cut: reading the rest raised {type(error).__name__}]"))
        return copy

    def _object(self, pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
        self.left -= 4
        copy: dict[str, Any] = {}
        for key, item in pairs:
            if self.left <= 0:
                copy["…"] = _TOO_LONG
                break
            left, name = self.left, self.of(key)
            if not isinstance(name, str):
                self.left = left  # it is stored as text, and counted as that
                name = self._string(as_text(name))
            if name in copy:  # 1 and "1" are two keys in Python
                name += self._string(f" [{len(copy)}]")
            copy[name] = self.of(item)
        return copy


def _fields(instance: Any) -> Iterator[tuple[str, Any]]:
    return ((each.name, getattr(instance, each.name)) for each in dataclasses.fields(instance))


def _parts(value: Any) -> Iterable[Any]:
    """What a collection, a model or a dataclass holds."""
    if isinstance(value, list | tuple | set | frozenset | deque):
        return value
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, BaseModel):
        return (item for _, item in value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return (item for _, item in _fields(value))
    return ()


def is_large(value: Any) -> bool:
    """Whether it has so many parts that converting them would hold up the event loop."""
    found = [value]
    with suppress(Exception):  # `to_json` reports a part that cannot be read
        for each in found:
            found += islice(_parts(each), _MANY_PARTS)
            if len(found) > _MANY_PARTS:
                return True
    return False


def _least_size(value: Any, known: dict[int, int], depth: int = 0) -> int:
    """The fewest characters that `value` can take as JSON, counted up to the limit. `known` spares repeats."""
    if value is None or isinstance(value, int | float):
        return 3
    if isinstance(value, str | bytes | bytearray):
        return len(value) + 4
    if id(value) in known:
        return known[id(value)]
    if depth > DEPTH or isinstance(value, Iterator):
        return RESULT_SIZE
    known[id(value)] = size = 4
    for part in _parts(value):
        size += _least_size(part, known, depth + 1)
        if size >= RESULT_SIZE:
            break
    known[id(value)] = size
    return size
