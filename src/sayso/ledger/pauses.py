"""Opens, lists, escalates and closes pauses, and stores the decisions on them."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, Self

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Select,
    bindparam,
    literal,
    select,
    true,
    tuple_,
)

from sayso.ledger import calls, statuses, tables
from sayso.ledger.calls import CallRow
from sayso.ledger.transaction import Tx, Where, as_dict, check_id, new_id
from sayso.ledger.votes import origin_of
from sayso.records import (
    DecisionType,
    Escalation,
    Page,
    Pause,
    PauseOrder,
    PauseStatus,
    Reason,
    Review,
    ToolInfo,
    Vote,
)
from sayso.tracing.context import is_on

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
_DERIVED = {"before", "carried"}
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
_OWNER_AND_SPAN = _OWNER.add_columns(
    select(_pauses.span).where(_pauses.id == bindparam("pause")).scalar_subquery().label("span")
)
_VOTES = tables.decisions.select().order_by(_decisions.seq)
_VOTES_ON = _VOTES.where(_decisions.pause == bindparam("pause"))
_VOTES_IN = _VOTES.join(tables.pauses, _pauses.id == _decisions.pause).where(
    _pauses.run == bindparam("run"), _pauses.status == "open"
)
_BELONGS_TO = select(_pauses.thread, _pauses.run, _pauses.call).where(_pauses.id == bindparam("id"))
_WAKE_NOTICES = (
    tables.notices.update()
    .where(tables.notices.c.pause == bindparam("the_pause"), tables.notices.c.attempts == 0)
    .values(due_at=bindparam("now"))
)
_OVERDUE = (
    select(_pauses.id).where(_pauses.status == "open", _pauses.expires_at <= bindparam("now")).limit(_BATCH)
)
_DUE_TO_ESCALATE = (
    select(_pauses.id)
    .where(_pauses.escalates_at <= bindparam("now"), _pauses.closed_at.is_(None))
    .limit(_BATCH)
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
    escalated: Sequence[Escalation] = ()

    @classmethod
    def of(cls, pause: Pause) -> Self:
        tool = ToolInfo(
            name=pause.shown.name,
            description=pause.description,
            schema=pause.schema,
            annotations=pause.annotations,
        )
        return cls(
            tool, pause.reasons, pause.reviews, pause.facts, pause.workers, pause.expires_at, pause.escalated
        )

    @property
    def demands(self) -> list[Review]:
        """The reviews as they stand: one whose escalation has fired takes that escalation's reviewers too."""
        return [
            Review(reviewers=(*each.reviewers, *each.escalation.reviewers), approvals=each.approvals)
            if each.escalation and each.escalation in self.escalated
            else each
            for each in self.reviews
        ]

    @property
    def reviewers(self) -> list[str]:
        return list(dict.fromkeys(group for each in self.demands for group in each.reviewers))


def listing(entries: Iterable[str]) -> str:
    """Entries between line breaks, which none of them can hold, so that SQL finds one with LIKE."""
    return "".join(f"\n{entry.casefold()}\n" for entry in entries)


def lists(column: ColumnElement[str], entry: str) -> ColumnElement[bool]:
    return column.contains(listing([entry]), autoescape=True)


def add(
    tx: Tx, call: CallRow, ask: Ask, owner: str | None, supersedes: str | None = None, *, traced: bool = False
) -> None:
    """Open the pause that `call.pause` names. Its `owner` is whoever started the thread."""
    now = tx.now
    tx.insert(
        tables.pauses,
        {
            "id": call.pause,
            "run": call.run,
            "thread": call.thread,
            "call": call.id,
            "status": "open",
            **_audience(ask, now),
            "reason_kinds": listing(dict.fromkeys(reason.kind for reason in ask.reasons)),
            "owner": owner,
            "supersedes": supersedes,
            "span": "due" if traced or is_on() else None,
            "created_at": now,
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


def owner_of(tx: Tx, thread: str) -> str | None:
    owner: str | None = tx.one(tables.threads, _OWNER, thread)["started_by"]
    return owner


def ask_again(tx: Tx, call: CallRow, ask: Ask, carry: Vote | None = None, **changes: Any) -> CallRow:
    """Put a stored call, with any `changes`, to a person in a new pause. It starts with the vote to `carry`."""
    id = new_id()
    moved = calls.move(tx, call, "unknown" if call.attempted else "waiting", pause=id, **changes)
    [before] = tx.rows(_OWNER_AND_SPAN, id=call.thread, pause=call.pause)
    add(tx, moved, ask, before["started_by"], supersedes=call.pause, traced=bool(before["span"]))
    if carry:
        add_vote(tx, id, carry)
    return moved


def add_vote(tx: Tx, pause: str, vote: Vote) -> None:
    content = vote.model_dump(exclude=_WHO | _DERIVED, exclude_defaults=True)
    tx.insert(tables.decisions, {"pause": pause, "content": content, **vote.model_dump(include=_WHO)})


def close(tx: Tx, pause: Pause, status: PauseStatus) -> Pause:
    statuses.check("pause", pause.status, status)
    values = {"status": status, "closed_at": tx.now, "escalates_at": None}
    tx.update(tables.pauses, pause.id, values)
    report_change(tx, pause, status)
    return pause.model_copy(update=values)


def report_change(tx: Tx, pause: Pause, status: PauseStatus = "open") -> None:
    """Emit the pause's event, and make its waiting notices due for whichever process sends them."""
    tx.emit(pause.run, pause.thread, "pause", pause.id, status)
    tx.send(_WAKE_NOTICES, the_pause=pause.id, now=tx.now)


def _votes(tx: Tx, ids: list[str]) -> Iterator[dict[str, Any]]:
    if len(ids) == 1:
        yield from tx.rows(_VOTES_ON, pause=ids[0])
        return
    for start in range(0, len(ids), _BATCH):
        yield from map(as_dict, tx.execute(_VOTES.where(_decisions.pause.in_(ids[start : start + _BATCH]))))


def _build(tx: Tx, rows: list[dict[str, Any]], stored_votes: Iterable[dict[str, Any]]) -> list[Pause]:
    votes: dict[str, list[dict[str, Any]]] = {row["id"]: [] for row in rows}
    by_id = {row["id"]: row for row in rows}
    for vote in stored_votes:
        votes[vote["pause"]].append(vote["content"] | vote | origin_of(tx, vote, by_id[vote["pause"]]))
    return [
        Pause.model_validate(
            {
                **row["tool"],
                **row,
                "call": {column.name: row[name] for name, column in _OF_CALL.items()},
                "decisions": votes[row["id"]],
                "reviewers": list(
                    dict.fromkeys(
                        g for each in (*row["reviews"], *row["escalated"]) for g in each["reviewers"]
                    )
                ),
                "approvals": max((each["approvals"] for each in row["reviews"]), default=1),
            }
        )
        for row in rows
    ]


def get(tx: Tx, id: str) -> Pause:
    check_id(tables.pauses, id)
    votes = tx.send(_VOTES_ON, pause=id)
    return _build(tx, [tx.one(tables.pauses, _BY_ID, id)], votes())[0]


def with_earlier_edits(tx: Tx, pause: Pause) -> Pause:
    edits: list[Vote] = []
    earlier = pause
    while earlier.supersedes:
        earlier = get(tx, earlier.supersedes)
        edits[:0] = [vote for vote in earlier.decisions if vote.type == "edit" and not vote.carried]
    return pause.model_copy(update={"earlier_edits": edits})


def latest(tx: Tx, call: CallRow) -> Pause | None:
    return get(tx, call.pause) if call.pause else None


def lock(tx: Tx, id: str) -> Pause:
    """Lock the pause's thread and read the pause. Its run and its call are prefetched."""
    if tx.database.file is None:  # a file is locked whole
        ids = tx.one(tables.pauses, _BELONGS_TO, id)
        tx.lock(ids["thread"])
        tx.prefetch(tables.runs, ids["run"])
        tx.prefetch(tables.calls, ids["call"])
    return get(tx, id)


def open_in(tx: Tx, runs: Iterable[str]) -> list[Pause]:
    sent = [(tx.send(_OPEN_IN, run=run), tx.send(_VOTES_IN, run=run)) for run in runs]
    return [pause for rows, votes in sent for pause in _build(tx, rows(), votes())]


def any_open(tx: Tx, run: str) -> bool:
    changed = {it["subject"]: it["status"] for it in tx.events if (it["type"], it["run"]) == ("pause", run)}
    return "open" in changed.values() or bool(tx.rows(_ANY_OPEN, run=run))


def page(
    tx: Tx,
    where: Where,
    limit: int | None = None,
    cursor: str | None = None,
    *,
    sort: PauseOrder = "oldest",
    any_of: Sequence[ColumnElement[bool]] = (true(),),
) -> Page[Pause]:
    """The pauses that meet all of `where`, which may speak of their calls and runs too, and one of `any_of`.

    Joined by OR, `any_of` would walk past all other pauses. So a page is read for each, through its own index.
    """

    def place(row: dict[str, Any]) -> tuple[float, int]:
        due = tables.microseconds(row["expires_at"]) if sort == "deadline" and row["expires_at"] else math.inf
        return due, row["seq"]

    query = _WHOLE.where(*where)
    parts = [_in_order(tx, query.where(each), sort, limit, cursor) for each in any_of]
    found = {place(row): row for part in parts for row in part}
    shown = sorted(found, reverse=sort == "newest")[:limit]
    rows = [found[each] for each in shown]
    listed = Page(_build(tx, rows, _votes(tx, [row["id"] for row in rows])))
    if len(found) > len(shown) or any(part.next for part in parts):
        listed.next = "-".join(str(each) for each in shown[-1] if each != math.inf)
    return listed


def _in_order(
    tx: Tx, query: Select[Any], sort: PauseOrder, limit: int | None, cursor: str | None
) -> Page[dict[str, Any]]:
    """At least a page of rows. By deadline, the cursor is "DEADLINE-SEQ" until the pauses that have none begin."""
    if sort != "deadline":
        return tx.page(query, tables.pauses, list, limit, cursor, newest_first=sort == "newest")
    query, after = (
        query.order_by(_pauses.expires_at),
        re.fullmatch("([0-9]{1,18})-([0-9]{1,18})", cursor or ""),
    )
    undated = query.where(_pauses.expires_at.is_(None))
    rows = tx.page(undated, tables.pauses, list, limit, None if after else cursor, newest_first=False)
    if after or cursor is None:
        start = [literal(int(each), BigInteger) for each in (after.groups() if after else (0, 0))]
        dated = query.where(tuple_(_pauses.expires_at, _pauses.seq) > tuple_(*start)).order_by(_pauses.seq)
        rows += map(as_dict, tx.execute(dated.limit(limit and limit + 1)))
    return rows


def _coming(ask: Ask, since: datetime) -> list[tuple[datetime, Escalation]]:
    """The escalations that have yet to fire, each with the time at which it is due, soonest first."""
    left = dict.fromkeys(each.escalation for each in ask.reviews if each.escalation not in ask.escalated)
    timed = [(since + timedelta(seconds=each.after), each) for each in left if each]
    return sorted(timed, key=lambda each: each[0])


def _audience(ask: Ask, since: datetime) -> dict[str, Any]:
    """The columns that say whose inbox a pause is in, and when that changes. With no groups, it is in everyone's."""
    told = [group for each in ask.escalated for group in each.tell]
    return {
        "groups": listing(dict.fromkeys([*ask.reviewers, *told] if ask.reviewers else [])),
        "escalated": list(ask.escalated),
        "escalates_at": next((due for due, _ in _coming(ask, since)), None),
    }


def escalate(tx: Tx, pause: Pause) -> Pause:
    """Fire the escalations that are due, if any, and return the pause as it is then. Its thread has to be locked."""
    due = [each for at, each in _coming(Ask.of(pause), pause.created_at) if at <= tx.now]
    if due and pause.status == "open":
        ask = replace(Ask.of(pause), escalated=[*pause.escalated, *due])
        tx.update(tables.pauses, pause.id, _audience(ask, pause.created_at))
        report_change(tx, pause)
        return get(tx, pause.id)
    return pause


def due_to_escalate(tx: Tx) -> list[str]:
    return [row["id"] for row in tx.rows(_DUE_TO_ESCALATE, now=tx.now)]


def overdue(tx: Tx) -> list[str]:
    return [row["id"] for row in tx.rows(_OVERDUE, now=tx.now)]
