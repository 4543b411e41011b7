"""Finds the thread and the earlier calls that an external caller's request refers to.

A request is remembered in its run's idempotency key. A caller's own key stays there for good. A request with
no key leaves a ticket there until its caller has had the answer. A ticket is a digest of the request followed
by a random part, because the same request can be under way twice. These digests are stored format.
"""

import hashlib
import json
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

from sqlalchemy import bindparam, select

from sayso.errors import Conflict, quoted
from sayso.gate.caller import CallRequest
from sayso.ledger import Tx, calls, tables, threads
from sayso.ledger.calls import CallRow
from sayso.ledger.runs import RunRow
from sayso.ledger.threads import ThreadRow
from sayso.ledger.transaction import new_id

_KEYED = "key:"

_runs, _threads = tables.runs.c, tables.threads.c
_EARLIER = (
    select(_runs.id, _runs.request_digest)
    .where(_runs.idempotency_key.between(bindparam("low"), bindparam("high")))
    .order_by(_runs.created_at)
)
_NAMED = select(_threads.id).where(
    _threads.name == bindparam("name"),
    _threads.origin == bindparam("origin"),
    _threads.agent == bindparam("agent"),
    _threads.started_by.is_not_distinct_from(bindparam("caller")),
)
_LATEST = (
    select(_threads.id, _threads.forgotten, _runs.created_at)
    .join_from(tables.threads, tables.runs, _runs.id == _threads.last_run)
    .where(_threads.started_by == bindparam("caller"), _threads.origin == bindparam("origin"))
    .where(_threads.name.is_(None))
    .order_by(_threads.seq.desc())
    .limit(1)
)


@dataclass(frozen=True)
class Recognition:
    """One request, with all that tells it from other callers' requests."""

    request: CallRequest
    agent: str
    origin: str
    caller: str | None
    place: Any
    """Where the tool is, so that no approval carries over to another tool of the same name."""
    idle: timedelta | None
    """If set, a request that names no thread goes to its caller's latest, unless that has been idle this long."""
    claim: str | None
    """The claim that came with the request. It is the same when the request is sent again."""

    def lock(self, tx: Tx) -> None:
        """Keep out the other requests that could add the same thread or the same call."""
        if self.request.thread or self.idle:
            tx.lock(_digest(self.origin, self.agent, self.caller, self.request.thread))
        elif self.request.key:
            tx.lock(self._key)

    def thread(self, tx: Tx) -> ThreadRow | None:
        """The thread that the request continues, if it does not start one."""
        whose = {"caller": self.caller, "origin": self.origin}
        if self.request.thread:
            found = tx.rows(_NAMED, name=self.request.thread, agent=self.agent, **whose)
        elif self.idle:
            since = tx.now - self.idle
            found = [
                row for row in tx.rows(_LATEST, **whose) if row["created_at"] > since and not row["forgotten"]
            ]
        else:
            return None
        return threads.get(tx, found[0]["id"]) if found else None

    def earlier(self, tx: Tx) -> list[CallRow]:
        """The calls that this request may be a repeat of, oldest first."""
        if key := self.request.key:
            found = tx.rows(_EARLIER, low=self._key, high=self._key)
            if found and found[0]["request_digest"] != self._ticket:
                raise Conflict(
                    f"The key {quoted(key)} belongs to a call with another tool or other arguments. Use a new key.",
                    code="key_reused",
                )
        elif self.request.thread or self.idle:
            found = tx.rows(_EARLIER, low=self._ticket, high=self._ticket + "f" * 20)
            found = [row for row in found if row["request_digest"] in (None, _told(self.claim))]
        else:
            return []
        return [call for row in found if (call := calls.with_key(tx, row["id"], calls.EXTERNAL_KEY))]

    def marks(self) -> dict[str, str]:
        """The values by which `earlier` will find the request's run."""
        if self.request.key:
            return {"idempotency_key": self._key, "request_digest": self._ticket}
        return {"idempotency_key": self._ticket + new_id()} if self.request.thread or self.idle else {}

    @cached_property
    def _key(self) -> str:
        return _KEYED + _digest(self.origin, self.agent, self.caller, self.request.thread, self.request.key)

    @cached_property
    def _ticket(self) -> str:
        request = self.request
        where = [request.thread, request.cwd] if request.thread or request.cwd else []
        call = calls.digest(request.name, request.args)
        return _digest(self.origin, self.caller, self.place or self.agent, call, *where)


def has_ticket(run: RunRow) -> bool:
    return run.idempotency_key is not None and run.request_digest is None


def give_up_ticket(tx: Tx, run: RunRow, told: str | None = None) -> None:
    """From here on, the same request with no key is a new call.

    The one exception is the request with the claim `told`, which is sent again if this answer is lost.
    """
    if has_ticket(run):
        tx.update(tables.runs, run.id, {"request_digest": _told(told)} if told else {"idempotency_key": None})


def _told(claim: str | None) -> str:
    return _digest("told", claim)


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()
