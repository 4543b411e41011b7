"""Conversations, kept in the ledger and not in graph state, so that a step costs the same however many came before."""

import base64
import json
from collections import OrderedDict
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage, messages_from_dict
from pydantic_core import to_jsonable_python

from sayso.gate.gate import RunGate
from sayso.ledger import messages
from sayso.ledger.lease import Lease
from sayso.ledger.transaction import new_id
from sayso.records import Message

_MOST_LANES = 256
_MOST_BYTES = 32_000_000


@dataclass
class Rows:
    """A conversation, as people read it and as the model does."""

    records: list[Message] = field(default_factory=list)
    natives: list[BaseMessage | None] = field(default_factory=list)
    """For each record, the message as it came, or `None` if the model is not to see it."""
    sent: list[BaseMessage] = field(default_factory=list)
    """`natives` without its gaps."""
    openings: dict[str, int] = field(default_factory=dict)
    """The position of each run's first message."""
    size: int = 0

    def add(self, record: Message, native: BaseMessage | None) -> None:
        self.openings.setdefault(record.run, len(self.records))
        self.records.append(record)
        self.natives.append(native)
        if native is not None:
            self.sent.append(native)


class Lane(Rows):
    """A conversation during one advance: what is stored, and what the next write will store."""

    def __init__(self, lease: Lease, name: str, stored: Rows) -> None:
        super().__init__(stored.records[:], stored.natives[:], stored.sent[:], dict(stored.openings))
        self.name = name
        self._lease = lease

    def append(self, record: Message, native: BaseMessage | None) -> None:
        row = record, None if native is None else _encode(native)
        thread, name, position = self._lease.run.thread, self.name, len(self.records)
        self._lease.defer(lambda tx: messages.append(tx, thread, name, position, [row]))
        self.add(record, native)

    def holds(self, position: int) -> bool:
        """True for a node that runs again: its message was stored, and its checkpoint was not."""
        return position < len(self.records)


class Lanes:
    """One agent's recent conversations.

    Between advances it keeps only rows that it has read from the ledger, which never change. What an advance
    appends is dropped with it and read back by the next, so a lost write or another process cannot mislead it.
    """

    def __init__(self) -> None:
        self._stored: OrderedDict[tuple[str, str], Rows] = OrderedDict()
        self._size = 0

    async def open(self, gate: RunGate, name: str) -> Lane:
        lanes: dict[str, Lane] = gate.kept[self]
        if name not in lanes:
            lanes[name] = Lane(gate.lease, name, await self._read(gate, name))
        return lanes[name]

    def forget(self, thread: str) -> None:
        for key in [key for key in self._stored if key[0] == thread]:
            self._take(key)

    async def _read(self, gate: RunGate, name: str) -> Rows:
        key = gate.run.thread, name
        rows = self._take(key)
        unread = partial(messages.read, thread=gate.run.thread, lane=name, start=len(rows.records))
        for record, native in await gate.ledger.read(unread, brief=bool(rows.records)):
            rows.add(record, None if native is None else _decode(native))
            rows.size += len(record.content) + len(native or b"")
        self._take(key)  # an advance that was ending may have put its own there meanwhile
        while self._stored and (len(self._stored) >= _MOST_LANES or self._size + rows.size > _MOST_BYTES):
            self._take(next(iter(self._stored)))
        self._stored[key] = rows
        self._size += rows.size
        return rows

    def _take(self, key: tuple[str, str]) -> Rows:
        rows = self._stored.pop(key, None) or Rows()
        self._size -= rows.size
        return rows


def _encode(message: BaseMessage) -> bytes:
    """Plain JSON, because LangGraph's serializer refuses large integers and drops lone surrogates.

    Some providers sign their reasoning in bytes. Those go under a random key, which a first line then names.
    """
    lines: list[str] = []

    def spell(value: Any) -> Any:
        if not isinstance(value, bytes):
            return to_jsonable_python(value, fallback=repr)
        lines[:] = lines or [new_id()]
        return {lines[0]: base64.b64encode(value).decode()}

    data = {name: value for name, value in message if name == "content" or (value and name != "type")}
    text = json.dumps({"type": message.type, "data": data}, default=spell, separators=(",", ":"))
    return "\n".join([*lines, text]).encode()


def _decode(stored: bytes) -> BaseMessage:
    key, _, text = stored.decode().rpartition("\n")

    def read(table: dict[str, Any]) -> Any:
        return base64.b64decode(table[key]) if key in table else table

    return messages_from_dict([json.loads(text, object_hook=read if key else None)])[0]
