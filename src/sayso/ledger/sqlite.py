"""A ledger in one SQLite file, shared by the processes of one machine."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import ClauseElement, Connection, NullPool, create_engine
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError

from sayso.errors import ConfigError, LedgerError
from sayso.ledger import forks, prepared, sqlite_files, wal
from sayso.ledger.prepared import Rows

T = TypeVar("T")

BUSY_SECONDS = 30
QUICK_SECONDS = 0.003
"""How long commits may take, on average, and still be made on the event loop."""

_DIALECT = sqlite.dialect()


def _is_busy(error: BaseException) -> bool:
    cause = getattr(error, "orig", error)
    return getattr(cause, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def _use_wal(connection: sqlite3.Connection) -> None:
    """Of processes that turn a new file to WAL at once, the losers fail without waiting, so they try again."""
    try:
        connection.execute("PRAGMA journal_mode=WAL")
    except sqlite3.OperationalError:
        import tenacity  # here, because it is slow to import and seldom needed

        tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_busy),
            stop=tenacity.stop_after_delay(BUSY_SECONDS),
            wait=tenacity.wait_random(0, 0.05),
            reraise=True,
        )(connection.execute, "PRAGMA journal_mode=WAL")


def make_folder(file: Path) -> Path:
    if not (folder := file.parent).exists():  # such as .sayso, in a project under version control
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text(f"/.gitignore\n/{file.name}*\n")
    return folder


class Sqlite:
    patience = 5.0

    def __init__(self, path: str) -> None:
        if path in ("", ":memory:"):
            raise ConfigError("A ledger has to outlive its process. Name a file, as in sqlite:///ledger.db.")
        self._file = Path(path).expanduser().resolve()
        self.file: Path | None = self._file
        self.name = str(self._file)
        self._engine = create_engine("sqlite://", creator=self._open, poolclass=NullPool)
        # Writes queue here. Otherwise one that is in the thread would make the next find the file locked.
        self._write_lock = asyncio.Lock()
        self._writer = ThreadPoolExecutor(1, "sayso-write")
        self._readers = ThreadPoolExecutor(2, "sayso-read")
        self._connections: dict[int, Connection] = {}
        self._commit_seconds = 0.0
        forks.databases.add(self)

    def _open(self) -> sqlite3.Connection:
        make_folder(self._file)
        if not self._file.exists():
            self._file.touch(0o600)
        connection = sqlite3.connect(
            self._file, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        _use_wal(connection)
        wal.prepare(connection)
        connection.execute("PRAGMA synchronous=FULL")
        # Every update leaves the old row in free space, where `forget` could not reach it.
        connection.execute("PRAGMA secure_delete=ON")
        connection.create_function("sayso_sha256", 1, lambda text: sha256(text.encode()).hexdigest())
        return connection

    def _connection(self, *, waits: bool = True) -> Connection:
        thread = threading.get_ident()
        if thread not in self._connections:
            self._connections[thread] = connection = self._engine.connect()
            if not waits:
                connection.connection.cursor().execute("PRAGMA busy_timeout=0")
        return self._connections[thread]

    def start(self) -> None:
        """The file is opened when it is first read."""
        sqlite_files.refuse_if_overwritten(self._file)
        sqlite_files.mark_if_backup(self._file)

    async def run(self, work: Callable[[], T], *, write: bool, brief: bool = False) -> T:
        """Brief work runs on the event loop, which is quicker than a thread unless the file is locked or slow."""

        def on_the_loop() -> T:
            self._connection(waits=False)
            return work()

        async with self._write_lock if write else nullcontext():
            if brief and not (write and self._commit_seconds > QUICK_SECONDS):
                try:
                    return forks.between_forks(on_the_loop)
                except (sqlite3.OperationalError, DBAPIError) as error:
                    if not _is_busy(error):  # only BEGIN can be busy, so no work is done twice
                        raise
            executor = self._writer if write else self._readers
            return await asyncio.get_running_loop().run_in_executor(executor, forks.between_forks, work)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Connection]:
        connection = self._connection()
        driver: Any = connection.connection.dbapi_connection
        driver.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        try:
            yield connection
            began = time.perf_counter()
            driver.commit()
            if write:
                wal.checkpoint_if_due(self._file, driver, self._open)
                self._commit_seconds += (time.perf_counter() - began - self._commit_seconds) / 8
        finally:
            driver.rollback()
            connection.rollback()  # SQLAlchemy's own note of the transaction, if it ran a statement

    def without_snapshot(self) -> AbstractContextManager[Connection]:
        """On a file, one snapshot costs less than one for each statement."""
        return self.transaction(write=False)

    def send(
        self, connection: Connection, statement: ClauseElement, values: Mapping[str, Any]
    ) -> Callable[[], Rows]:
        ready = prepared.compiled(statement, _DIALECT, tuple(values))
        driver: Any = connection.connection.dbapi_connection
        try:
            rows = list(map(ready.read, driver.execute(ready.sql, ready.bind(values))))
        except sqlite3.Error as error:
            raise DBAPIError(ready.sql, None, error) from None
        return lambda: rows

    def lock(self, connection: Connection, key: str) -> None:
        """A write transaction already has the whole file."""

    def touch(self, connection: Connection) -> None:
        version = connection.exec_driver_sql("PRAGMA user_version").scalar_one()
        connection.exec_driver_sql(f"PRAGMA user_version = {version:d}")

    def scrub(self) -> None:
        connection = self._connection()
        with connection.begin():
            busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
        if busy:
            raise LedgerError(
                f"The content is erased, but another program is reading {self.name}, so its write-ahead log "
                "still holds a copy. Close that program and forget the thread again."
            )

    def disconnect(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    async def close(self) -> None:
        await asyncio.to_thread(self._readers.shutdown)
        await self.run(self.disconnect, write=True)
        self._writer.shutdown()
