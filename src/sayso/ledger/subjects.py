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
_WRAPPER_FIELDS = 8
"""An object with no more fields than this may wrap JSON in a text, as the `body` of a response does."""
_FIELDS = 5_000
_LONGEST_NAME = 300
_NO_ID = 3

_ID_WORDS = {"id", "ids", "uuid", "guid", "key", "ref", "reference", "number", "no", "sku", "slug", "path"}
_NAME_WORDS = {"email", "file", "filename", "filepath", "uri", "url"}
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
_Field = tuple[str | int, str]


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
    values: set[str] = set()
    for each in sightings(call.args, read(call.result, _INDEXED_TEXT), _INDEXED_FROM, mentions=False):
        values.add(each.value)
        if len(values) == INDEXED:
            break
    if values:
        digests = {f"subject{place}": _digest(value, call.parent) for place, value in enumerate(values)}
        tx.send(_insert(len(values)), of=thread, ended=call.ended_at, id=call.id, **digests)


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
    result = _parsed(result, longest)
    if isinstance(result, dict) and len(result) <= _WRAPPER_FIELDS:
        return {key: _parsed(each, longest) for key, each in result.items()}
    return result


def _parsed(value: Any, longest: int) -> Any:
    if isinstance(value, str) and len(value) <= longest and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return from_json(value, allow_inf_nan=False)
    return value


def sightings(args: dict[str, Any], data: Any, most: int, *, mentions: bool = True) -> Iterator[Sighting]:
    """What a call with these arguments was told, in the first `most` objects and lists of its result."""
    if asked := _asked_for(args, data):
        yield Sighting(asked[1], "asked", data, (asked[0],))
    for path, node in islice(_containers(data), most):
        place = path[-1] if path else ""
        if isinstance(node, list) and not isinstance(place, int):
            continue  # a list is a record only as a row of a table
        if place and isinstance(place, str) and (place.isdigit() or _LOOKS_LIKE_ID.fullmatch(place)):
            yield Sighting(_plain(place), "about", node, (*path[:-1], "id"))  # it is filed under its name
        own = _own_field(node)
        if own:
            yield Sighting(own[1], "about", node, (*path, own[0]))
        for field in _values(node) if mentions else ():
            if field != own:
                yield Sighting(field[1], "mentioned", node, (*path, field[0]))


def _own_field(record: Any) -> _Field | None:
    """The field that names a record: the one most like an id, or else the first, unless that is a number."""
    own, best = None, _NO_ID + 1
    for field in _values(record):
        if (rank := _id_rank(field[0])) < best:
            own, best = field, rank
            if rank == 0:
                break
    return None if own and best == _NO_ID and own[1].isdigit() else own


def _asked_for(args: dict[str, Any], data: Any) -> _Field | None:
    """The argument that says what the whole result is about: one that it repeats, or the one most like an id."""
    given = list(_values(args))
    names = [each for each in given if is_name((each[0],), each[1])] if given[1:] else given
    if not names[1:]:
        return names[0] if names else None
    held = {value for _, value in _values(data)} if isinstance(data, dict) else ()
    return min(names, key=lambda each: (each[1] not in held, _id_rank(each[0])))


def named_by(args: dict[str, Any]) -> Iterator[tuple[JsonPath, str]]:
    """The values in a call's arguments that could be subjects, from the top down."""
    for path, node in islice(_containers(args), _INDEXED_FROM):
        yield from (((*path, key), value) for key, value in _values(node))


def is_name(path: JsonPath, value: str) -> bool:
    """Whether a value seems to name one thing, as "A-7" does and "economy" does not."""
    return _id_rank(_last_name(path)) != _NO_ID or bool(_LOOKS_LIKE_ID.fullmatch(value))


def kind_of(path: JsonPath) -> set[str]:
    """The words of a field's name that say what it names: "order" for `order_id`, and for `orders` too."""
    return {word.rstrip("eisy") for word in _words(_last_name(path)) if word not in _ID_WORDS}


def _last_name(path: JsonPath) -> str:
    return next((step for step in reversed(path) if isinstance(step, str)), "")


def _words(name: str) -> tuple[str, ...]:
    """The words of a name, whether it is written `orderId` or `order_id`."""
    return tuple(word.lower() for word in _WORD.findall(name[-_LONGEST_NAME:]))


@lru_cache(maxsize=1_024)
def _id_rank(name: str | int) -> int:
    """0 for the field `id`, 1 for one such as `order_id`, 2 for one such as `email`, and otherwise `_NO_ID`."""
    *first, last = _words(str(name)) or ("",)
    if last in _ID_WORDS:
        return 0 if last == "id" and not first else 1
    return 2 if last in _NAME_WORDS else _NO_ID


def _children(node: Any) -> Iterator[tuple[str | int, Any]]:
    return islice(node.items() if isinstance(node, dict) else enumerate(node), _FIELDS)


def _containers(data: Any) -> Iterator[tuple[JsonPath, Any]]:
    """Each object and list in the data, from the top down. None is looked into before it is needed."""
    if not isinstance(data, (dict, list)):
        return
    yield (), data
    waiting: deque[tuple[JsonPath, Any]] = deque([((), data)])
    while waiting:
        path, node = waiting.popleft()
        for key, each in _children(node):
            if isinstance(each, (dict, list)):
                waiting.append(((*path, key), each))
                yield waiting[-1]


def _values(node: Any) -> Iterator[_Field]:
    """The short texts and whole numbers directly in an object or a list."""
    for key, each in _children(node):
        if type(each) is int:
            yield key, str(each)
        elif type(each) is str and 0 < len(each) <= _LONGEST_NAME:
            yield key, _plain(each)


def _plain(value: str) -> str:
    """A mail address is the same in any letter case."""
    return value.lower() if "@" in value else value
