"""Answers a `RunFilter` with a page of runs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Protocol, get_args

from pyroaring import BitMap
from sqlalchemy import ColumnElement, func, select

from sayso.errors import LedgerError
from sayso.ledger import runs, tables
from sayso.ledger.ledger import Ledger
from sayso.ledger.search import index, terms
from sayso.ledger.search.changes import Changes
from sayso.ledger.search.filters import RunFilter
from sayso.ledger.search.terms import Term
from sayso.ledger.transaction import Tx, check_page
from sayso.records import DecisionType, Page, Run

Conditions = Sequence[ColumnElement[bool]]

_IN_SIZE = 1_000

_runs, _pauses, _spans = tables.runs.c, tables.pauses.c, tables.search_spans.c


class Viewer(Protocol):
    """Someone who may see only some threads. Where a viewer is `None`, everything may be seen."""

    name: str
    reads_notes: bool

    def their_groups(self, tx: Tx) -> list[str]:
        """The values of a pause's `groups` that let them see its thread."""

    def in_sight(self, thread: ColumnElement[str]) -> Conditions:
        """Conditions that check one row after another. `thread` is the query's column of thread ids."""

    def threads(self, tx: Tx, thread: ColumnElement[str]) -> Conditions:
        """The same conditions, for a query that nothing else narrows."""


async def find(
    ledger: Ledger,
    wanted: RunFilter,
    viewer: Viewer | None = None,
    *,
    limit: int | None = None,
    cursor: str | None = None,
    newest_first: bool = True,
) -> Page[Run]:
    """The runs that match, each with its `decision_types`."""
    check_page(limit, cursor)
    # A plain filter needs no search index, because the table of runs has an SQL index for it.
    plain = replace(wanted, run=None, thread=None, status=wanted.status if viewer else None) == RunFilter()

    def read(tx: Tx) -> Page[Run]:
        if plain:
            where = [*_named(wanted), *(viewer.threads(tx, _runs.thread) if viewer else ())]
            where += [_runs.status == wanted.status] if wanted.status else []
            page = runs.page(tx, where, limit, cursor, newest_first=newest_first)
        else:
            found = _candidates(tx, wanted, viewer, index.unindexed(tx))
            where = [*_dated(wanted), *(viewer.in_sight(_runs.thread) if viewer else ())]
            page = _page_of(tx, found, where, limit, cursor, newest_first)
        return _with_decisions(tx, page)

    if not plain:
        await _catch_up(ledger)
    return await ledger.read(read)


async def agents(ledger: Ledger, viewer: Viewer | None = None) -> list[str]:
    """The names of the agents that have runs which the viewer may see, whether or not they still exist."""

    def read(tx: Tx) -> list[str]:
        column, tail = tables.search_terms.c, index.unindexed(tx)
        of_agent = column.term.between(terms.AGENT, terms.AGENT + b"\xff")
        stored = tx.execute(select(column.term).where(column.block.in_(index.blocks(tx)), of_agent))
        known = {*stored.scalars(), *(term for term in tail.runs_with if term.startswith(terms.AGENT))}
        names = sorted(term.removeprefix(terms.AGENT).decode() for term in known)
        return [name for name in names if not viewer or _candidates(tx, RunFilter(agent=name), viewer, tail)]

    await _catch_up(ledger)
    return await ledger.read(read)


async def _catch_up(ledger: Ledger) -> None:
    with suppress(LedgerError):  # a ledger that cannot be written is searched all the same, only more slowly
        await index.catch_up(ledger)


def _named(wanted: RunFilter) -> Conditions:
    return [column == id for column, id in ((_runs.id, wanted.run), (_runs.thread, wanted.thread)) if id]


def _dated(wanted: RunFilter) -> Conditions:
    since = [_runs.created_at >= wanted.since] if wanted.since else []
    return since + ([_runs.created_at < wanted.until] if wanted.until else [])


def _needs(tx: Tx, wanted: RunFilter, viewer: Viewer | None) -> Iterator[list[Term]]:
    """Lists of terms. A run matches if it has one term from each list."""
    yield [terms.agent(wanted.agent) if wanted.agent else terms.ANY_RUN]
    if wanted.status:
        yield [terms.status(wanted.status)]
    if wanted.tool or wanted.decision or wanted.decided_by:
        yield [terms.call(wanted.tool, wanted.decision, wanted.decided_by)]
    if wanted.search:
        if not (words := terms.words(wanted.search)):
            yield []  # punctuation alone finds nothing
        places = (False, True) if viewer is None or viewer.reads_notes else (False,)
        yield from ([terms.word(word, private=private) for private in places] for word in words)
    if viewer:
        yield [terms.owner(viewer.name), *map(terms.reviewers, viewer.their_groups(tx))]


def _candidates(tx: Tx, wanted: RunFilter, viewer: Viewer | None, tail: Changes) -> BitMap:
    """The `seq` of every run that matches. A run that started just outside the dates may be among them."""
    needs = list(_needs(tx, wanted, viewer))
    stored = index.load(tx, index.blocks(tx), {term for each in needs for term in each})

    def runs_with(term: Term) -> BitMap:
        known = stored.get(term, BitMap()) - BitMap(tail.reread)
        return (known - tail.moved if term in index.STATUSES else known) | BitMap(tail.runs_with.get(term))

    found = BitMap.intersection(*(BitMap.union(BitMap(), *map(runs_with, each)) for each in needs))
    if found and (named := _named(wanted)):
        found &= BitMap(tx.execute(select(_runs.seq).where(*named)).scalars())
    if found and (wanted.since or wanted.until):
        found &= _between_dates(tx, wanted, tail)
    return found


def _between_dates(tx: Tx, wanted: RunFilter, tail: Changes) -> BitMap:
    """Every `seq` from the first run within the dates to the last. As clocks differ, others may lie between."""
    since = tables.microseconds(wanted.since) if wanted.since else -(2**62)
    until = tables.microseconds(wanted.until) if wanted.until else 2**62
    overlap = _spans.latest >= since, _spans.earliest < until
    ends = tx.execute(select(func.min(_spans.span), func.max(_spans.span)).where(*overlap)).one()
    spans = [each for each in ends if each is not None]
    spans += [run // index.SPAN for run, started in tail.started.items() if since <= started < until]
    found = BitMap()
    if spans:
        near = _runs.seq.between(min(spans) * index.SPAN, (max(spans) + 1) * index.SPAN - 1)
        within = select(_runs.seq).where(near, *_dated(wanted)).limit(1)
        edges = (within.order_by(order).scalar_subquery() for order in (_runs.seq, _runs.seq.desc()))
        first, last = tx.execute(select(*edges)).one()
        if first is not None:
            found.add_range(first, last + 1)
    return found


def _page_of(
    tx: Tx, found: BitMap, where: Conditions, limit: int | None, cursor: str | None, newest_first: bool
) -> Page[Run]:
    """A page of those runs in `found` that meet `where`, which nearly all of them do."""
    if found and cursor is not None:
        at, end = int(cursor), found.max() + 1
        found.remove_range(*((min(at, end), end) if newest_first else (0, min(at + 1, end))))
    enough = limit + 1 if limit else len(found)
    kept: list[int] = []
    while found and len(kept) < enough:
        size = _IN_SIZE if kept else min(enough, _IN_SIZE)
        some = found[max(len(found) - size, 0) :] if newest_first else found[:size]
        found -= some
        met = (
            tx.execute(select(_runs.seq).where(_runs.seq.in_(list(some)), *where)).scalars()
            if where
            else some
        )
        kept += sorted(met, reverse=newest_first)
    shown = kept[:limit]
    page: Page[Run] = Page(next=str(shown[-1]) if len(kept) > len(shown) else None)
    for start in range(0, len(shown), _IN_SIZE):
        page += runs.page(tx, [_runs.seq.in_(shown[start : start + _IN_SIZE])], newest_first=newest_first)
    return page


def _with_decisions(tx: Tx, page: Page[Run]) -> Page[Run]:
    votes = tables.decisions.c
    query = select(_pauses.run, _pauses.choices, votes.type).join(tables.decisions, votes.pause == _pauses.id)
    made = defaultdict[str, set[str]](set)
    for start in range(0, len(page), _IN_SIZE):
        ids = [run.id for run in page[start : start + _IN_SIZE]]
        for run, choices, type in tx.execute(query.where(_pauses.run.in_(ids)).distinct()):
            # In a list, these two would say of a call that may have run that it did not.
            if not ("retry" in choices and type in ("reject", "respond")):
                made[run].add(type)

    def marked(run: Run) -> Run:
        kinds = [each for each in get_args(DecisionType) if each in made[run.id]]
        return run.model_copy(update={"decision_types": kinds})

    return Page([marked(run) if run.id in made else run for run in page], page.next)
