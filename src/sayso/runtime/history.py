"""The methods of `Runtime` that only read the ledger, and the filters that the API shares with them."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeVar

from sqlalchemy import Column, ColumnElement

from sayso import limits
from sayso.errors import SaysoError
from sayso.ledger import (
    Ledger,
    Tx,
    calls,
    evidence,
    messages,
    pauses,
    runs,
    secrets,
    stats,
    tables,
    threads,
)
from sayso.ledger.search import find as find_runs
from sayso.ledger.search.filters import Moment, RunFilter, one_of
from sayso.records import (
    Call,
    DecisionType,
    Message,
    Page,
    Pause,
    PauseOrder,
    PauseStatus,
    ReasonKind,
    Run,
    RunStatus,
    Stats,
    Thread,
)

T = TypeVar("T")

_runs, _pauses = tables.runs.c, tables.pauses.c


def equal(*pairs: tuple[Column[Any], str | None]) -> list[ColumnElement[bool]]:
    """A condition for each filter that was given."""
    for column, value in pairs:
        if value is not None:
            limits.check_name(value, column.name)
    return [column == value for column, value in pairs if value is not None]


def pause_filter(
    status: str | None,
    run: str | None,
    thread: str | None,
    agent: str | None,
    name: str | None,
    reason: str | None,
) -> list[ColumnElement[bool]]:
    where = equal(
        (_pauses.status, one_of(status, PauseStatus, "status")),
        (_pauses.run, run),
        (_pauses.thread, thread),
        (_runs.agent, agent),
        (tables.calls.c.name, name),
    )
    if reason := one_of(reason, ReasonKind, "reason"):
        where.append(pauses.lists(_pauses.reason_kinds, reason))
    return where


def stats_filter(agent: str | None, since: Moment | None) -> list[ColumnElement[bool]]:
    where = equal((_runs.agent, agent))
    if start := RunFilter.of(since=since).since:
        where.append(_pauses.created_at >= start)
    return where


def whole_pause(tx: Tx, id: str) -> Pause:
    return evidence.complete(tx, pauses.with_earlier_edits(tx, pauses.get(tx, id)))


class History:
    """Lists come whole, unless `limit` is given. Then a list's `next` is the `cursor` for the rest."""

    _opened: Ledger | None = None
    _for_display = False

    @property
    def _ledger(self) -> Ledger:
        if self._opened is None:
            raise SaysoError("This Runtime is not open. Use it inside `async with runtime:`.", code="closed")
        return self._opened

    async def masked(self, records: T) -> T:
        """A record or a list of records as sayso shows it to the outside, with its sensitive values masked."""
        return await secrets.masked(self._ledger, records)

    async def _returned(self, records: T) -> T:
        return await self.masked(records) if self._for_display else records

    async def _read(self, work: Callable[[Tx], T]) -> T:
        if self._for_display:
            return await self._ledger.read(lambda tx: secrets.masked_in(tx, work(tx)))
        return await self._ledger.read(work)

    async def run(self, run: str) -> Run:
        return await self._read(partial(runs.record, id=run))

    async def pause(self, pause: str) -> Pause:
        """One pause with its `evidence`, `ran_before` and `earlier_edits`, which lists and events leave empty."""
        return await self._read(partial(whole_pause, id=pause))

    async def thread(self, thread: str) -> Thread:
        return await self._read(lambda tx: Thread.model_validate(dict(threads.get(tx, thread))))

    async def find(self, kind: Literal["run", "pause", "thread"], prefix: str) -> str:
        """The whole id behind a shortened one."""
        table = {"run": tables.runs, "pause": tables.pauses, "thread": tables.threads}[kind]
        return await self._ledger.read(lambda tx: tx.complete(table, prefix))

    async def runs(
        self,
        *,
        run: str | None = None,
        status: RunStatus | None = None,
        agent: str | None = None,
        thread: str | None = None,
        tool: str | None = None,
        decision: DecisionType | None = None,
        decided_by: str | None = None,
        search: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Page[Run]:
        """The runs that meet every filter that is given, newest first.

        `tool`, `decision` and `decided_by` speak of the same decision on the same call. `search` lists whole words
        that the run must hold. `since` and `until` bound its start, and are in UTC unless they name a zone.
        """
        wanted = RunFilter.of(
            run=run,
            status=status,
            agent=agent,
            thread=thread,
            tool=tool,
            decision=decision,
            decided_by=decided_by,
            search=search,
            since=since,
            until=until,
        )
        return await self._returned(await find_runs(self._ledger, wanted, limit=limit, cursor=cursor))

    async def pauses(
        self,
        run: str | None = None,
        *,
        status: PauseStatus | None = "open",
        thread: str | None = None,
        agent: str | None = None,
        name: str | None = None,
        reason: ReasonKind | None = None,
        sort: PauseOrder = "oldest",
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Page[Pause]:
        """The inbox. `status=None` adds the closed pauses, with their decisions."""
        where = pause_filter(status, run, thread, agent, name, reason)
        one_of(sort, PauseOrder, "sort")
        return await self._read(lambda tx: pauses.page(tx, where, limit, cursor, sort=sort))

    async def stats(self, *, agent: str | None = None, since: Moment | None = None) -> Stats:
        """How the pauses were decided, and how quickly. A `since` with no time zone is in UTC."""
        return await self._ledger.read(partial(stats.gather, where=stats_filter(agent, since)))

    async def threads(
        self, *, agent: str | None = None, limit: int | None = None, cursor: str | None = None
    ) -> Page[Thread]:
        """Newest first."""
        where = equal((tables.threads.c.agent, agent))
        return await self._read(lambda tx: threads.page(tx, where, limit, cursor))

    async def calls(self, run: str) -> list[Call]:
        """A run's calls in the order in which they were proposed, those of its workers included."""

        def read(tx: Tx) -> list[Call]:
            runs.status(tx, run)
            return calls.of_run(tx, run)

        return await self._read(read)

    async def messages(self, thread: str) -> list[Message]:
        """The user's conversation, without those of workers and plan steps."""

        def read(tx: Tx) -> list[Message]:
            return [message for message, _ in messages.read(tx, threads.get(tx, thread).id)]

        return await self._read(read)
