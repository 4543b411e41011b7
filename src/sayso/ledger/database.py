"""The interface that SQLite and PostgreSQL each implement for the ledger, and the choice between them by URL."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol, TypeVar

from sqlalchemy import ClauseElement, Connection

from sayso.errors import ConfigError
from sayso.ledger.prepared import Rows
from sayso.ledger.sqlite import Sqlite

T = TypeVar("T")


class Database(Protocol):
    name: str
    """How messages refer to it. It holds no password."""
    file: Path | None
    """Its file, or `None` for a server, which many machines can share."""
    patience: float
    """Seconds for which an outage is waited out by whoever waits for a run."""

    def start(self) -> None:
        """Make the first connection, and find out what it can do."""

    async def run(self, work: Callable[[], T], *, write: bool, brief: bool = False) -> T:
        """Call `work` without holding up the event loop. `brief` work is a few statements by key."""

    def transaction(self, *, write: bool) -> AbstractContextManager[Connection]:
        """Commits at the end of the block. A read sees one snapshot."""

    def without_snapshot(self) -> AbstractContextManager[Connection]:
        """For a read in which only the statements that are sent together have to agree with each other.

        That saves the round trip that ends a transaction.
        """

    def send(
        self, connection: Connection, statement: ClauseElement, values: Mapping[str, Any]
    ) -> Callable[[], Rows]:
        """Run a constant statement, now or along with a later one. What it returns waits for the rows."""

    def lock(self, connection: Connection, key: str) -> None:
        """Keep other writers that lock `key` out until this transaction ends."""

    def touch(self, connection: Connection) -> None:
        """Make this transaction's commit write to disk, without changing any data."""

    def scrub(self) -> None:
        """Remove the copies of erased content that the database keeps on its own."""

    async def close(self) -> None: ...


def connect(db: str | Path) -> Database:
    """The database behind a URL or a file's path."""
    scheme, separator, rest = str(db).strip().partition("://")
    if not separator:
        return Sqlite(scheme)
    match scheme.lower().partition("+")[0]:
        case "sqlite":
            return Sqlite(rest.removeprefix("/"))
        case "postgres" | "postgresql":
            try:
                from sayso.ledger.postgres import Postgres
            except ImportError as error:
                raise ConfigError(
                    f"PostgreSQL needs the postgres extra ({error}). Install sayso with [postgres]."
                ) from None
            return Postgres(f"postgresql://{rest}")
    raise ConfigError(f"A ledger cannot live in {scheme}://. Use a file, sqlite:///FILE or postgresql://….")
