"""Lays an entry out as a row of a table, for CSV and XLSX. Scripts read these columns, so new ones go last."""

from typing import Any

from sayso.export.entries import Entry, Subject
from sayso.records import Vote
from sayso.terminal import wording

COLUMNS: dict[Subject, tuple[str, ...]] = {
    "calls": (
        "created_at", "agent", "thread", "run", "started_by", "id", "kind", "path", "name", "status",
        "proposed_name", "proposed_args", "args", "result", "message",
        "reasons", "decision", "decided_by", "decided_at", "notes", "ended_at", "decided_via",
        "edits", "forgotten", "forgotten_by", "forgotten_at",
    ),
    "runs": (
        "created_at", "agent", "thread", "id", "started_by", "status", "request", "output", "error_code", "error",
        "aborted_by", "abort_note", "calls", "tokens", "usd", "model", "ended_at",
        "forgotten", "forgotten_by", "forgotten_at",
    ),
}  # fmt: skip
DIGITS = 15
"""How many digits of a number a spreadsheet keeps."""
TIMES = frozenset({"created_at", "ended_at", "forgotten_at"})
"""The columns that hold one time. `decided_at` is not among them, since it lists a time for each decision."""


def row(entry: Entry, of: Subject) -> list[Any]:
    """The entry's JSON value for each column."""
    values = entry | (_of_call(entry) if of == "calls" else _of_run(entry))
    return [values[column] for column in COLUMNS[of]]


def _of_call(entry: Entry) -> Entry:
    votes = [vote for pause in entry["pauses"] for vote in pause["decisions"]]
    reasons = [reason["message"] for pause in entry["pauses"] for reason in pause["reasons"]]
    reveals = [
        f"[{each['by']} revealed the masked values at {each['at']}]"
        for pause in entry["pauses"]
        for each in pause.get("reveals", ())
    ]
    erased = dict.fromkeys(["proposed_args", "args", "reasons"] if entry["forgotten"] else [])
    return {
        "path": " > ".join(entry["path"]),
        "proposed_name": entry["proposed"]["name"],
        "proposed_args": entry["proposed"]["args"],
        "reasons": "; ".join(dict.fromkeys(reasons)),  # each pause after an edit repeats them
        "decision": "; ".join(vote["type"] for vote in votes),
        "decided_by": "; ".join(vote["by"] for vote in votes),
        "decided_via": "; ".join(vote["via"] or "" for vote in votes).rstrip("; "),
        "decided_at": "; ".join(vote["at"] for vote in votes),
        "notes": "; ".join([*(vote["note"] for vote in votes if vote["note"]), *reveals]),
        "edits": "; ".join(_edit(Vote.model_validate(vote)) for vote in votes if vote["before"]),
    } | erased


def _edit(vote: Vote) -> str:
    return f"{vote.by} changed {', '.join(wording.edit(vote)) or 'nothing'}"


def _of_run(entry: Entry) -> Entry:
    error = entry["error"] or {}
    return {
        "request": entry["input"],
        "error_code": error.get("code"),
        "error": error.get("message"),
        "tokens": entry["usage"]["tokens"],
        "usd": entry["usage"]["usd"],
    }
