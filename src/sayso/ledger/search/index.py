"""Stores the search index: for each term, the set of runs that have it, as a compressed bitmap of their `seq`.

No step of a run writes to it. `catch_up` follows the events in batches, and a search reads the few events that
came later for itself. Bitmaps make a search for two common terms as quick as one for a rare term, which an
SQL index cannot do when few runs have both.
"""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any, get_args

from pyroaring import BitMap
from sqlalchemy import Table, func, select

from sayso.ledger import summaries, tables
from sayso.ledger.ledger import Ledger
from sayso.ledger.search import changes, terms
from sayso.ledger.search.changes import Changes
from sayso.ledger.search.terms import Term
from sayso.ledger.summaries import Summary
from sayso.ledger.transaction import Tx
from sayso.records import RunStatus

BATCH = 2_000
"""The most events to a transaction. Where they hold much text it takes fewer, so that no other writer waits long."""
BATCH_TERMS = 4_000
BLOCK = 2**16
"""A term has a row for each block of this many runs, so that adding a run rewrites at most 8 kB of it."""
SPAN = 512
"""The index has the earliest and the latest start of each span of this many runs."""
STATUSES = frozenset(map(terms.status, get_args(RunStatus)))

_SUMMARY = "search"
"""The name of the index's row in `summaries`. Its value counts the times that runs were removed."""
_SEPARATOR = b"\xff"  # it never occurs in UTF-8
_IN_SIZE = 1_000

_terms, _added, _spans = tables.search_terms.c, tables.search_added.c, tables.search_spans.c
_events, _runs = tables.events.c, tables.runs.c


async def catch_up(ledger: Ledger) -> None:
    """Index the events so far, if it has fallen behind. Any number of processes may do this at once."""

    def read(tx: Tx, size: int) -> tuple[Summary, int, Changes] | None:
        before = summaries.get(tx, _SUMMARY)
        if goal <= before.position:
            return None
        waiting = select(_events.seq).where(_events.seq.between(before.position + 1, goal))
        end = tx.execute(waiting.order_by(_events.seq).offset(size - 1).limit(1)).scalar() or goal
        return before, end, changes.read(tx, _events.seq.between(before.position + 1, end))

    def write(tx: Tx, before: Summary, end: int, found: Changes) -> bool:
        if summaries.lock(tx, _SUMMARY) != before:  # another process was quicker, or has erased what was read
            return False
        if found.reread:
            remove(tx, set(found.reread.values()))
        _store(tx, found)
        summaries.put(tx, _SUMMARY, Summary(end, before.value))
        return True

    goal, size = await summaries.goal(ledger, _SUMMARY), min(BATCH, 50)
    while goal and (batch := await ledger.read(partial(read, size=size))):
        before, end, found = batch
        if not await ledger.write(partial(write, before=before, end=end, found=found)):
            await asyncio.sleep(0.1)
        size = min(BATCH, 4 * size, 1 + size * BATCH_TERMS // (1 + len(found.runs_with)))


def unindexed(tx: Tx) -> Changes:
    """The changes that the index does not have yet."""
    first, last = summaries.get(tx, _SUMMARY).position + 1, tx.last_event()
    return changes.read(tx, _events.seq.between(first, last)) if first <= last else Changes()


def remove(tx: Tx, threads: Collection[str]) -> None:
    """Take the runs of these threads out of the index, with every term that no other run has."""
    before = summaries.lock(tx, _SUMMARY)
    summaries.put(tx, _SUMMARY, Summary(before.position, (before.value or 0) + 1))
    runs = select(_runs.seq).where(_runs.thread.in_(threads))
    gone = BitMap(tx.execute(runs).scalars())
    held: defaultdict[int, set[Term]] = defaultdict(set)
    for run, joined in tx.execute(select(_added.run, _added.terms).where(_added.run.in_(runs))):
        held[run // BLOCK].update(joined.split(_SEPARATOR))
    for block, listed in held.items():
        _save(tx, block, {term: found - gone for term, found in load(tx, [block], listed).items()})
    tx.execute(tables.search_added.delete().where(_added.run.in_(runs)))


def rebuild(tx: Tx, thread: str) -> None:
    """Make the index hold only what the thread holds now, as it has to once the thread is erased."""
    remove(tx, [thread])
    _store(tx, changes.read(tx, _events.run.in_(select(_runs.id).where(_runs.thread == thread))))


def blocks(tx: Tx) -> Sequence[int]:
    """All the blocks that have runs."""
    return range((tx.execute(select(func.max(_runs.seq))).scalar() or 0) // BLOCK + 1)


def load(tx: Tx, within: Sequence[int], wanted: Iterable[Term]) -> dict[Term, BitMap]:
    """The runs of these blocks that have each term. A term that none of them has is left out."""
    found: defaultdict[Term, BitMap] = defaultdict(BitMap)
    listed = sorted(wanted)
    query = select(_terms.term, _terms.runs).where(_terms.block.in_(within))
    for start in range(0, len(listed), _IN_SIZE):
        for term, runs in tx.execute(query.where(_terms.term.in_(listed[start : start + _IN_SIZE]))):
            found[term] |= BitMap.deserialize(runs)
    return dict(found)


def _store(tx: Tx, found: Changes) -> None:
    by_block: defaultdict[int, dict[Term, list[int]]] = defaultdict(dict)
    for term, runs in found.runs_with.items():
        for block, part in groupby(sorted(runs), lambda run: run // BLOCK):
            by_block[block][term] = list(part)

    moved = found.moved
    added: defaultdict[int, list[Term]] = defaultdict(list)
    for block, runs_with in by_block.items():
        stored, changed = load(tx, [block], runs_with.keys() | STATUSES), {}
        for term in runs_with.keys() | STATUSES:
            old, new = stored.get(term, BitMap()), BitMap(runs_with.get(term, ()))
            for run in new - old:
                added[run].append(term)
            if (now := (old - moved if term in STATUSES else old) | new) != old:
                changed[term] = now
        _save(tx, block, changed)
    _insert(tx, tables.search_added, [{"run": run, "terms": _SEPARATOR.join(added[run])} for run in added])

    starts: defaultdict[int, list[int]] = defaultdict(list)
    for run, started in found.started.items():
        starts[run // SPAN].append(started)
    for span, *ends in tx.execute(tables.search_spans.select().where(_spans.span.in_(starts))):
        starts[span] += ends
    spans = [{"span": span, "earliest": min(each), "latest": max(each)} for span, each in starts.items()]
    _insert(tx, tables.search_spans, spans)


def _save(tx: Tx, block: int, runs_with: Mapping[Term, BitMap]) -> None:
    rows, empty = [], []
    for term, runs in sorted(runs_with.items()):
        if runs:
            runs.run_optimize()
            rows.append({"block": block, "term": term, "runs": runs.serialize()})
        else:
            empty.append(term)
    _insert(tx, tables.search_terms, rows)
    for start in range(0, len(empty), _IN_SIZE):
        unused = _terms.term.in_(empty[start : start + _IN_SIZE])
        tx.execute(tables.search_terms.delete().where(_terms.block == block, unused))


def _insert(tx: Tx, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert many rows with one statement. Each replaces the row that has its primary key."""
    if not rows:
        return
    names, keys = list(rows[0]), table.primary_key.columns.keys()
    values: Any
    if tx.database.file:
        source, values = f"VALUES ({', '.join('?' * len(names))})", [tuple(row.values()) for row in rows]
    else:
        arrays = (f"CAST(%b AS {table.c[name].type.compile(tx.connection.dialect)}[])" for name in names)
        source = f"SELECT * FROM unnest({', '.join(arrays)})"
        values = [tuple([row[name] for row in rows] for name in names)]
    replace = ", ".join(f"{name} = excluded.{name}" for name in names if name not in keys)
    tx.connection.exec_driver_sql(
        f"INSERT INTO {table.name} ({', '.join(names)}) {source} "
        f"ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {replace}",
        values,
    )
