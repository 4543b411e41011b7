"""Stores messages, which are only ever appended.

The column `lane` says which conversation of the thread a message is in: the user's, a worker's or a plan step's.
"""

from collections.abc import Iterable, Sequence

from sqlalchemy import bindparam, select

from sayso.ledger import tables
from sayso.ledger.transaction import Tx, new_id
from sayso.records import Message

MAIN = ""
"""The lane of the user's own conversation."""

_messages = tables.messages.c
_FROM = (
    select(_messages.message, _messages.native)
    .where(
        _messages.thread == bindparam("thread"),
        _messages.lane == bindparam("lane"),
        _messages.position >= bindparam("start"),
    )
    .order_by(_messages.position)
)

Stored = tuple[Message, bytes | None]
"""A message, and the same in the form that goes back to the model."""


def append(tx: Tx, thread: str, lane: str, start: int, new: Sequence[Stored]) -> None:
    """Store messages from position `start`. A tool's result gets no event, since its call has one."""
    for position, (message, native) in enumerate(new, start):
        id = new_id()
        row = {"id": id, "thread": thread, "lane": lane, "position": position, "native": native}
        tx.insert(tables.messages, row | {"message": message.model_dump(exclude_defaults=True)})
        if message.role != "tool":
            tx.emit(message.run, thread, "message", id, None)


def read(tx: Tx, thread: str, lane: str = MAIN, start: int = 0) -> list[Stored]:
    rows = tx.rows(_FROM, thread=thread, lane=lane, start=start)
    return [(Message.model_validate(row["message"]), row["native"]) for row in rows]


def by_id(tx: Tx, ids: Iterable[str]) -> dict[str, Message]:
    rows = tx.execute(select(_messages.id, _messages.message).where(_messages.id.in_(ids)))
    return {id: Message.model_validate(message) for id, message in rows}
