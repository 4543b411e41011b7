"""Turns entries into the bytes of a file in one of three formats, a batch at a time."""

import csv
import io
import json
import re
from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import anyio

from sayso.export.entries import Entries
from sayso.export.rows import COLUMNS, DIGITS, row
from sayso.tools.results import as_text

Format = Literal["jsonl", "csv", "xlsx"]

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_FORMULA = re.compile(r"\s*[-+=@\uff0b\uff0d\uff1d\uff20]|[\t\r\n]")
_ID_LIKE_A_POWER = re.compile(r"[0-9]+e[0-9]+")
_READ_AS_A_NUMBER = re.compile(r"[\s($€£¥-]*+([0-9.,]++)(?:[eE][-+]?[0-9]++)?[\s)%$€£¥]*+")
_CHUNK_SIZE = 256 * 1024


def write(entries: Entries, format: Format) -> AsyncIterator[bytes]:
    """The file in pieces. Memory does not grow with the number of entries."""
    return {"jsonl": _json_lines, "csv": _csv, "xlsx": _xlsx}[format](entries)


async def _json_lines(entries: Entries) -> AsyncIterator[bytes]:
    async for batch in entries:
        yield "".join(f"{json.dumps(entry)}\n" for entry in batch).encode()


async def _csv(entries: Entries) -> AsyncIterator[bytes]:
    heading = BOM_UTF8 + _csv_lines([COLUMNS[entries.of]])  # without the mark, Excel does not read UTF-8
    async for batch in entries:
        yield heading + _csv_lines(map(_guarded, row(entry, entries.of)) for entry in batch)
        heading = b""


def _csv_lines(rows: Iterable[Iterable[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue().encode()


def _guarded(value: Any) -> str:
    """An apostrophe keeps as text what a spreadsheet would run as a formula, or round."""
    text = "" if value is None else as_text(value)
    number = _READ_AS_A_NUMBER.fullmatch(text)
    is_long = number and sum(map(str.isdigit, number[1].removeprefix("0.").lstrip("0"))) > DIGITS
    is_formula = _FORMULA.match(text) and not _NUMBER.fullmatch(text)
    return f"'{text}" if is_long or is_formula or _ID_LIKE_A_POWER.fullmatch(text) else text


async def _xlsx(entries: Entries) -> AsyncIterator[bytes]:
    """A workbook is a ZIP archive, so it is put together in a temporary folder and sent once it is whole."""
    from sayso.export.workbook import Workbook

    with TemporaryDirectory(prefix="sayso-export-") as folder:
        workbook = Workbook(Path(folder), entries.of)
        async for batch in entries:
            await anyio.to_thread.run_sync(workbook.add, [row(entry, entries.of) for entry in batch])
            yield b""  # the ledger can be read, so a server may send its headers
        with (await anyio.to_thread.run_sync(workbook.finish)).open("rb") as file:
            while chunk := file.read(_CHUNK_SIZE):
                yield chunk
