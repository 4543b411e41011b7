"""Finds the thread and the earlier calls that an external caller's request refers to.

A request is remembered in its run's idempotency key. A caller's own key stays there for good. A request with
no key leaves a ticket there until its caller has had the answer. A ticket is a digest of the request followed
by a random part, because the same request can be under way twice. These digests are stored format.
"""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sqlalchemy import bindparam, or_, select

from sayso.errors import Conflict, quoted
from sayso.gate.caller import CallRequest, are_of_one_process, is_of_this_process
from sayso.gate.external_agent import ExternalTerms
from sayso.ledger import Tx, calls, runs, tables, threads
from sayso.ledger.calls import CallRow
from sayso.ledger.runs import RunRow
from sayso.ledger.threads import ThreadRow
from sayso.ledger.transaction import new_id

_KEYED = "key:"

_calls, _runs, _threads = tables.calls.c, tables.runs.c, tables.threads.c
_EARLIER = (
    select(_runs.id, _runs.request_digest)
    .where(_runs.idempotency_key.between(bindparam("low"), bindparam("high")))
    .order_by(_runs.created_at)
)
_RECENT = (
    select(_calls.id, _calls.name, _calls.status, _calls.given, _calls.digest, _calls.started_at)
    .where(_calls.thread == bindparam("thread"))
    .order_by(_calls.seq.desc())
    .limit(100)
    .subquery()
)
_IN_DOUBT = select(_RECENT.c.id).where(
    _RECENT.c.name == bindparam("name"), or_(_RECENT.c.status == "running", _RECENT.c.status == "unknown")
)
_STARTED_SINCE = select(_RECENT.c.id).where(
    _RECENT.c.digest == bindparam("digest"), _RECENT.c.started_at > bindparam("since")
)
_REJECTED = select(_RECENT.c.id).where(_RECENT.c.given == bindparam("given"), _RECENT.c.status == "rejected")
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
    agent: ExternalTerms
    caller: str | None
    place: Any
    """Where the tool is, so that no approval carries over to another tool of the same name."""
    claim: str | None
    """The claim that came with the request. It is the same when the request is sent again."""
    passed_over: set[str] = field(default_factory=set)
    """Twins that another process has been seen to be running."""

    def lock(self, tx: Tx) -> None:
        """Keep out the other requests that could add the same thread or the same call."""
        if self._shares_thread:
            tx.lock(_digest(*self._owner, self.request.thread))
        elif self.request.key:
            tx.lock(self._key)

    def thread_id(self, tx: Tx) -> str | None:
        """The thread that the request continues, if it does not start one."""
        origin = self.agent.origin
        if self.request.thread:
            return threads.named(
                tx, self.request.thread, agent=self.agent.name, origin=origin, started_by=self.caller
            )
        if self.agent.idle:
            for row in tx.rows(_LATEST, caller=self.caller, origin=origin):
                if row["created_at"] > tx.now - self.agent.idle and not row["forgotten"]:
                    return str(row["id"])
        return None

    def thread(self, tx: Tx) -> ThreadRow | None:
        found = self.thread_id(tx)
        return threads.get(tx, found) if found else None

    def earlier(self, tx: Tx) -> CallRow | None:
        """The call that this request repeats, if it repeats one."""
        if key := self.request.key:
            for row in tx.rows(_EARLIER, low=self._key, high=self._key):
                if row["request_digest"] != self._ticket:
                    problem = "belongs to a call with another tool or other arguments"
                    raise Conflict(f"The key {quoted(key)} {problem}. Use a new key.", code="key_reused")
                return calls.with_key(tx, row["id"], calls.EXTERNAL_KEY)
        elif self._shares_thread:
            for row in tx.rows(_EARLIER, low=self._ticket, high=self._ticket + "f" * 20):
                is_held = row["request_digest"] in (None, _told(self.claim))
                call = calls.with_key(tx, row["id"], calls.EXTERNAL_KEY) if is_held else None
                if call and self._can_join(tx, call):
                    return call
        return None

    def in_doubt(self, tx: Tx, thread: ThreadRow) -> list[CallRow]:
        """The thread's recent calls of this tool that may have died with their caller.

        A program that starts over after a crash makes such a call again under a new key, so a person is asked.
        """
        rows = tx.rows(_IN_DOUBT, thread=thread.id, name=self.request.name) if self.request.key else []
        started = (calls.get(tx, row["id"]) for row in rows)
        return [call for call in started if self._is_in_doubt(tx, call)]

    def rejected(self, tx: Tx, thread: ThreadRow) -> CallRow | None:
        """The same call, if the request names a turn and a person has rejected that call in it."""
        rows = tx.rows(_REJECTED, thread=thread.id, given=self.given) if self.request.turn else []
        for call in (calls.get(tx, row["id"]) for row in rows):
            if call.external and (call.external.turn, call.external.cwd) == (
                self.request.turn,
                self.request.cwd,
            ):
                return call
        return None

    def _is_in_doubt(self, tx: Tx, call: CallRow) -> bool:
        if call.ended_at:  # its outcome stays unknown, which matters until a person has let it be repeated
            return not tx.rows(_STARTED_SINCE, thread=call.thread, digest=call.digest, since=call.ended_at)
        if call.status != "running":
            return True
        holder = call.claims[-1]
        is_own = is_of_this_process(holder) or are_of_one_process(holder, self.claim)
        return call.on_lapse == "ask" and not is_own

    def is_twin(self, call: CallRow) -> bool:
        """Whether this is the same allowed call, which the request would run beside unless its caller has died."""
        return self.agent.overlap and call.status == "running" and call.pause is None and bool(call.claims)

    def draft_run(self, thread: ThreadRow | None) -> RunRow:
        """The run of a new call, with the values by which `earlier` will find it."""
        request, marks = self.request, {}
        if request.key:
            marks = {"idempotency_key": self._key, "request_digest": self._ticket}
        elif self._shares_thread:
            marks = {"idempotency_key": self._ticket + new_id()}
        return runs.draft(
            agent=self.agent.name,
            origin=self.agent.origin,
            input=request.request or f"{self.caller or self.agent.name} calls {request.name}.",
            thread=thread.id if thread else None,
            started_by=self.caller,
            external=True,
            **marks,
        )

    def _can_join(self, tx: Tx, call: CallRow) -> bool:
        if call.ended_at:
            return tx.now < call.ended_at + self.agent.collect_within
        return not (
            self.is_twin(call) and (call.id in self.passed_over or is_of_this_process(call.claims[-1]))
        )

    @property
    def _shares_thread(self) -> bool:
        return bool(self.request.thread or self.agent.idle)

    @property
    def _owner(self) -> tuple[str | None, ...]:
        return self.agent.origin, self.agent.name, self.caller

    @cached_property
    def given(self) -> str:
        """A digest of the call as its caller gave it, before any conversion."""
        return calls.digest(self.request.name, self.request.args)

    @cached_property
    def _key(self) -> str:
        return _KEYED + _digest(*self._owner, self.request.thread, self.request.key)

    @cached_property
    def _ticket(self) -> str:
        request = self.request
        where = [request.thread, request.cwd] if request.thread or request.cwd else []
        return _digest(self.agent.origin, self.caller, self.place or self.agent.name, self.given, *where)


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
