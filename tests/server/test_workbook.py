"""An XLSX export, as LibreOffice reads it."""

import shutil
import subprocess
from datetime import datetime
from xml.etree import ElementTree

import pytest

import sayso
from tests.server.harness import Site, Streaming, obey

OFFICE, TABLE, TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{each}:1.0}}" for each in ("office", "table", "text")
)
TEXTS = ["00123", "1E5", "1.10", "1234567890123456.75", "=1+1", "{=A1}", "TRUE", "2026-03-01", "café ☕"]
TEXTS += ["https://example.com", "<r><t>x</t></r>", "_x0041_", "two\nlines"]
LONG = "😀" * 17_000 + "end"  # fewer characters than a cell takes, but more UTF-16 code units


def opened(file):
    """Each sheet's rows by column, with the type and the text that LibreOffice gives each cell."""
    if not (program := shutil.which("soffice")):
        pytest.fail("This test needs LibreOffice on PATH. Run scripts/install-test-programs.")
    profile = f"-env:UserInstallation={(file.parent / 'profile').as_uri()}"
    command = [program, profile, "--headless", "--convert-to", "fods", "--outdir", file.parent, file]
    subprocess.run(command, check=True, capture_output=True)

    def cells(row):
        for cell in row:
            assert cell.get(f"{TABLE}formula") in (None, "of:=FALSE()")
            text = "\n".join("".join(line.itertext()) for line in cell.iter(f"{TEXT}p"))
            repeats = min(int(cell.get(f"{TABLE}number-columns-repeated", 1)), 30)
            yield from [(cell.get(f"{OFFICE}value-type"), text)] * repeats

    sheets = {}
    for sheet in ElementTree.parse(file.with_suffix(".fods")).iter(f"{TABLE}table"):
        heading, *rows = (list(cells(row)) for row in sheet.iter(f"{TABLE}table-row"))
        names = [text for _, text in heading]
        sheets[sheet.get(f"{TABLE}name")] = [dict(zip(names, row, strict=False)) for row in rows if row[0][0]]
    return sheets


async def test_cells_keep_their_text_and_type_and_nothing_is_lost_at_excels_limits(
    sqlite_db, tmp_path, monkeypatch
):
    monkeypatch.setattr("sayso.export.workbook.SHEET_ROWS", 11)
    results = [*TEXTS, -48, 2.5, 2**60, LONG]

    def look_up(index: int) -> object:
        """Give one of the results."""
        return results[index]

    agent = sayso.Agent("shop", model=Streaming(obey), tools=[look_up])
    async with Site.open(sayso.Runtime([agent], db=sqlite_db)) as site:
        runs = [await site["admin"].start("look_up", {"index": index}) for index in range(len(results))]
        [first] = await site.runtime.calls(runs[0]["id"])
        (file := tmp_path / "calls.xlsx").write_bytes(
            (await site["admin"].get("/api/export?format=xlsx")).content
        )

    sheets = opened(file)

    assert {name: len(rows) for name, rows in sheets.items()} == {"Calls": 10, "Calls 2": 7, "Long texts": 2}
    *rows, long = sheets["Calls"] + sheets["Calls 2"]
    typed = [("float", "-48"), ("float", "2.5"), ("string", str(2**60))]
    assert [row["result"] for row in rows] == [("string", text) for text in TEXTS] + typed
    kind, shown = rows[0]["created_at"]
    assert kind == "date" and shown.endswith(" UTC")
    assert abs(datetime.fromisoformat(shown.replace(" UTC", "Z")) - first.created_at).total_seconds() <= 1
    assert long["result"][1].startswith(
        '[Too long for a cell. The sheet "Long texts" has all 17,003 characters.]'
    )
    assert "".join(row["text"][1] for row in sheets["Long texts"] if row["id"] == long["id"]) == LONG
