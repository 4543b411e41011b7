"""Works out the terms that some events add to their runs, by reading the runs, calls and pauses that they name."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal

from pyroaring import BitMap
from sqlalchemy import BigInteger, ColumnElement, Row, Select, func, or_, select, type_coerce

from sayso.ledger import secrets, tables
from sayso.ledger.search import terms
from sayso.ledger.search.terms import Term
from sayso.ledger.transaction import Tx
from sayso.masking.records import quoted_in
from sayso.masking.secrets import Secrets

_events, _threads, _runs = tables.events.c, tables.threads.c, tables.runs.c
_calls, _pauses, _votes = tables.calls.c, tables.pauses.c, tables.decisions.c

_RUNS = (
    select(_runs.seq, _runs.thread, _runs.id, _runs.agent, _runs.status, _runs.started_by)
    .add_columns(_runs.input, _runs.output, _runs.error, _runs.abort_note, _threads.started_by.label("owner"))
    .add_columns(type_coerce(_runs.created_at, BigInteger).label("started"))
    .join_from(tables.runs, tables.threads, _threads.id == _runs.thread)
)
_CALLS = (
    select(_runs.seq, _runs.thread, _calls.name, _calls.args, _calls.proposed)
    .add_columns(_calls.said, _calls.result, _calls.message, _calls.late)
    .join_from(tables.calls, tables.runs, _runs.id == _calls.run)
)
_PAUSES = (
    select(_runs.seq, _runs.thread, _pauses.shown, _pauses.facts, _votes.type, _votes.by, _votes.content)
    .join_from(tables.pauses, tables.runs, _runs.id == _pauses.run)
    .outerjoin(tables.decisions, _votes.pause == _pauses.id)
)


def searched(kind: Literal["run", "call", "pause"], row: Row[Any]) -> tuple[list[Any], list[Any]]:
    """All that text search can find in a row. Nothing else reaches the index as text.

    The first list is for everyone who may see the run, and the second only for those who may read notes.
    """
    if kind == "run":
        error = row.error and row.error["message"]
        return [row.id, row.agent, row.started_by, row.input, row.output, error], [row.abort_note]
    if kind == "call":
        proposed = None if row.proposed["args"] == row.args else row.proposed["args"]
        late = row.late and row.late["result"]
        return [row.name, row.args, proposed, row.said, row.result, row.message, late], []
    vote = row.content or {}
    decided = [row.by, vote.get("args"), vote.get("message"), vote.get("result")]
    return [row.shown["args"], row.facts, *decided], [vote.get("note")]


@dataclass
class Changes:
    """What the index has to learn. Runs are named by their `seq`."""

    runs_with: defaultdict[Term, list[int]] = field(default_factory=lambda: defaultdict(list))
    started: dict[int, int] = field(default_factory=dict)
    """The runs whose status may have changed, each with the microsecond at which it started."""
    reread: dict[int, str] = field(default_factory=dict)
    """The runs whose threads have a new secret, each with its thread. All that the index has on them is replaced."""

    @property
    def moved(self) -> BitMap:
        """The runs whose status in the index is out of date. No other term ever stops being true."""
        return BitMap(self.started)

    def add(self, run: int, found: Iterable[Term]) -> None:
        for term in found:
            self.runs_with[term].append(run)


def read(tx: Tx, events: ColumnElement[bool]) -> Changes:
    """The changes that come of the events which meet this condition."""

    def named(column: ColumnElement[str], *types: str) -> Select[str]:
        return select(column).where(events, _events.type.in_(types))

    def rows(query: Select[Any]) -> Iterable[Row[Any]]:
        return tx.execute(query.execution_options(yield_per=200))

    changes = Changes()
    known: dict[str, Secrets | None] = {}
    sources = set()
    with_secrets = select(_threads.id, _threads.secrets).where(_threads.secrets.is_not(None))
    for thread, stored in tx.execute(
        with_secrets.where(_threads.id.in_(select(_events.thread).where(events)))
    ):
        known[thread] = secrets.from_stored(stored)
        sources.add(stored.get("source"))
    if sources:  # a text may have been indexed before anyone could know that it holds a secret
        brought = func.coalesce(_events.subject, _events.run).in_(sources)
        of_threads = _runs.thread.in_(select(_events.thread).where(events, brought).correlate(None))
        changes.reread = dict(tx.execute(select(_runs.seq, _runs.thread).where(of_threads)).all())
        if changes.reread:
            earlier = select(_runs.id).where(_runs.thread.in_(set(changes.reread.values())))
            events = or_(events, _events.run.in_(earlier.correlate(None)))

    for run in rows(_RUNS.where(_runs.id.in_(named(_events.run, "run")))):
        changes.started[run.seq] = run.started
        changes.add(run.seq, [terms.ANY_RUN, terms.agent(run.agent), terms.status(run.status)])
        changes.add(run.seq, [terms.owner(run.owner or ""), *_words("run", run, known)])
    for call in rows(_CALLS.where(_calls.id.in_(named(_events.subject, "call")))):
        changes.add(
            call.seq, [*map(terms.call, {call.name, call.proposed["name"]}), *_words("call", call, known)]
        )
    for pause in rows(_PAUSES.where(_pauses.id.in_(named(_events.subject, "pause")))):
        changes.add(pause.seq, _words("pause", pause, known))
        if pause.type:  # a filter may leave out any of the three
            ways = product((pause.shown["name"], None), (pause.type, None), (pause.by, None))
            changes.add(pause.seq, (terms.call(*way) for way in ways if any(way)))

    # A pause lets its reviewers see all the runs of its thread, the earlier and the later ones too.
    threads = named(_events.thread, "run", "pause")
    asked = select(_pauses.thread, _pauses.groups).where(_pauses.thread.in_(threads)).distinct().subquery()
    seen_by = select(_runs.seq, asked.c.groups).join_from(asked, tables.runs, _runs.thread == asked.c.thread)
    for seq, groups in tx.execute(seen_by):
        changes.add(seq, [terms.reviewers(groups)])
    return changes


def _words(
    kind: Literal["run", "call", "pause"], row: Row[Any], known: Mapping[str, Secrets | None]
) -> list[Term]:
    texts = searched(kind, row)
    if hidden := known.get(row.thread):
        texts = hidden.knowing_pieces(quoted_in(row.message or "") if kind == "call" else ()).hide(texts)
    public, private = map(terms.words_in, texts)
    return [*map(terms.word, public), *(terms.word(each, private=True) for each in private)]
