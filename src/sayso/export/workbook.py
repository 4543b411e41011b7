"""Writes rows to an XLSX workbook whose cells have types, within Excel's limits and without losing anything."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import xlsxwriter

from sayso.export.entries import Subject
from sayso.export.rows import COLUMNS, DIGITS, TIMES
from sayso.tools.results import as_text

SHEET_ROWS = 1_048_576
"""The rows that Excel allows in a sheet."""
CELL_SIZE = 32_767
"""The UTF-16 code units that Excel allows in a cell."""

_PART_SIZE = 16_000
"""So many characters fit in a cell, even if each takes two code units."""


class Workbook:
    """Rows go to files in `folder` as they are added."""

    def __init__(self, folder: Path, of: Subject) -> None:
        self._file = folder / "export.xlsx"
        options = {"constant_memory": True, "tmpdir": folder, "use_zip64": True, "remove_timezone": True}
        self._book = xlsxwriter.Workbook(self._file, options)
        self._columns = COLUMNS[of]
        self._table = _Table(self._book, of.capitalize(), self._columns)
        self._long_texts: _Table | None = None

    def add(self, rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            values = dict(zip(self._columns, row, strict=True))
            self._table.append([self._cell(values["id"], column, value) for column, value in values.items()])

    def finish(self) -> Path:
        try:
            self._book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError, such as a full disk
        return self._file

    def _cell(self, id: str, column: str, value: Any) -> Any:
        if value is None or isinstance(value, bool) or _is_exact_as_a_number(value):
            return value
        if column in TIMES:
            return datetime.fromisoformat(value)
        text = as_text(value)
        return text if len(text.encode("utf-16-le")) <= 2 * CELL_SIZE else self._shortened(id, column, text)

    def _shortened(self, id: str, column: str, text: str) -> str:
        """Put the whole of a text on a sheet of its own, in parts, and return what its cell says."""
        self._long_texts = self._long_texts or _Table(
            self._book, "Long texts", ("id", "column", "part", "text")
        )
        for part, start in enumerate(range(0, len(text), _PART_SIZE), 1):
            self._long_texts.append([id, column, part, text[start : start + _PART_SIZE]])
        notice = f'[Too long for a cell. The sheet "Long texts" has all {len(text):,} characters.]'
        return f"{notice} {text[:_PART_SIZE]}…"


class _Table:
    """Rows under a heading. When a sheet is full they go on in another, as in "Calls" and then "Calls 2"."""

    def __init__(self, book: xlsxwriter.Workbook, name: str, columns: Sequence[str]) -> None:
        self._book, self._name, self._columns = book, name, columns
        self._bold = book.add_format({"bold": True})
        self._text = book.add_format({"num_format": "@"})  # it stays text when someone edits the cell
        self._time = book.add_format({"num_format": 'yyyy-mm-dd hh:mm:ss "UTC"'})
        self._sheets = 0
        self._add_sheet()

    def append(self, cells: Sequence[Any]) -> None:
        if self._rows == SHEET_ROWS:
            self._add_sheet()
        for column, value in enumerate(cells):
            if isinstance(value, datetime):
                self._sheet.write_datetime(self._rows, column, value, self._time)
            elif not isinstance(value, str):
                self._sheet.write(self._rows, column, value)
            elif value:  # `write` would make a formula or a link of some texts
                self._sheet.write_string(self._rows, column, value, self._text)
        self._rows += 1

    def _add_sheet(self) -> None:
        self._sheets += 1
        self._sheet = self._book.add_worksheet(self._name + (f" {self._sheets}" if self._sheets > 1 else ""))
        self._sheet.set_column(0, len(self._columns) - 1, 24)
        self._sheet.freeze_panes(1, 0)
        self._sheet.write_row(0, 0, self._columns, self._bold)
        self._rows = 1


def _is_exact_as_a_number(value: Any) -> bool:
    """Whether the value is a number that a spreadsheet holds without rounding it."""
    if not isinstance(value, int | float):
        return False
    number = Decimal(str(value))
    return number.is_finite() and len(number.as_tuple().digits) <= DIGITS and abs(number.adjusted()) < 300
