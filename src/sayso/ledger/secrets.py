"""Keeps each thread's secrets with the thread, and masks them in its records on their way out.

The secrets are stored so that a process with no policy, such as `sayso export`, masks just as the others do.
Beside them is a copy of the thread's reveals, so that no read has to search its chain.
"""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, Protocol, TypeVar, cast

from sqlalchemy import ClauseElement, bindparam, select

from sayso.ledger import chain, tables, threads
from sayso.ledger.calls import CallRow
from sayso.ledger.transaction import Tx
from sayso.masking.records import hide_record
from sayso.masking.secrets import Secrets
from sayso.records import Page, Pause, PauseEvent, Record, Reveal, Run, Thread

T = TypeVar("T")
_Stored = Mapping[str, Any] | None

REVEALED = "revealed"
"""The kind of entry on a thread's chain that says who revealed which pause."""

_threads, _runs, _chain = tables.threads.c, tables.runs.c, tables.chain.c
_OF_THREADS = select(_threads.id, _threads.id.label("thread"), _threads.secrets).where(
    _threads.secrets.is_not(None)
)
_OF_RUNS = (
    select(_runs.id, _runs.thread, _threads.secrets)
    .join_from(tables.runs, tables.threads, _threads.id == _runs.thread)
    .where(_threads.secrets.is_not(None))
)
_OF_THREAD = _OF_THREADS.where(_threads.id == bindparam("id"))
_OF_RUN = _OF_RUNS.where(_runs.id == bindparam("id"))
_REVEALS = (
    select(_chain.body)
    .where(_chain.thread == bindparam("thread"), _chain.body.like(bindparam("kind")))
    .order_by(_chain.position)
)
_IDS_AT_ONCE = 1_000


class Setting(Protocol):
    """What a policy calls sensitive."""

    @property
    def arguments(self) -> tuple[str, ...]: ...

    @property
    def patterns(self) -> tuple[str, ...]: ...


class Reader(Protocol):
    """A `Ledger`, which this module cannot import."""

    async def patiently(self, work: Callable[[Tx], T], *, look_up: bool) -> T: ...


def from_stored(stored: _Stored) -> Secrets | None:
    """The secrets in a thread's column. It is NULL if the thread has none, and empty once the thread is erased."""
    if not stored:
        return None
    return Secrets(
        arguments=tuple(stored["arguments"]),
        patterns=tuple(stored["patterns"]),
        values=tuple(stored["values"]),
        too_many=stored["too_many"],
        salt=stored["salt"],
    )


def of_thread(tx: Tx, thread: str) -> Secrets | None:
    return from_stored(_stored(tx, thread))


def _stored(tx: Tx, thread: str) -> _Stored:
    return next((row["secrets"] for row in tx.rows(_OF_THREAD, id=thread)), None)


def with_settings(known: Secrets | None, settings: Iterable[Setting]) -> Secrets:
    known = known or Secrets()
    for setting in settings:
        known = replace(
            known,
            arguments=tuple(dict.fromkeys([*known.arguments, *setting.arguments])),
            patterns=tuple(dict.fromkeys([*known.patterns, *setting.patterns])),
        )
    return known


def learn(tx: Tx, thread: str, settings: Iterable[Setting], content: Any, source: str) -> None:
    """Add these settings to a locked thread's secrets, and the sensitive values in some new content.

    `source` is the id of the run, call or pause that brings the content. Its event tells the search index
    to read the thread again.
    """
    before = _stored(tx, thread)
    _store(tx, thread, before, with_settings(from_stored(before), settings).knowing(content), source)


def learn_result(tx: Tx, call: CallRow) -> None:
    """Add the values that a call's result has under a sensitive name, since the model may repeat them."""
    if known := from_stored(before := _stored(tx, call.thread)):
        _store(tx, call.thread, before, known.knowing_named([call.result, call.late]), call.id)


def _store(tx: Tx, thread: str, before: _Stored, known: Secrets, source: str) -> None:
    if known != from_stored(before):
        kept = {"reveals": []} if before is None else before
        threads.change(tx, thread, secrets={**kept, **asdict(known), "source": source})


async def masked(ledger: Reader, value: T) -> T:
    """A record, or a list of records, as it may leave sayso. Every way out passes its records through here."""
    subjects = set(_subjects(value))
    if not subjects:
        return value
    work = partial(_read, subjects=subjects)
    found = await ledger.patiently(work, look_up=len(subjects) == 1)
    return found.apply(value)


def masked_in(tx: Tx, value: T) -> T:
    """The same as `masked`, inside a transaction."""
    return _read(tx, set(_subjects(value))).apply(value)


def reveals(tx: Tx, pause: Pause) -> list[Reveal]:
    """Who has revealed a pause."""
    return _of_pause(_reveals(tx, pause.thread, _stored(tx, pause.thread)), pause)


def _reveals(tx: Tx, thread: str, stored: _Stored) -> list[dict[str, Any]]:
    """An erased thread has lost its copy, so its reveals are read from the chain. A seal covers both."""
    if stored is None or "reveals" in stored:
        return stored["reveals"] if stored else []
    return [
        json.loads(row["body"]) for row in tx.rows(_REVEALS, thread=thread, kind=f'%"kind":"{REVEALED}"%')
    ]


def _of_pause(entries: Iterable[dict[str, Any]], pause: Pause) -> list[Reveal]:
    own = (each for each in entries if each["pause"] == pause.id)
    return [Reveal(by=each["by"], via=each["via"], at=tables.instant(each["at"])) for each in own]


def record_reveal(tx: Tx, pause: Pause, by: str, via: str | None) -> None:
    facts = {"by": by, "via": via, "pause": pause.id}
    at = chain.note(tx, pause.thread, REVEALED, **facts)
    if (stored := _stored(tx, pause.thread)) and "reveals" in stored:
        copied = [*stored["reveals"], {**facts, "at": at}]
        threads.change(tx, pause.thread, secrets={**stored, "reveals": copied})
    tx.emit(pause.run, pause.thread, "pause", pause.id, pause.status)


_Subject = tuple[bool, str]
"""Whether it is a thread, rather than a run, and its id."""


@dataclass
class _Found:
    """What the ledger has on the sensitive ones among some runs and threads."""

    secrets: dict[_Subject, Secrets | None] = field(default_factory=dict)
    reveals: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """By thread, for those that have any."""

    def apply(self, value: T) -> T:
        if not self.secrets:
            return value
        if isinstance(value, list):
            items = map(self.apply, value)
            return cast(T, Page(items, value.next) if isinstance(value, Page) else list(items))
        if not isinstance(value, Record):
            return value
        if subject := _subject(value):
            secrets = self.secrets.get(subject)  # an erased thread has none left, but keeps its reveals
            return cast(T, self._with_reveals(hide_record(value, secrets) if secrets else value))
        return cast(T, value.model_copy(update={name: self.apply(it) for name, it in vars(value).items()}))

    def _with_reveals(self, record: Record) -> Record:
        if not self.reveals:
            return record
        if isinstance(record, Pause):
            return record.model_copy(
                update={"reveals": _of_pause(self.reveals.get(record.thread, []), record)}
            )
        if isinstance(record, Run):
            return record.model_copy(update={"pauses": list(map(self._with_reveals, record.pauses))})
        if isinstance(record, PauseEvent):
            return record.model_copy(update={"pause": self._with_reveals(record.pause)})
        return record


def _subject(record: Record) -> _Subject | None:
    """The thread or run through which a record's secrets are found. A record that only wraps others has none."""
    if isinstance(record, Run | Thread):
        return isinstance(record, Thread), record.id
    return (False, run) if (run := getattr(record, "run", None)) else None


def _subjects(value: Any) -> Iterator[_Subject]:
    if isinstance(value, Record) and (subject := _subject(value)):
        yield subject
    elif isinstance(value, list | Record):
        for each in value if isinstance(value, list) else vars(value).values():
            yield from _subjects(each)


def _read(tx: Tx, subjects: Collection[_Subject]) -> _Found:
    found = _Found()
    by_thread: dict[str, Secrets | None] = {}
    for is_thread in (True, False):
        for row in _rows(tx, is_thread, [id for kind, id in subjects if kind == is_thread]):
            if row["thread"] not in by_thread:
                by_thread[row["thread"]] = from_stored(row["secrets"])
                if entries := _reveals(tx, row["thread"], row["secrets"]):
                    found.reveals[row["thread"]] = entries
            found.secrets[is_thread, row["id"]] = by_thread[row["thread"]]
    return found


def _rows(tx: Tx, is_thread: bool, ids: list[str]) -> list[dict[str, Any]]:
    if len(ids) == 1:
        statement: ClauseElement = _OF_THREAD if is_thread else _OF_RUN
        return tx.rows(statement, id=ids[0])
    query, column = (_OF_THREADS, _threads.id) if is_thread else (_OF_RUNS, _runs.id)
    batches = (ids[start : start + _IDS_AT_ONCE] for start in range(0, len(ids), _IDS_AT_ONCE))
    return [row._asdict() for batch in batches for row in tx.execute(query.where(column.in_(batch)))]
