"""A connection to PostgreSQL that never waits for good, and that waits without a thread when it is on the event loop.

Code on the event loop calls it from a greenlet, through SQLAlchemy's `greenlet_spawn`. There, each wait hands
control back to the loop, so the ledger's plain functions need no `await`. In any other thread it blocks.
"""

import asyncio
import logging
import selectors
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, Self, TypeVar

import psycopg
from sqlalchemy.util.concurrency import await_, in_greenlet

T = TypeVar("T")
logger = logging.getLogger("sayso")

SILENT_SECONDS = 3.0
"""How long the server may say nothing before it is asked, on another connection, whether it is still at work."""

READ, WRITE = selectors.EVENT_READ, selectors.EVENT_WRITE
Steps = Generator[Any, Any, T]
"""An exchange with the server in psycopg's form: it yields what it waits for, and is sent what became ready."""

# Behind a pooler, a client cannot know which of the server's processes has its statement. Any slow one counts.
_IS_AT_WORK = """
    SELECT FROM pg_stat_activity
    WHERE state NOT LIKE 'idle%%' AND wait_event IS DISTINCT FROM 'ClientRead' AND CASE
        WHEN %(direct)s THEN pid = %(pid)s
        ELSE (datname, usename, application_name)
            = (current_database(), session_user, current_setting('application_name'))
            AND xact_start < now() - make_interval(secs => %(seconds)s)
    END
"""


class _ServerCursor(psycopg.ServerCursor[Any]):
    """Streams the rows of a query that has `yield_per`."""

    def close(self) -> None:
        """SQLAlchemy would log a lost connection here, with a traceback. The next statement raises it instead."""
        try:
            super().close()
        except psycopg.Error:
            if not self.connection.closed:
                raise
            super().close()  # this time it only frees what the client holds


class PostgresConnection(psycopg.Connection[Any]):
    """A fixed time limit would be too short for a migration or too long for a dead proxy, so this has none.

    It waits for as long as the server confirms that it is working on the statement.
    """

    is_direct = False
    """No pooler stands between this connection and the server's process."""
    _dsn: str | None = None

    @classmethod
    def open(cls, dsn: str) -> Self:
        connection = cls._connect(dsn)
        # A pooler makes up the process id that it gives its client at the start.
        [(process,)] = connection.execute("SELECT pg_backend_pid()").fetchall()
        connection.is_direct = process == connection.info.backend_pid
        connection._dsn = dsn
        connection.server_cursor_factory = _ServerCursor
        return connection

    @classmethod
    def _connect(cls, dsn: str) -> Self:
        return off_the_loop(partial(cls.connect, dsn, autocommit=True, prepare_threshold=None))

    def wait(self, gen: Steps[T], *args: Any, **kwargs: Any) -> T:
        """psycopg passes each of its waits through this method."""
        try:
            wanted = next(gen)
            while True:
                wanted = gen.send(self._until_ready(wanted))
        except StopIteration as finished:
            result: T = finished.value
            return result

    def _until_ready(self, wanted: int) -> int:
        try:
            while not (ready := _ready(self.pgconn.socket, wanted, SILENT_SECONDS)):
                if not self._is_server_at_work():
                    # The answer may have been on its way meanwhile.
                    return _ready(self.pgconn.socket, wanted, SILENT_SECONDS / 3) or self._give_up()
            return ready
        except BaseException:
            self.close()  # it is in the middle of an exchange, so nobody else can use it
            raise

    def _is_server_at_work(self) -> bool:
        if self._dsn is None:  # this connection is itself the one that asks, or is still being opened
            return False
        ours = {"direct": self.is_direct, "pid": self.info.backend_pid, "seconds": SILENT_SECONDS / 3}
        try:
            with self._connect(self._dsn) as other:
                return bool(other.execute(_IS_AT_WORK, ours).fetchall())
        except psycopg.Error:
            return False

    def _give_up(self) -> int:
        logger.warning("A connection to PostgreSQL has stopped answering, and is closed.")
        raise psycopg.OperationalError("the connection stopped answering")


def off_the_loop(blocking: Callable[[], T]) -> T:
    return await_(asyncio.to_thread(blocking)) if in_greenlet() else blocking()


def _ready(socket: int, wanted: int, seconds: float) -> int:
    """Which of `READ` and `WRITE` the socket is ready for, or 0 once the time is up."""
    if in_greenlet():
        return await_(_ready_on_the_loop(socket, wanted, seconds))
    with selectors.DefaultSelector() as selector:
        selector.register(socket, wanted)
        return next((ready for _, ready in selector.select(seconds)), 0)


async def _ready_on_the_loop(socket: int, wanted: int, seconds: float) -> int:
    def wake(ready: int) -> None:
        if not woken.done():
            woken.set_result(ready)

    loop = asyncio.get_running_loop()
    woken: asyncio.Future[int] = loop.create_future()
    timer = loop.call_later(seconds, wake, 0)
    if wanted & READ:
        loop.add_reader(socket, wake, READ)
    if wanted & WRITE:
        loop.add_writer(socket, wake, WRITE)
    try:
        return await woken
    finally:
        timer.cancel()
        if wanted & READ:
            loop.remove_reader(socket)
        if wanted & WRITE:
            loop.remove_writer(socket)
