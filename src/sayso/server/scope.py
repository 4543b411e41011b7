"""Decides which threads, pauses and events an identity may see, as SQL conditions for the routes to add."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Table, exists, false, func, or_, select

from sayso.errors import NotFound, quoted
from sayso.ledger import Tx, pauses, tables
from sayso.records import Page, Pause, PauseOrder
from sayso.server.identity import Identity

Conditions = Sequence[ColumnElement[bool]]

_FEW = 2_000
"""Threads that the database can look up and sort in a few milliseconds."""

# Aliases, so that these subqueries keep their own rows inside a query on the same table.
_threads, _asked = tables.threads.alias("own").c, tables.pauses.alias("asked").c
_pauses = tables.pauses.c


class Audience(NamedTuple):
    """What decides who may see a thread or a pause. The default is for one that does not exist."""

    owner: str | None = None
    groups: Sequence[str] = ()
    """The `groups` column of the pause, or of each of the thread's pauses."""


def audiences(
    tx: Tx, threads: Collection[str], pauses: Collection[str]
) -> tuple[dict[str, Audience], dict[str, Audience]]:
    """The audience of each of these threads, and of each of these pauses in them."""
    owners = dict(tx.execute(select(_threads.id, _threads.started_by).where(_threads.id.in_(threads))).all())
    groups: dict[str, list[str]] = {id: [] for id in owners}
    for id, each in tx.execute(
        select(_asked.thread, _asked.groups).where(_asked.thread.in_(owners)).distinct()
    ):
        groups[id].append(each)
    asked = tx.execute(select(_asked.id, _asked.thread, _asked.groups).where(_asked.id.in_(pauses)))
    return (
        {id: Audience(owner, groups[id]) for id, owner in owners.items()},
        {id: Audience(owners.get(thread), [each]) for id, thread, each in asked},
    )


class AccessScope:
    """An admin sees everything. Others see the threads that they started and, if they review, each thread
    with a pause that is or was theirs to decide.

    An auditor also sees everything, but only in a request that is `reading`. So that role never widens what
    another role of theirs may change.
    """

    def __init__(self, who: Identity, *, reading: bool = False) -> None:
        self.who = who
        self.name = who.name
        self.everything = "admin" in who.roles or (reading and "auditor" in who.roles)
        self._reviews = "review" in who.roles
        self._listings = [pauses.listing([group]) for group in who.groups]
        self.reads_notes = self._reviews or "auditor" in who.roles
        """Whether they may read the notes that reviewers write for the record."""

    def threads(self, tx: Tx, thread: ColumnElement[str]) -> Conditions:
        """Conditions that narrow a query to the visible threads. `thread` is its column of thread ids.

        Checking row by row soon fills the page of someone who sees many threads. For someone who sees few it
        would walk the whole table, so there the database starts from those threads.
        """
        if self.everything:
            return []
        own = select(_threads.id).where(_threads.started_by == self.who.name)
        theirs = own.union_all(select(_asked.thread).where(_asked.groups.in_(self.their_groups(tx))))
        sees_many = tx.execute(theirs.offset(_FEW).limit(1)).first()
        return self.in_sight(thread) if sees_many else [thread.in_(theirs)]

    def events(self) -> Conditions:
        """Conditions for the stream of all runs' events. Of pauses, it has only those in their inbox."""
        if self.everything:
            return []
        events = tables.events.c
        theirs = exists().where(_asked.id == events.subject, self._theirs(_asked.groups))
        return [*self.in_sight(events.thread), (events.type != "pause") | self._own(events.thread) | theirs]

    def is_among(self, audience: Audience) -> bool:
        """The rule of `events`, for an event that has been read once for many viewers."""
        return self.everything or audience.owner == self.who.name or any(map(self._decides, audience.groups))

    def _decides(self, groups: str) -> bool:
        return self._reviews and (not groups or any(each in groups for each in self._listings))

    def sees(self, tx: Tx, thread: str) -> bool:
        id = tables.threads.c.id
        return self.everything or bool(tx.execute(select(id).where(id == thread, *self.in_sight(id))).first())

    def thread_of(self, tx: Tx, table: Table, id: str) -> str:
        """The thread that this thread, run or pause is in. One that they may not see is reported as missing."""
        column = table.c.id if table is tables.threads else table.c.thread
        query = select(column).where(table.c.id == id, *self.in_sight(column))
        thread: str | None = tx.execute(query).scalar() if id.isascii() and id.isalnum() else None
        if thread is None:
            noun = table.name.removeprefix("sayso_").removesuffix("s")
            raise NotFound(f"No {noun} that {self.who.name} may see has the id {quoted(id)}.")
        return thread

    def owns(self, tx: Tx, thread: str) -> bool:
        return self.everything or tx.get(tables.threads, thread)["started_by"] == self.who.name

    def inbox(
        self, tx: Tx, where: Conditions, limit: int, cursor: str | None, sort: PauseOrder = "oldest"
    ) -> Page[Pause]:
        """The pauses that are theirs to decide or were escalated to them, and those of their own threads."""
        if self.everything:
            return pauses.page(tx, where, limit, cursor, sort=sort)
        parts = [_pauses.groups == groups for groups in self.their_groups(tx)]
        return pauses.page(
            tx, where, limit, cursor, sort=sort, any_of=[*parts, _pauses.owner == self.who.name]
        )

    def their_groups(self, tx: Tx) -> list[str]:
        """The distinct values of a pause's `groups` that let them decide. Each comes from a rule, so they are few."""
        found: list[str] = []
        groups = tx.execute(select(func.min(_pauses.groups))).scalar() if self._reviews else None
        while groups is not None:
            if self._decides(groups):
                found.append(groups)
            groups = tx.execute(select(func.min(_pauses.groups)).where(_pauses.groups > groups)).scalar()
        return found

    def in_sight(self, thread: ColumnElement[str]) -> Conditions:
        """Conditions that check row by row whether the thread in this column is visible."""
        asked = exists().where(_asked.thread == thread, self._theirs(_asked.groups))
        return [] if self.everything else [self._own(thread) | asked]

    def _own(self, thread: ColumnElement[str]) -> ColumnElement[bool]:
        return exists().where(_threads.id == thread, _threads.started_by == self.who.name)

    def _theirs(self, groups: ColumnElement[str]) -> ColumnElement[bool]:
        if not self._reviews:
            return false()
        return or_(groups == "", *(pauses.lists(groups, group) for group in self.who.groups))
