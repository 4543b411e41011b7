"""What keeps a `Runtime` going: a retried start, deadlines, the search index, and a clean shutdown on SIGTERM."""

import asyncio
import logging
import signal
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from sayso.errors import LedgerError
from sayso.gate import endings, lifecycle
from sayso.ledger import Ledger, Tx, calls, pauses, waits
from sayso.ledger.ledger import Interrupted
from sayso.ledger.search import index
from sayso.tracing import sdk

logger = logging.getLogger("sayso")

DEADLINE_SECONDS = 0.5
SUMMARY_SECONDS = 5.0
START_ATTEMPTS = 5


async def retry_if_interrupted(start: Callable[[], Awaitable[None]]) -> None:
    """On a busy machine, a process can be so slow to start that PostgreSQL ends one of its transactions."""
    for _ in range(START_ATTEMPTS - 1):
        try:
            await start()
            return
        except Interrupted as error:
            logger.warning("%s Starting again.", error)
    await start()


async def expire_overdue(ledger: Ledger) -> None:
    """Safe in any number of processes at once: each pause and call is looked at again under its lock."""

    def expire(tx: Tx, id: str) -> None:
        endings.expire(tx, pauses.lock(tx, id))

    def escalate(tx: Tx, id: str) -> None:
        pauses.escalate(tx, pauses.lock(tx, id))

    def lapse(tx: Tx, id: str) -> None:
        lifecycle.enforce_deadline(tx, calls.lock(tx, id))

    for find, settle in (
        (pauses.overdue, expire),
        (pauses.due_to_escalate, escalate),
        (calls.overdue, lapse),
    ):
        while overdue := await ledger.read(find, brief=True):
            for id in overdue:
                await ledger.write(partial(settle, id=id))


async def keep_deadlines(ledger: Ledger) -> None:
    while True:
        await asyncio.sleep(DEADLINE_SECONDS)
        try:
            await expire_overdue(ledger)
        except LedgerError as error:
            logger.debug("%s", error)


async def keep_summaries(ledger: Ledger) -> None:
    """Bring the search index and the totals of the metrics up to date, in batches, so that no step has to."""
    while True:
        await asyncio.sleep(SUMMARY_SECONDS)
        try:
            await waits.catch_up(ledger)
            await index.catch_up(ledger)
        except LedgerError as error:
            logger.debug("%s", error)


_drains: list[Callable[[], Awaitable[None]]] = []


@asynccontextmanager
async def draining_on_sigterm(drain: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    """Where SIGTERM would kill the process outright, let running tools finish first. Other handlers are kept."""
    if not _may_set_handler():
        yield
        return
    loop = asyncio.get_running_loop()

    async def die() -> None:
        await asyncio.gather(*(each() for each in _drains), return_exceptions=True)
        sdk.flush()
        signal.raise_signal(signal.SIGTERM)

    def on_sigterm(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a second one does not wait
        asyncio.run_coroutine_threadsafe(die(), loop)

    if not _drains:
        signal.signal(signal.SIGTERM, on_sigterm)
    _drains.append(drain)
    try:
        yield
    finally:
        _drains.remove(drain)
        if not _drains and _may_set_handler():
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _may_set_handler() -> bool:
    """A handler of ours may be left over, since the loop of `sayso.run` can move off the main thread."""
    handler = signal.getsignal(signal.SIGTERM)
    is_free = handler is signal.SIG_DFL or getattr(handler, "__module__", None) == __name__
    return is_free and threading.current_thread() is threading.main_thread()
