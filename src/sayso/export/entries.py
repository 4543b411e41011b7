"""Reads the entries of an export: one JSON object for each call, or for each run.

Every exported value comes out of `Entries`, in all formats. So secrets are masked here, whoever asks.
"""

from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, Literal, TypeVar

from sqlalchemy import func, select

from sayso.ledger import Ledger, Tx, calls, pauses, secrets, tables
from sayso.ledger.transaction import as_dict
from sayso.records import Call, Page, Pause, Record, Run

Entry = dict[str, Any]
Subject = Literal["calls", "runs"]
T = TypeVar("T")

BATCH = 200
"""How many runs or calls are read, and held in memory, at a time."""

_calls, _pauses, _threads = tables.calls.c, tables.pauses.c, tables.threads.c


class _Erasure(Record):
    forgotten: bool = False
    forgotten_by: str | None = None
    forgotten_at: datetime | None = None


@dataclass
class Entries:
    """The runs that `find_runs` gives, or their calls, in batches. Each batch is read in a transaction of its own."""

    ledger: Ledger
    of: Subject
    find_runs: Callable[..., Awaitable[Page[Run]]]
    """Takes the keywords `limit` and `cursor`, and gives that page of runs, oldest first."""
    for_reader: Callable[[Any], Any] = lambda record: record
    """Takes a run, a call or a pause, and gives it as whoever asked for the export may see it."""
    batch: int = BATCH
    count: int = 0
    """How many entries have been read so far."""

    async def __aiter__(self) -> AsyncIterator[list[Entry]]:
        read = self._runs if self.of == "runs" else self._calls
        async for found in _pages(lambda cursor: self.find_runs(limit=self.batch, cursor=cursor)):
            runs = {run.id: self.for_reader(run) for run in await secrets.masked(self.ledger, found)}
            async for entries in _pages(partial(self._read, read, runs)):
                self.count += len(entries)
                yield entries

    async def _read(
        self, read: Callable[..., Page[Entry]], runs: dict[str, Run], cursor: str | None
    ) -> Page[Entry]:
        return await self.ledger.read(lambda tx: read(tx, runs, cursor))

    def _runs(self, tx: Tx, runs: dict[str, Run], _cursor: None) -> Page[Entry]:
        erasures = _erasures(tx, runs.values())
        counted = select(_calls.run, func.count()).where(_calls.run.in_(runs)).group_by(_calls.run)
        counts = dict(tx.execute(counted).all())
        return Page(
            run.model_dump(mode="json", exclude={"pauses"})
            | {"calls": counts.get(run.id, 0)}
            | erasures[run.thread]
            for run in runs.values()
        )

    def _calls(self, tx: Tx, runs: dict[str, Run], cursor: str | None) -> Page[Entry]:
        query = select(_calls.seq, *calls.PUBLIC).where(_calls.run.in_(runs))
        rows = tx.page(query, tables.calls, list, self.batch, cursor, newest_first=False)
        asked: dict[str, list[Pause]] = {row["id"]: [] for row in rows}
        of_calls = [_pauses.run.in_({row["run"] for row in rows}), _pauses.call.in_(asked)]
        for pause in secrets.masked_in(tx, pauses.page(tx, of_calls)):
            asked[pause.call.id].append(self.for_reader(pause))
        erasures = _erasures(tx, runs.values())
        entries: Page[Entry] = Page(next=rows.next)
        for found in secrets.masked_in(tx, [Call.model_validate(row) for row in rows]):
            call, run = self.for_reader(found), runs[found.run]
            of_run = run.model_dump(include={"thread", "agent", "started_by"})
            entries.append(call_entry(call, asked[call.id]) | of_run | erasures[run.thread])
        return entries


def call_entry(call: Call, its_pauses: Iterable[Pause]) -> Entry:
    """A call with its pauses. Each decision is listed once, under the pause on which it was made."""
    return call.to_json() | {
        "pauses": [
            pause.model_dump(mode="json", exclude={"call", "earlier_edits"})
            | {"decisions": [vote.to_json() for vote in pause.decisions if not vote.carried]}
            for pause in its_pauses
        ]
    }


def _erasures(tx: Tx, runs: Iterable[Run]) -> dict[str, Entry]:
    """For the thread of each run, whether it was erased, by whom and when."""
    query = select(_threads.id, *(_threads[name] for name in _Erasure.model_fields))
    rows = tx.execute(query.where(_threads.id.in_({run.thread for run in runs})))
    found = {row.id: _Erasure.model_validate(as_dict(row)).to_json() for row in rows}
    return defaultdict(_Erasure().to_json, found)  # a thread may be pruned while it is being exported


async def _pages(read: Callable[[str | None], Awaitable[Page[T]]]) -> AsyncIterator[Page[T]]:
    page = await read(None)
    yield page
    while page.next is not None:
        yield (page := await read(page.next))
