"""Gives each pause one span once it has closed, whichever process closed it.

A process that traces marks the pauses that it opens as "due". If the process that closes one traces too, it
takes the mark in the same transaction. Otherwise the next process that traces finds the mark and takes it.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from sqlalchemy import bindparam, select

from sayso.errors import LedgerError
from sayso.ledger import pauses, secrets, tables
from sayso.ledger.transaction import Tx
from sayso.tracing import content, spans
from sayso.tracing.context import is_on

logger = logging.getLogger("sayso")

Transact = Callable[[Callable[[Tx], Any]], Awaitable[Any]]

CATCH_UP_SECONDS = 2.0

_pauses = tables.pauses.c
_DUE = select(_pauses.id, _pauses.thread).where(tables.SPAN_DUE).limit(200)
_TRACE_IF_DUE = (
    select(tables.runs.c.trace)
    .join_from(tables.pauses, tables.runs, tables.runs.c.id == _pauses.run)
    .where(_pauses.id == bindparam("id"), tables.SPAN_DUE)
)
_TAKE = tables.pauses.update().where(_pauses.id == bindparam("the_id")).values(span=bindparam("mark"))


def take_closed(tx: Tx) -> None:
    """Take the marks of the pauses that this transaction has closed."""
    for event in tx.events:
        if event["type"] == "pause" and event["status"] != "open" and is_on():
            _take(tx, event["subject"], event["thread"])


def _take(tx: Tx, id: str, thread: str) -> None:
    tx.lock(thread)
    for row in tx.rows(_TRACE_IF_DUE, id=id):
        tx.send(_TAKE, the_id=id, mark="taken")
        pause, with_content = pauses.get(tx, id), content.is_wanted()
        shown = secrets.masked_in(tx, pause) if with_content else pause
        tx.after_commit.append(partial(spans.closed_pause, shown, row["trace"], with_content=with_content))


async def _catch_up(read: Transact, write: Transact) -> None:
    """Take the marks of the pauses that were closed by a process that does not trace."""
    try:
        for row in await read(lambda tx: tx.rows(_DUE)) if is_on() else ():
            await write(partial(_take, **row))
    except LedgerError as error:  # the marks stay for the next time
        logger.debug("%s", error)


@asynccontextmanager
async def catching_up(read: Transact, write: Transact) -> AsyncIterator[None]:
    """Look for such marks while the ledger is open, and once more when it closes."""

    async def repeat() -> None:
        while True:
            await asyncio.sleep(CATCH_UP_SECONDS)
            await asyncio.shield(_catch_up(read, write))

    repeating = asyncio.create_task(repeat())
    try:
        yield
    finally:
        repeating.cancel()
    await _catch_up(read, write)
