"""Stores the state of a thread's graphs as bytes by key. Only the graph's checkpointer knows what they mean."""

from collections.abc import Mapping

from sqlalchemy import bindparam, select, text

from sayso.ledger import tables
from sayso.ledger.transaction import Tx

_checkpoints = tables.checkpoints.c
_OF_GRAPH = _checkpoints.thread == bindparam("thread"), _checkpoints.graph == bindparam("graph")
_READ = select(_checkpoints.key, _checkpoints.value).where(*_OF_GRAPH)
_DELETE = tables.checkpoints.delete().where(*_OF_GRAPH, _checkpoints.key == bindparam("key"))
_PUT = text(
    "INSERT INTO sayso_checkpoints (thread, graph, key, value) VALUES (:thread, :graph, :key, :value) "
    "ON CONFLICT (thread, graph, key) DO UPDATE SET value = excluded.value"
)


def read(tx: Tx, thread: str, graph: str) -> dict[str, bytes]:
    return {row["key"]: row["value"] for row in tx.rows(_READ, thread=thread, graph=graph)}


def write(tx: Tx, thread: str, graph: str, values: Mapping[str, bytes | None]) -> None:
    """Set each key, or delete it where its value is `None`."""
    for key, value in values.items():
        if value is None:
            tx.send(_DELETE, thread=thread, graph=graph, key=key)
        else:
            tx.send(_PUT, thread=thread, graph=graph, key=key, value=value)
