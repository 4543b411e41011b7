"""Works out which things a call's result is about, and keeps an index of them for a pause's evidence.

A subject is a value that names something, such as an order's id or a file's path. It is recognised by the
shape of the data alone, since nothing is known about the tools.
"""

import hashlib
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache, lru_cache
from itertools import islice
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json
from sqlalchemy import ClauseElement, bindparam, select

from sayso.ledger import tables
from sayso.ledger.transaction import Tx
from sayso.records import Call

INDEXED = 8
"""Subjects of one result that go into the index."""
_INDEXED_FROM = 40
"""Objects and lists at the top of a result that are searched for those subjects."""
_INDEXED_TEXT = 20_000
"""The longest text that is read as JSON for the index. Of a longer one, only what was asked for is indexed."""
_FIELDS = 5_000
_LONGEST_NAME = 300
_NO_ID = 2

_ID_WORDS = {"id", "ids", "uuid", "guid", "key", "ref", "reference", "number", "no", "sku", "slug", "path"}
_LOOKS_LIKE_ID = re.compile(r"(?=\S*[^\W\d_])(?=\S*[\d@/._])\S+")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+")

_subjects = tables.subjects.c
_LATEST = (
    select(_subjects.call)
    .where(
        _subjects.thread == bindparam("thread"),
        _subjects.subject == bindparam("subject"),
        _subjects.at <= bindparam("before"),
    )
    .order_by(_subjects.at.desc())
    .limit(3)
)

JsonPath = tuple[str | int, ...]


class Sighting(NamedTuple):
    """A value in a result, with the smallest record that holds it."""

    value: str
    how: Literal["asked", "about", "mentioned"]
    """The call asked for it; the record is about it; or it is only one of the record's fields."""
    record: Any
    path: JsonPath
    """The names that lead to the value, which say what kind of thing it is."""


def add(tx: Tx, thread: str, call: Call) -> None:
    """Index a call that has just got its result, with one statement at most."""
    found = sightings(call.args, read(call.result, _INDEXED_TEXT), _INDEXED_FROM, mentions=False)
    values = list(dict.fromkeys(each.value for each in islice(found, INDEXED)))
    if values:
        digests = {f"subject{place}": _digest(value, call.parent) for place, value in enumerate(values)}
        tx.rows(_insert(len(values)), of=thread, ended=call.ended_at, id=call.id, **digests)


def calls_about(tx: Tx, thread: str, parent: str | None, value: str, before: datetime) -> list[str]:
    """The ids of the latest few calls under this hand-over whose results were about the value."""
    rows = tx.rows(_LATEST, thread=thread, subject=_digest(value, parent), before=before)
    return [row["call"] for row in rows]


@cache
def _insert(count: int) -> ClauseElement:
    row: dict[str, Any] = {
        "thread": bindparam("of"),
        "at": bindparam("ended", type_=tables.Instant),
        "call": bindparam("id"),
    }
    return tables.subjects.insert().values(
        [row | {"subject": bindparam(f"subject{n}")} for n in range(count)]
    )


def _digest(value: str, parent: str | None) -> int:
    return int.from_bytes(hashlib.sha256(f"{parent} {value}".encode()).digest()[:7])


def read(result: Any, longest: int) -> Any:
    """The data in a result, which may have come as JSON in a text, or inside the blocks of an MCP result."""
    match result:
        case {"content": list(), "structuredContent": dict(data)}:
            result = data["result"] if data.keys() == {"result"} else data
        case {"content": [{"type": "text"}, *_] as blocks} | ([{"type": "text"}, *_] as blocks):
            texts = [each["text"] for each in blocks if isinstance(each, dict) and "text" in each]
            if texts and all(isinstance(each, str) for each in texts):
                each = longest // len(texts)
                result = texts[0] if len(texts) == 1 else [read(text, each) for text in texts[:_FIELDS]]
    if isinstance(result, str) and len(result) <= longest and result.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return from_json(result, allow_inf_nan=False)
    return result


def sightings(args: dict[str, Any], data: Any, most: int, *, mentions: bool = True) -> Iterator[Sighting]:
    """What a call with these arguments was told, in the first `most` objects and lists of its result."""
    if asked := _asked_for(args, data):
        yield Sighting(asked[1], "asked", data, asked[0])
    for path, node in islice(_containers(data), most):
        if not isinstance(node, dict):
            continue
        if path and isinstance(path[-1], str) and is_name((), path[-1]):  # filed under its name
            yield Sighting(path[-1], "about", node, path)
        fields = _values(path, node)
        own = min(fields, key=lambda field: _id_rank(field[0][-1]), default=None)
        if own and _id_rank(own[0][-1]) == _NO_ID and own[1].isdigit():
            own = None  # with no id, the first field names a record, unless it is a number
        for field in fields:
            if field is own or mentions:
                yield Sighting(field[1], "about" if field is own else "mentioned", node, field[0])


def _asked_for(args: dict[str, Any], data: Any) -> tuple[JsonPath, str] | None:
    """The argument that says what the whole result is about, if one does."""
    given = _values((), args)
    names = [each for each in given if is_name(*each)] or (given if len(given) == 1 else [])
    held = {value for _, value in _values((), data)} if names[1:] and isinstance(data, dict) else ()
    return min(names, key=lambda each: each[1] not in held, default=None)


def named_by(args: dict[str, Any]) -> Iterator[tuple[JsonPath, str]]:
    """The values in a call's arguments that could be subjects, from the top down."""
    for path, node in islice(_containers(args), _INDEXED_FROM):
        yield from _values(path, node)


def is_name(path: JsonPath, value: str) -> bool:
    """Whether a value seems to name one thing, as "A-7" does and "economy" does not."""
    return _id_rank(_last_name(path)) != _NO_ID or bool(_LOOKS_LIKE_ID.fullmatch(value))


def kind_of(path: JsonPath) -> set[str]:
    """The words of a field's name that say what it names: "order" for `order_id`."""
    return {word.removesuffix("s") for word in _words(_last_name(path)) if word not in _ID_WORDS}


def _last_name(path: JsonPath) -> str:
    return next((step for step in reversed(path) if isinstance(step, str)), "")


def _words(name: str) -> tuple[str, ...]:
    """The words of a name, whether it is written `orderId` or `order_id`."""
    return tuple(word.lower() for word in _WORD.findall(name[-_LONGEST_NAME:]))


@lru_cache(maxsize=1_024)
def _id_rank(name: str) -> int:
    """0 for the field `id`, 1 for one such as `order_id`, and otherwise `_NO_ID`."""
    found = _words(name)
    return 0 if found == ("id",) else 1 if found and found[-1] in _ID_WORDS else _NO_ID


def _children(node: Any) -> Iterator[tuple[str | int, Any]]:
    return islice(node.items() if isinstance(node, dict) else enumerate(node), _FIELDS)


def _containers(data: Any) -> Iterator[tuple[JsonPath, Any]]:
    waiting: deque[tuple[JsonPath, Any]] = deque([((), data)] if isinstance(data, dict | list) else [])
    while waiting:
        path, node = waiting.popleft()
        yield path, node
        waiting.extend(((*path, key), each) for key, each in _children(node) if isinstance(each, dict | list))


def _values(path: JsonPath, node: Any) -> list[tuple[JsonPath, str]]:
    """The short texts and whole numbers directly in an object or a list."""
    return [
        ((*path, key), text)
        for key, each in _children(node)
        if type(each) in (str, int) and 0 < len(text := str(each)) <= _LONGEST_NAME
    ]
