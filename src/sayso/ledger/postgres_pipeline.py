"""Gathers the statements of a transaction, and sends them to PostgreSQL together when a result is needed.

It uses libpq's pipeline mode, through psycopg's `pq` module. Each batch ends with a Sync message, after which
the server counts the transaction as idle. So a process that freezes between two batches is disconnected by
`idle_in_transaction_session_timeout`, and loses its locks.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, cast

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult
from sqlalchemy import ClauseElement, Connection, Engine, text
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg
from sqlalchemy.exc import DBAPIError

from sayso.ledger import prepared
from sayso.ledger.postgres_connection import READ, WRITE, PostgresConnection, Steps
from sayso.ledger.prepared import Prepared, Rows

_DIALECT = PGDialect_psycopg(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]
_LARGEST_BATCH = 500
"""Statements that may gather. Copying a ledger would otherwise hold a whole table in memory."""
# A writer has to see what was committed while it waited for its lock.
BEGIN_WRITE = text("BEGIN ISOLATION LEVEL READ COMMITTED")
BEGIN_READ = text("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
_COMMIT, _ROLLBACK = text("COMMIT"), text("ROLLBACK")
# With these the server gives up on a silent client, and confirms no commit before it is on disk.
_SETTINGS = text("""
    SELECT set_config(name, value, :local) FROM (VALUES
        ('idle_in_transaction_session_timeout', '10s'), ('statement_timeout', '60s'),
        ('tcp_keepalives_idle', '5'), ('tcp_keepalives_interval', '2'), ('tcp_keepalives_count', '3'),
        ('tcp_user_timeout', '10s'), ('search_path', :search_path),
        ('synchronous_commit', CASE current_setting('synchronous_commit') WHEN 'off' THEN 'on' END)
    ) AS settings (name, value) WHERE value IS NOT NULL
""")


class _Sent:
    """A statement with its values, and its rows once the server has answered."""

    def __init__(self, statement: ClauseElement, values: Mapping[str, Any]) -> None:
        self.statement = prepared.compiled(statement, _DIALECT, tuple(values))
        self.values = self.statement.bind(values)
        self.rows: Rows | None = None


class Pipeline(Connection):
    """A SQLAlchemy connection that can also `send`. Outside a transaction, each batch is a read of its own."""

    def __init__(self, engine: Engine, search_path: str | None) -> None:
        super().__init__(engine)
        self._search_path = search_path
        self._unsent: list[_Sent] = []
        self._opening: ClauseElement | None = None
        """The BEGIN of the current transaction."""
        self._may_reconnect = False
        """Nothing has been sent since `start`, so a broken connection can still be replaced unnoticed."""
        self._adopt()

    def _adopt(self) -> None:
        """Take the driver's connection, which is new, into use."""
        self.driver = cast(PostgresConnection, self.connection.dbapi_connection)
        self._values = Transformer(self.driver)
        self._names: dict[Prepared, bytes] = {}
        """The statements that the server has prepared. Behind a pooler, the next transaction would not find them."""
        if self.driver.is_direct:
            self._exchange([self._settings(local=False)])

    def _settings(self, *, local: bool) -> _Sent:
        return _Sent(_SETTINGS, {"local": local, "search_path": self._search_path})

    def start(self, opening: ClauseElement | None) -> None:
        """Begin a transaction with the next batch. With no `opening`, only take the connection into use again."""
        self._opening, self._may_reconnect = opening, True

    def send(self, statement: ClauseElement, values: Mapping[str, Any]) -> Callable[[], Rows]:
        def rows() -> Rows:
            if sent.rows is None:
                self.flush()
            assert sent.rows is not None, "Its transaction has failed."
            return sent.rows

        if len(self._unsent) >= _LARGEST_BATCH and self._opening is not None:
            self.flush()
        self._unsent.append(sent := _Sent(statement, values))
        return rows

    def flush(self) -> None:
        """Send what has gathered, and wait for the answers."""
        batch, self._unsent = self._unsent, []
        is_first, self._may_reconnect = self._may_reconnect, False
        try:
            self._exchange(self._with_preamble(batch))
        except DBAPIError:
            if not (is_first and self.driver.closed):
                raise
            # The connection may have broken long ago. Nothing has been committed on it, or read from it.
            self.invalidate()
            self.rollback()
            try:
                self._adopt()
            except psycopg.Error as error:
                raise DBAPIError(None, None, error) from None
            self._exchange(self._with_preamble(batch))

    def _with_preamble(self, batch: list[_Sent]) -> list[_Sent]:
        if self._is_in_transaction():
            return batch
        # A pooler may give each transaction to another of the server's processes, which lacks the settings.
        batch = batch if self.driver.is_direct else [self._settings(local=True), *batch]
        if self._opening is not None:
            return [_Sent(self._opening, {}), *batch]
        return [_Sent(BEGIN_READ, {}), *batch, _Sent(_COMMIT, {})] if len(batch) > 1 else batch

    def _is_in_transaction(self) -> bool:
        return self.driver.pgconn.transaction_status != TransactionStatus.IDLE

    def commit(self) -> None:
        """If it is unknown whether the commit worked, the error's `statement` is "COMMIT"."""
        # A write's COMMIT never goes in its first batch. That batch could then not be sent again on a new
        # connection, and a proxy that held it up could have it committed at any later time.
        if self._may_reconnect and self._unsent and self._opening is BEGIN_WRITE:
            self.flush()
        if self._opening is not None and (self._unsent or self._is_in_transaction()):
            self.send(_COMMIT, {})
        if self._unsent:
            self.flush()

    def reset_for_reuse(self) -> bool:
        """Roll back whatever was not committed. Returns whether the connection still works."""
        self._unsent, self._opening = [], None
        if not self.driver.closed and self._is_in_transaction():
            with suppress(DBAPIError):
                self._exchange([_Sent(_ROLLBACK, {})])
        if self.driver.closed or self._is_in_transaction():
            self.discard()
            return False
        self.rollback()  # SQLAlchemy's own note of the transaction, if it ran a statement
        return True

    def discard(self) -> None:
        self.invalidate()
        self.close()

    # SQLAlchemy runs any other statement, after those that have gathered.

    def execute(self, *args: Any, **kwargs: Any) -> Any:
        return self._after_the_unsent(super().execute, *args, **kwargs)

    def exec_driver_sql(self, *args: Any, **kwargs: Any) -> Any:
        return self._after_the_unsent(super().exec_driver_sql, *args, **kwargs)

    def scalar(self, *args: Any, **kwargs: Any) -> Any:
        return self.execute(*args, **kwargs).scalar()

    def _after_the_unsent(self, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self._opening is None and not self.driver.is_direct:  # the settings need a transaction
            self._opening = BEGIN_WRITE
            result = self._after_the_unsent(run, *args, **kwargs)
            self.commit()
            self._opening = None
            return result
        self.flush()
        return run(*args, **kwargs)

    # One round trip

    def _exchange(self, batch: list[_Sent]) -> None:
        if not batch:
            return
        sql = batch[-1].statement.sql
        try:
            try:
                expected = self._write(batch)
            except BaseException:
                self.driver.close()  # a part of the batch may be on its way
                raise
            results = self.driver.wait(self._read())
            for (each, name), result in zip(expected, results, strict=False):
                if result.status == ExecStatus.FATAL_ERROR:
                    error = error_from_result(result)
                    # A pooler's or libpq's own error does not say how far the server got.
                    if error.sqlstate and not error.sqlstate.startswith("08"):
                        sql = each.statement.sql
                    raise error
                if name:
                    self._names[each.statement] = name
                else:
                    each.rows = self._rows(each.statement, result)
        except psycopg.Error as error:
            raise DBAPIError(sql, None, error) from None

    def _write(self, batch: list[_Sent]) -> list[tuple[_Sent, bytes | None]]:
        """Returns what each result will belong to: a statement, or its preparation under a name."""
        libpq = self.driver.pgconn
        expected: list[tuple[_Sent, bytes | None]] = []
        new: dict[Prepared, bytes] = {}
        libpq.enter_pipeline_mode()
        for each in batch:
            statement = each.statement
            values = self._values.dump_sequence(each.values, [PyFormat.TEXT] * len(each.values))
            if not self.driver.is_direct:
                libpq.send_query_params(statement.sql.encode(), values)
            else:
                if not (name := self._names.get(statement) or new.get(statement)):
                    name = new[statement] = b"sayso_%x" % id(statement)
                    libpq.send_prepare(name, statement.sql.encode())
                    expected.append((each, name))
                libpq.send_query_prepared(name, values)
            expected.append((each, None))
        libpq.pipeline_sync()
        return expected

    def _read(self) -> Steps[list[PGresult]]:
        libpq = self.driver.pgconn
        results: list[PGresult] = []
        try:
            while libpq.flush():
                if (yield READ | WRITE) & READ:  # the server stops reading if its answers are not read
                    libpq.consume_input()
            while True:
                while libpq.is_busy():
                    yield READ
                    libpq.consume_input()
                if result := libpq.get_result():
                    if result.status == ExecStatus.PIPELINE_SYNC:
                        libpq.exit_pipeline_mode()
                        return results
                    results.append(result)
                elif self.driver.closed:
                    raise psycopg.OperationalError("the connection is lost")
        except psycopg.Error:
            self.driver.close()
            if any(each.status == ExecStatus.FATAL_ERROR for each in results):
                return results  # the server has said why it hung up
            raise

    def _rows(self, statement: Prepared, result: PGresult) -> Rows:
        if not (statement.names and result.ntuples):
            return []
        self._values.set_pgresult(result)
        return [statement.read(row) for row in self._values.load_rows(0, result.ntuples, tuple)]
