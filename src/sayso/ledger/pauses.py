"""Pauses, and the decisions on them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from sqlalchemy import ColumnElement, bindparam, select

from sayso.ledger import calls, statuses, tables
from sayso.ledger.calls import CallRow
from sayso.ledger.transaction import Tx, Where, as_dict, new_id
from sayso.records import DecisionType, Page, Pause, PauseStatus, Reason, Review, ToolInfo, Vote

CHOICES: dict[str, list[DecisionType]] = {
    "tool": ["approve", "edit", "reject", "respond", "abort"],
    "worker": ["approve", "edit", "reject", "respond", "abort"],
    "plan": ["approve", "edit", "reject", "abort"],
    "model": ["approve", "reject", "abort"],
    "question": ["respond", "abort"],
    # No approve, so that no script that approves everything pays twice.
    "unknown": ["retry", "respond", "reject", "abort"],
}
_WHO = {"type", "by", "via", "groups", "toggle_only", "at"}
_BATCH = 500

_pauses, _decisions = tables.pauses.c, tables.decisions.c
_OF_CALL = {f"call_{column.name}": column for column in calls.PUBLIC}
_WHOLE = select(
    *_pauses,
    tables.runs.c.request,
    tables.runs.c.started_by,
    *(column.label(name) for name, column in _OF_CALL.items()),
).select_from(
    tables.pauses.join(tables.calls, tables.calls.c.id == _pauses.call).join(
        tables.runs, tables.runs.c.id == _pauses.run
    )
)
_BY_ID = _WHOLE.where(_pauses.id == bindparam("id"))
_OPEN_IN = _WHOLE.where(_pauses.run == bindparam("run"), _pauses.status == "open").order_by(_pauses.seq)
_ANY_OPEN = select(_pauses.seq).where(_pauses.run == bindparam("run"), _pauses.status == "open").limit(1)
_OWNER = select(tables.threads.c.started_by).where(tables.threads.c.id == bindparam("id"))
_VOTES = tables.decisions.select().order_by(_decisions.seq)
_VOTES_ON = _VOTES.where(_decisions.pause == bindparam("pause"))
_OVERDUE = (
    select(_pauses.id).where(_pauses.status == "open", _pauses.expires_at <= bindparam("now")).limit(_BATCH)
)


@dataclass(frozen=True)
class Ask:
    """What a pause puts to a person, apart from the call itself."""

    tool: ToolInfo
    reasons: Sequence[Reason]
    reviews: Sequence[Review] = ()
    facts: dict[str, Any] = field(default_factory=dict)
    workers: Sequence[ToolInfo] = ()
    expires_at: datetime | None = None

    @classmethod
    def of(cls, pause: Pause) -> Self:
        tool = ToolInfo(
            name=pause.shown.name,
            description=pause.description,
            schema=pause.schema,
            annotations=pause.annotations,
        )
        return cls(tool, pause.reasons, pause.reviews, pause.facts, pause.workers, pause.expires_at)


def listing(entries: Iterable[str]) -> str:
    """Entries between line breaks, which none of them can hold, so that SQL finds one with LIKE."""
    return "".join(f"\n{entry.casefold()}\n" for entry in entries)


def lists(column: ColumnElement[str], entry: str) -> ColumnElement[bool]:
    return column.contains(listing([entry]), autoescape=True)


def add(tx: Tx, call: CallRow, ask: Ask, supersedes: str | None = None) -> None:
    """Open the pause that `call.pause` names."""
    tx.insert(
        tables.pauses,
        {
            "id": call.pause,
            "run": call.run,
            "thread": call.thread,
            "call": call.id,
            "status": "open",
            "groups": listing(dict.fromkeys(group for each in ask.reviews for group in each.reviewers)),
            "reason_kinds": listing(dict.fromkeys(reason.kind for reason in ask.reasons)),
            "owner": tx.one(tables.threads, _OWNER, call.thread)["started_by"],
            "supersedes": supersedes,
            "created_at": tx.now,
            "expires_at": None if call.attempted else ask.expires_at,
            "choices": CHOICES["unknown" if call.attempted else call.kind],
            "reviews": list(ask.reviews),
            "reasons": list(ask.reasons),
            "shown": {"name": call.name, "args": call.args},
            "facts": ask.facts,
            "tool": ask.tool,
            "workers": list(ask.workers),
        },
    )
    tx.emit(call.run, call.thread, "pause", call.pause, "open")


def ask_again(tx: Tx, call: CallRow, ask: Ask, carry: Vote | None = None, **changes: Any) -> CallRow:
    """Put a stored call, with any `changes`, to a person in a new pause. It starts with the vote to `carry`."""
    id = new_id()
    moved = calls.move(tx, call, "unknown" if call.attempted else "waiting", pause=id, **changes)
    add(tx, moved, ask, supersedes=call.pause)
    if carry:
        add_vote(tx, id, carry)
    return moved


def add_vote(tx: Tx, pause: str, vote: Vote) -> None:
    content = vote.model_dump(exclude=_WHO, exclude_defaults=True)
    tx.insert(tables.decisions, {"pause": pause, "content": content, **vote.model_dump(include=_WHO)})


def close(tx: Tx, pause: Pause, status: PauseStatus) -> None:
    statuses.check("pause", pause.status, status)
    tx.update(tables.pauses, pause.id, {"status": status, "closed_at": tx.now})
    tx.emit(pause.run, pause.thread, "pause", pause.id, status)


def _votes(tx: Tx, ids: list[str]) -> Iterator[dict[str, Any]]:
    if len(ids) == 1:
        yield from tx.rows(_VOTES_ON, pause=ids[0])
        return
    for start in range(0, len(ids), _BATCH):
        yield from map(as_dict, tx.execute(_VOTES.where(_decisions.pause.in_(ids[start : start + _BATCH]))))


def _build(tx: Tx, rows: list[dict[str, Any]]) -> list[Pause]:
    votes: dict[str, list[dict[str, Any]]] = {row["id"]: [] for row in rows}
    for vote in _votes(tx, list(votes)):
        votes[vote["pause"]].append(vote["content"] | vote)
    return [
        Pause.model_validate(
            {
                **row["tool"],
                **row,
                "call": {column.name: row[name] for name, column in _OF_CALL.items()},
                "decisions": votes[row["id"]],
                "reviewers": list(dict.fromkeys(g for each in row["reviews"] for g in each["reviewers"])),
                "approvals": max((each["approvals"] for each in row["reviews"]), default=1),
            }
        )
        for row in rows
    ]


def get(tx: Tx, id: str) -> Pause:
    return _build(tx, [tx.one(tables.pauses, _BY_ID, id)])[0]


def latest(tx: Tx, call: CallRow) -> Pause | None:
    return get(tx, call.pause) if call.pause else None


def lock(tx: Tx, id: str) -> Pause:
    tx.lock_thread_of(tables.pauses, id)
    return get(tx, id)


def open_in(tx: Tx, runs: Iterable[str]) -> list[Pause]:
    return _build(tx, [row for run in runs for row in tx.rows(_OPEN_IN, run=run)])


def any_open(tx: Tx, run: str) -> bool:
    return bool(tx.rows(_ANY_OPEN, run=run))


def page(
    tx: Tx, where: Where, limit: int | None = None, cursor: str | None = None, *, newest_first: bool = False
) -> Page[Pause]:
    """`where` may speak of the pause, its call and its run."""
    return tx.page(
        _WHOLE.where(*where),
        tables.pauses,
        lambda rows: _build(tx, rows),
        limit,
        cursor,
        newest_first=newest_first,
    )


def overdue(tx: Tx) -> list[str]:
    return [row["id"] for row in tx.rows(_OVERDUE, now=tx.now)]
