"""Reads and writes calls, moves them from one status to the next, and finds the same call made earlier."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from pydantic import model_validator
from sqlalchemy import ColumnElement, Row, bindparam, exists, or_, select

from sayso.ledger import statuses, subjects, tables
from sayso.ledger.transaction import Tx, as_dict
from sayso.records import Call, CallKind, CallStatus

CUT_OFF = "The run ended while this tool was running."
EXTERNAL_KEY = "call"
"""The key of an external run's only call."""

OnLapse = Literal["ask", "retry", "release"]
"""What happens if a claim's deadline passes: a person is asked, the call may be claimed again, or it ends."""

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
"""It is matched against text, because a `Decimal` is stored as text."""
_calls = tables.calls.c
PUBLIC = [column for column in tables.calls.c if column.name in Call.model_fields] + [
    (_calls.digest != _calls.proposed_digest).label("edited"),
    (_calls.digest == "").label("forgotten"),
]
_IN_RUN = tables.calls.select().where(_calls.run == bindparam("run"))
_BY_KEY = _IN_RUN.where(_calls.key == bindparam("key"))
_UNSETTLED = _IN_RUN.where(_calls.ended_at.is_(None)).order_by(_calls.seq)
# The same call has the same arguments once validated, or came with the same: a default can differ each time.
_SAME = or_(_calls.digest == bindparam("digest"), _calls.given == bindparam("given"))
_REFUSED = _IN_RUN.where(tables.REFUSED, _SAME).order_by(_calls.status).limit(1)
_ALL_EDITED = _IN_RUN.where(tables.EDITED)
_EARLIER = _IN_RUN.where(_calls.round < bindparam("round")).limit(1)
_HAPPENED = _EARLIER.where(_SAME, or_(_calls.status == "done", _calls.status == "answered"))
_OVERDUE = select(_calls.id).where(_calls.deadline <= bindparam("now")).limit(500)
_RECENT = (
    select(*PUBLIC)
    .where(_calls.thread == bindparam("thread"))
    .order_by(_calls.seq.desc())
    .limit(bindparam("count"))
)


class CallRow(Call):
    """A call as it is stored. It is settled, for good, once it has `ended_at`."""

    thread: str
    key: str
    round: int
    digest: str
    proposed_digest: str
    """What `digest` would be if no reviewer had edited the call."""
    given: str
    """A digest of the call before validation."""
    claims: list[str] = []
    """The name of each claim under which it was started, the latest last."""
    on_lapse: OnLapse | None = None
    pause: str | None = None
    """Its latest pause."""
    artifact: bytes | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_derived_fields(cls, row: dict[str, Any]) -> dict[str, Any]:
        return row | {"edited": row["digest"] != row["proposed_digest"], "forgotten": not row["digest"]}

    @property
    def version(self) -> tuple[object, ...]:
        """Differs between two readings of a call if anything was done with it in between."""
        return self.status, self.pause, self.started_at, self.ended_at

    @property
    def attempted(self) -> bool:
        """A tool that was started once may have had its effect, whatever is decided afterwards."""
        return self.kind == "tool" and self.started_at is not None

    def is_held_by(self, claim: str) -> bool:
        return self.status == "running" and self.claims[-1:] == [claim]


def _number(text: str) -> float | int:
    value = float(text)
    return int(value) if value.is_integer() else value


_READ, _WRITE = json.JSONDecoder(parse_float=_number).decode, json.JSONEncoder(sort_keys=True).encode


def digest(name: str, args: Mapping[str, Any]) -> str:
    """The same for the same call, whatever the order of its keys and whether it says 5 or 5.0."""
    canonical = _WRITE(_READ(json.dumps([name, args])))
    return hashlib.sha256(canonical.encode()).hexdigest()[:32]


def add(tx: Tx, call: CallRow) -> None:
    tx.insert(tables.calls, {name: value for name, value in vars(call).items() if name in tables.calls.c})
    tx.emit(call.run, call.thread, "call", call.id, call.status)


def get(tx: Tx, id: str) -> CallRow:
    return CallRow.model_validate(tx.get(tables.calls, id))


def lock(tx: Tx, id: str) -> CallRow:
    tx.lock_thread_of(tables.calls, id)
    return get(tx, id)


def with_key(tx: Tx, run: str, key: str) -> CallRow | None:
    return with_keys(tx, run, [key]).get(key)


def with_keys(tx: Tx, run: str, keys: Iterable[str]) -> dict[str, CallRow]:
    """Those of the calls that are stored, by key."""
    sent = [tx.send(_BY_KEY, run=run, key=key) for key in keys]
    return {row["key"]: CallRow.model_validate(row) for rows in sent for row in rows()}


def move(tx: Tx, call: CallRow, status: CallStatus, **values: Any) -> CallRow:
    statuses.check("call", call.status, status)
    values["status"] = status
    if call.external:  # a deadline belongs to one status
        collect_by = tx.now + timedelta(seconds=call.external.collect_within)
        values.setdefault("deadline", collect_by if status == "approved" else None)
    tx.emit(call.run, call.thread, "call", call.id, status)
    moved = change(tx, call, **values)
    if status in ("done", "answered") and moved.result is not None:
        subjects.add(tx, call.thread, moved)
    return moved


def change(tx: Tx, call: CallRow, **values: Any) -> CallRow:
    """Store new values without an event. A change of status goes through `move`."""
    if "args" in values:
        values["digest"] = digest(values.get("name", call.name), values["args"])
    tx.update(tables.calls, call.id, values)
    changed = vars(call) | values
    return call.model_copy(update=values | {"edited": changed["digest"] != changed["proposed_digest"]})


def convert(tx: Tx, call: CallRow, args: dict[str, Any]) -> CallRow:
    """Store the arguments as the tool reads them today. That is no edit, and `proposed` stays as it was."""
    unedited = {} if call.edited else {"proposed_digest": digest(call.name, args)}
    return change(tx, call, args=args, **unedited)


def turn_down(tx: Tx, call: CallRow, status: CallStatus, message: str | None) -> CallRow:
    """Settle a call without running it. One that was attempted before stays unknown."""
    return move(tx, call, "unknown" if call.attempted else status, message=message, ended_at=tx.now)


def overdue(tx: Tx) -> list[str]:
    return [row["id"] for row in tx.rows(_OVERDUE, now=tx.now)]


def unsettled(tx: Tx, run: str) -> list[CallRow]:
    return [CallRow.model_validate(row) for row in tx.rows(_UNSETTLED, run=run)]


def any_precedent(run: ColumnElement[str]) -> ColumnElement[bool]:
    """Whether a call of the run was rejected, edited or left unknown. If not, its first round has no `precedent`."""
    refused, edited = (exists().where(_calls.run == run, each) for each in (tables.REFUSED, tables.EDITED))
    return or_(refused, edited).label("any_precedent")


def precedent(tx: Tx, call: CallRow) -> CallRow | None:
    """The earlier call of its run that weighs most against making this one."""
    same = {"run": call.run, "digest": call.digest, "given": call.given, "round": call.round}
    refused, edited = tx.send(_REFUSED, **same), tx.send(_ALL_EDITED, run=call.run)
    happened = tx.send(_HAPPENED, **same) if call.round else list
    against = [row for row in edited() if _goes_against_edit(call, CallRow.model_validate(row))]
    return next(map(CallRow.model_validate, [*refused(), *against, *happened()]), None)


def _goes_against_edit(call: CallRow, edited: CallRow) -> bool:
    """Whether `call` would undo the edit, repeat it, or make up for a number that the reviewer changed."""
    if call.digest == edited.digest or edited.status == "rejected":
        return edited.status == "done"
    if call.digest == edited.proposed_digest or call.given == edited.given:
        return True
    if not call.name == edited.name == edited.proposed.name:
        return False
    kept = {name for name, value in edited.args.items() if edited.proposed.args.get(name) == value}
    only_numbers = all(_NUMBER.fullmatch(str(edited.args[name])) for name in edited.args.keys() - kept)
    return only_numbers and bool(kept) and all(call.args.get(name) == edited.args[name] for name in kept)


def _records(rows: Iterable[Row[Any]]) -> list[Call]:
    return [Call.model_validate(as_dict(row)) for row in rows]


def of_run(tx: Tx, run: str) -> list[Call]:
    return _records(tx.execute(select(*PUBLIC).where(_calls.run == run).order_by(_calls.seq)))


def under(tx: Tx, hand_over: CallRow) -> list[Call]:
    """The calls that a worker made for this task, at any depth."""
    start = select(_calls.seq).where(_calls.id == hand_over.id).correlate(None).scalar_subquery()
    later = select(*PUBLIC).where(_calls.thread == hand_over.thread, _calls.seq > start).order_by(_calls.seq)
    parents, found = {hand_over.id}, []
    for call in _records(tx.execute(later)):
        if call.parent in parents:
            parents.add(call.id)
            found.append(call)
    return found


class Keyed(NamedTuple):
    """A call's key and how it stands, without its arguments and result."""

    id: str
    key: str
    kind: CallKind
    status: CallStatus
    given: str
    round: int
    parent: str | None
    ended_at: datetime | None


def keyed(tx: Tx, run: str) -> list[Keyed]:
    columns = select(*(_calls[name] for name in Keyed._fields))
    return [Keyed(*row) for row in tx.execute(columns.where(_calls.run == run).order_by(_calls.seq))]


def by_id(tx: Tx, ids: Iterable[str]) -> dict[str, Call]:
    return {call.id: call for call in _records(tx.execute(select(*PUBLIC).where(_calls.id.in_(ids))))}


def recent(tx: Tx, thread: str, count: int) -> list[Call]:
    return [Call.model_validate(row) for row in reversed(tx.rows(_RECENT, thread=thread, count=count))]
