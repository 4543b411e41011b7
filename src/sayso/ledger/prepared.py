"""Compiles each frequent statement once, so that it can be run directly on the database's driver.

SQLAlchemy still writes the SQL and converts the values. This skips the work that it does for each execution,
which for a look-up by key takes several times as long as the database does. A column type that has `dump` and
`load` is converted by these directly.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from sqlalchemy import Dialect

Rows = list[dict[str, Any]]
_Converters = list[tuple[str, Callable[[Any], Any]]]


class Prepared:
    """A statement in one dialect, whose parameters go by position."""

    def __init__(self, statement: Any, dialect: Dialect, keys: tuple[str, ...]) -> None:
        compiled = statement.compile(dialect=dialect, column_keys=list(keys))
        self.sql = str(compiled)
        self._positions = compiled.positiontup
        binds = {name: compiled.binds[name] for name in compiled.bind_names.values()}
        self._fixed = {name: bind.value for name, bind in binds.items() if name not in keys}
        self._writers: _Converters = [
            (name, convert)
            for name, bind in binds.items()
            if (
                convert := getattr(bind.type, "dump", None)
                or bind.type.dialect_impl(dialect).bind_processor(dialect)
            )
        ]
        columns = getattr(statement, "exported_columns", {})
        self.names = list(columns.keys())
        self._readers: _Converters = [
            (name, convert)
            for name, column in columns.items()
            if (
                convert := getattr(column.type, "load", None)
                or column.type.dialect_impl(dialect).result_processor(dialect, None)
            )
        ]

    def bind(self, values: Mapping[str, Any]) -> list[Any]:
        bound = {**self._fixed, **values}
        for name, convert in self._writers:
            if (value := bound[name]) is not None:
                bound[name] = convert(value)
        return list(map(bound.__getitem__, self._positions))

    def read(self, values: tuple[Any, ...]) -> dict[str, Any]:
        row = dict(zip(self.names, values, strict=True))
        for name, convert in self._readers:
            if (value := row[name]) is not None:
                row[name] = convert(value)
        return row


compiled = cache(Prepared)
"""It is cached for good, so the statement has to be a constant, with no `IN` list."""
