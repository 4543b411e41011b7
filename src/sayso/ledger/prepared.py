"""Runs the most frequent statements directly on the database driver, compiling each only once.

SQLAlchemy still writes the SQL and converts the values. This skips the work that it does for each execution,
which for a look-up by key takes several times as long as SQLite does.
"""

from collections.abc import Callable, Mapping
from typing import Any

from sqlalchemy import ClauseElement, Connection, Dialect
from sqlalchemy.exc import DBAPIError

Converters = list[tuple[str, Callable[[Any], Any]]]


class _Prepared:
    def __init__(self, statement: Any, dialect: Dialect, keys: tuple[str, ...]) -> None:
        compiled = statement.compile(dialect=dialect, column_keys=list(keys))
        self.sql = str(compiled)
        self.positions = compiled.positiontup
        binds = {name: compiled.binds[name] for name in compiled.bind_names.values()}
        self.fixed = {name: bind.value for name, bind in binds.items() if name not in keys}
        self.writers: Converters = [
            (name, convert)
            for name, bind in binds.items()
            if (convert := bind.type.dialect_impl(dialect).bind_processor(dialect))
        ]
        columns = getattr(statement, "selected_columns", {})
        self.names = list(columns.keys())
        self.readers: Converters = [
            (name, convert)
            for name, column in columns.items()
            if (convert := column.type.dialect_impl(dialect).result_processor(dialect, None))
        ]

    def bind(self, values: Mapping[str, Any]) -> Any:
        bound = {**self.fixed, **values}
        for name, convert in self.writers:
            if bound[name] is not None:
                bound[name] = convert(bound[name])
        return bound if self.positions is None else [bound[name] for name in self.positions]

    def read(self, values: tuple[Any, ...]) -> dict[str, Any]:
        row = dict(zip(self.names, values, strict=True))
        for name, convert in self.readers:
            if row[name] is not None:
                row[name] = convert(row[name])
        return row


_prepared: dict[tuple[ClauseElement, str, tuple[str, ...]], _Prepared] = {}


def run(connection: Connection, statement: ClauseElement, values: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Run a statement and return its rows. It is cached for good, so it has to be a constant, with no `IN` list."""
    dialect = connection.dialect
    key = statement, dialect.name, tuple(values)
    prepared = _prepared.get(key) or _prepared.setdefault(key, _Prepared(statement, dialect, key[2]))
    try:
        cursor = connection.connection.cursor()
        cursor.execute(prepared.sql, prepared.bind(values))
        rows = cursor.fetchall() if prepared.names else ()
    except dialect.loaded_dbapi.Error as error:
        raise DBAPIError(prepared.sql, None, error) from None
    return [prepared.read(row) for row in rows]
