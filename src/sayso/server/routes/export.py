"""The route that exports calls, each with its pauses and decisions, as JSON Lines or CSV."""

import csv
import io
import json
import re
from collections.abc import AsyncIterator, Iterable
from functools import partial
from typing import Any, Literal

from fastapi import APIRouter
from fastapi.responses import StreamingResponse
from sqlalchemy import select

from sayso.ledger import Tx, calls, pauses, tables
from sayso.records import Call, Page, RunStatus
from sayso.runtime.history import equal, run_filter
from sayso.server.access import Member
from sayso.server.scope import Conditions
from sayso.tools.results import as_text

router = APIRouter(tags=["export"])

ExportedCall = dict[str, Any]

_BATCH = 200
_calls, _runs = tables.calls.c, tables.runs.c
_OF_RUN = ("thread", "agent", "started_by")
_CALLS = select(_calls.seq, *calls.PUBLIC, *(_runs[name] for name in _OF_RUN)).join(
    tables.runs, _runs.id == _calls.run
)
_MEDIA = {"jsonl": "application/x-ndjson", "csv": "text/csv"}
_COLUMNS = (
    "created_at", "agent", "thread", "run", "started_by", "id", "kind", "path", "name", "status",
    "proposed_name", "proposed_args", "args", "result", "message",
    "reasons", "decision", "decided_by", "decided_at", "notes", "ended_at", "decided_via",
)  # fmt: skip
_HARMLESS_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")
_FORMULA_OR_LONG_NUMBER = re.compile(r"\s*[-+=@\uff0b\uff0d\uff1d\uff20]|[\t\r\n]|[0-9]+(e[0-9]+)?$")


@router.get(
    "/export",
    response_class=StreamingResponse,
    responses={200: {"content": {media: {} for media in _MEDIA.values()}}},
)
async def export(
    access: Member,
    format: Literal["jsonl", "csv"] = "jsonl",
    run: str | None = None,
    thread: str | None = None,
    agent: str | None = None,
    status: RunStatus | None = None,
) -> StreamingResponse:
    """A line for each call of the runs that match, oldest first."""
    where = [*equal((_runs.id, run)), *run_filter(status, agent, thread)]
    where += await access.read(partial(access.scope.threads, thread=_runs.thread))
    first = await access.read(partial(_page, where=where, cursor=None))

    async def chunks(page: Page[ExportedCall]) -> AsyncIterator[str]:
        if format == "csv":
            yield "\ufeff" + _csv([_COLUMNS])  # without the mark, Excel does not read it as UTF-8
        while True:
            yield _csv(map(_cells, page)) if format == "csv" else "".join(f"{json.dumps(e)}\n" for e in page)
            if page.next is None:
                return
            page = await access.read(partial(_page, where=where, cursor=page.next))

    headers = {"Content-Disposition": f'attachment; filename="sayso-calls.{format}"'}
    return StreamingResponse(chunks(first), media_type=_MEDIA[format], headers=headers)


def _page(tx: Tx, where: Conditions, cursor: str | None) -> Page[ExportedCall]:
    def build(rows: list[ExportedCall]) -> list[ExportedCall]:
        entries: dict[str, ExportedCall] = {
            row["id"]: Call.model_validate(row).to_json()
            | {name: row[name] for name in _OF_RUN}
            | {"pauses": []}
            for row in rows
        }
        asked = tables.pauses.c
        for pause in pauses.page(tx, [asked.run.in_({row["run"] for row in rows}), asked.call.in_(entries)]):
            entries[pause.call.id]["pauses"].append(pause.model_dump(mode="json", exclude={"call"}))
        return list(entries.values())

    return tx.page(_CALLS.where(*where), tables.calls, build, _BATCH, cursor, newest_first=False)


def _cells(entry: ExportedCall) -> list[str]:
    votes = [vote for pause in entry["pauses"] for vote in pause["decisions"]]
    flat = entry | {
        "path": " > ".join(entry["path"]),
        "proposed_name": entry["proposed"]["name"],
        "proposed_args": entry["proposed"]["args"],
        "reasons": "; ".join(reason["message"] for pause in entry["pauses"] for reason in pause["reasons"]),
        "decision": "; ".join(vote["type"] for vote in votes),
        "decided_by": "; ".join(vote["by"] for vote in votes),
        "decided_via": "; ".join(vote["via"] or "" for vote in votes).rstrip("; "),
        "decided_at": "; ".join(vote["at"] for vote in votes),
        "notes": "; ".join(vote["note"] for vote in votes if vote["note"]),
    }
    return [_cell(flat[column]) for column in _COLUMNS]


def _cell(value: Any) -> str:
    """An apostrophe keeps as text what a spreadsheet would run as a formula, or round."""
    text = "" if value is None else as_text(value)
    return (
        f"'{text}" if _FORMULA_OR_LONG_NUMBER.match(text) and not _HARMLESS_NUMBER.fullmatch(text) else text
    )


def _csv(rows: Iterable[Iterable[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue()
