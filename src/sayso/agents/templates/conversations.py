"""The templates' conversations. They are in the ledger and not in graph state, so that late steps cost no more."""

import base64
import json
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from cachetools import LRUCache
from langchain_core.messages import BaseMessage, messages_from_dict
from pydantic_core import to_jsonable_python

from sayso.agents.models.history import History
from sayso.gate.gate import RunGate
from sayso.ledger import messages
from sayso.ledger.lease import Lease
from sayso.ledger.transaction import new_id
from sayso.records import Message

_MOST_CONVERSATIONS = 256
_MOST_BYTES = 32_000_000


@dataclass
class Messages:
    """The messages of a conversation, both as records for people and as LangChain's objects for the model."""

    records: list[Message] = field(default_factory=list)
    originals: list[BaseMessage | None] = field(default_factory=list)
    """For each record, the message as it came, or `None` if the model is not to see it."""
    sent: list[BaseMessage] = field(default_factory=list)
    """`originals` without its gaps."""
    starts: dict[str, int] = field(default_factory=dict)
    """The position of each run's first message."""
    size: int = 0
    histories: defaultdict[str, History] = field(default_factory=lambda: defaultdict(History))
    """For each role, what its model was last sent. It is kept between advances, so as not to be made again."""

    def add(self, record: Message, original: BaseMessage | None) -> None:
        self.starts.setdefault(record.run, len(self.records))
        self.records.append(record)
        self.originals.append(original)
        if original is not None:
            self.sent.append(original)


class Conversation(Messages):
    """A conversation during one advance: what is stored, and what the next write will store."""

    def __init__(self, lease: Lease, name: str, stored: Messages) -> None:
        super().__init__(stored.records[:], stored.originals[:], stored.sent[:], dict(stored.starts))
        self.name, self.histories = name, stored.histories
        self._lease = lease

    def append(self, record: Message, original: BaseMessage | None) -> None:
        row = record, None if original is None else _encode(original)
        thread, name, position = self._lease.run.thread, self.name, len(self.records)
        self._lease.defer(lambda tx: messages.append(tx, thread, name, position, [row]))
        self.add(record, original)

    def holds(self, position: int) -> bool:
        """Whether there is a message at `position`. A node that runs again finds its own message this way."""
        return position < len(self.records)


class ConversationCache:
    """Spares one agent from reading its recent conversations again at each advance.

    Between advances it keeps only rows that it has read from the ledger, which never change. What an advance
    appends is dropped with it and read back by the next, so a lost write or another process cannot mislead it.
    """

    def __init__(self) -> None:
        self._stored: LRUCache[tuple[str, str], Messages] = LRUCache(_MOST_BYTES, _share)

    async def open(self, gate: RunGate, name: str) -> Conversation:
        opened: dict[str, Conversation] = gate.kept[self]
        if name not in opened:
            with gate.lease.reading():
                opened[name] = Conversation(gate.lease, name, await self._read(gate, name))
        return opened[name]

    def forget(self, thread: str) -> None:
        for key in [key for key in self._stored if key[0] == thread]:
            del self._stored[key]

    async def _read(self, gate: RunGate, name: str) -> Messages:
        key = gate.run.thread, name
        rows = self._stored.pop(key, None) or Messages()
        unread = partial(messages.read, thread=gate.run.thread, lane=name, start=len(rows.records))
        read = gate.ledger.look_up if rows.records else gate.ledger.read  # a whole conversation may be long
        for record, original in await read(unread):
            rows.add(record, None if original is None else _decode(original))
            rows.size += len(record.content) + len(original or b"")
        self._stored[key] = rows
        return rows


def _share(rows: Messages) -> int:
    """What a conversation counts for in the cache. One that is larger than the cache has it to itself."""
    return min(max(rows.size, _MOST_BYTES // _MOST_CONVERSATIONS), _MOST_BYTES)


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
