"""Which run a caller's request belongs to, and what becomes of runs whose caller does not come back.

Until its answer is collected a run holds a ticket, in its idempotency key: a digest of the request followed
by a random part, since the same request can be under way twice. A retry finds its run by that digest.
"""

import hashlib
import json
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, partial
from typing import Any, Literal

from sqlalchemy import bindparam, select

from sayso.gate import screening
from sayso.gateway.gateway import Gateway
from sayso.ledger import Ledger, Tx, calls, pauses, runs, statuses, tables, threads
from sayso.ledger.calls import CallRow
from sayso.ledger.lease import Lease, Stopped
from sayso.ledger.runs import RunRow
from sayso.ledger.threads import ThreadRow
from sayso.ledger.transaction import new_id
from sayso.runtime.starting import Start, add_run, draft_run
from sayso.tools.mcp import McpServer
from sayso.tools.tool import Tool

AGENT = "gateway"
KEY = "call"
"""The key of a run's one call."""

_SCREENING = timedelta(seconds=10)
"""How long a request waits for the verdict on its twin, whose process may have died."""

_runs, _threads = tables.runs.c, tables.threads.c
_HOLDERS = (
    select(_runs.id)
    .order_by(_runs.created_at)
    .where(_runs.idempotency_key.between(bindparam("low"), bindparam("high")))
)
_LATEST = (
    select(_threads.id, _runs.created_at)
    .join_from(tables.threads, tables.runs, _runs.id == _threads.last_run)
    .where(_threads.started_by == bindparam("caller"), _threads.origin == bindparam("origin"))
    .order_by(_threads.seq.desc())
    .limit(1)
)


@dataclass(frozen=True)
class Request:
    gateway: Gateway
    caller: str
    server: McpServer
    name: str
    args: dict[str, Any]

    @cached_property
    def digest(self) -> str:
        """It covers where the server is, so that no approval carries over to another of the same name."""
        server = self.server
        place = [server.name, server.url, server.command, server.args, server.cwd]
        whole = [self.gateway.origin, self.caller, place, calls.digest(self.name, self.args)]
        return hashlib.sha256(json.dumps(whole, default=str).encode()).hexdigest()

    def start(self, thread: ThreadRow | None) -> Start:
        text = f"{self.caller} calls {self.name} over MCP."
        return Start(AGENT, self.gateway.origin, text, thread=thread.id if thread else None, by=self.caller)


@dataclass(frozen=True)
class Ticket:
    run: str
    kind: Literal["new", "joined", "twin"]
    """A twin is the same request with no verdict yet: ask again once it has one."""


def draft(tx: Tx, ledger: Ledger, request: Request) -> Lease | None:
    """The usual case, with no write: a new run in the caller's thread, and none that the request could join.

    The run is stored along with its call. If the case has changed by then, nothing is: `take` a ticket.
    """
    thread = _thread(tx, request)
    if thread is None or thread.forgotten or _holders(tx, request):
        return None
    queued = draft_run(tx, request.start(thread), idempotency_key=request.digest + new_id())
    running = queued.model_copy(update={"status": "running", "epoch": 1})
    return Lease(ledger, running, thread, partial(_store, request=request, run=queued))


def _store(tx: Tx, request: Request, run: RunRow) -> None:
    tx.lock(f"{run.origin} {request.caller}")
    if _holders(tx, request) or threads.lock(tx, run.thread).forgotten:
        raise Stopped
    threads.change(tx, run.thread, last_run=run.id)
    runs.add(tx, run)
    runs.move(tx, run, "running", epoch=1)


def take(tx: Tx, request: Request, abandoned: frozenset[str] | None) -> Ticket | list[str]:
    """The run that this request joins, or a new one.

    A call that was allowed is never joined, unless its gateway died with it. That cannot be told here, so at
    first such runs are returned, for the caller to come back with those that it found `abandoned`.
    """
    gateway = request.gateway
    tx.lock(f"{gateway.origin} {request.caller}")
    running, twin = [], None
    for id in _holders(tx, request):
        run, call = tidy(tx, gateway, id)
        if run.ended_at and not (call and call.pause and tx.now < run.ended_at + gateway.collect_within):
            give_up(tx, id)
        elif (call and call.pause) or id in (abandoned or ()):
            if run.idempotency_key:
                return Ticket(id, "joined")
        elif call and run.status == "running":
            running.append(id)
        elif call is None and tx.now < run.created_at + _SCREENING:
            twin = id
    if running and abandoned is None:
        return running
    if twin and not running:
        return Ticket(twin, "twin")
    thread = _thread(tx, request)
    start = request.start(None if thread is None or threads.lock(tx, thread.id).forgotten else thread)
    return Ticket(add_run(tx, start, idempotency_key=request.digest + new_id()).id, "new")


def finish(tx: Tx, call: CallRow) -> bool:
    """End the run of an allowed call that has its result, unless it was aborted or taken over meanwhile."""
    run = runs.get(tx, call.run)
    if ours := call.pause is None and run.status == "running":
        runs.move(tx, run, "done", idempotency_key=None)
    return ours


def give_up(tx: Tx, run: str) -> None:
    """From here on, the same request is a new call."""
    tx.update(tables.runs, run, {"idempotency_key": None})


def look(tx: Tx, run: str) -> tuple[RunRow, CallRow | None]:
    return runs.get(tx, run), calls.with_key(tx, run, KEY)


def is_untidy(tx: Tx, gateway: Gateway, run: RunRow, call: CallRow | None) -> bool:
    """Whether the run is over in all but name: its call is settled, or has waited too long for its caller."""
    if run.status not in statuses.ACTIVE or (call and call.status != "approved" and not call.ended_at):
        return False
    if run.status == "queued" and (call.ended_at if call else tx.now >= run.created_at + _SCREENING):
        return True
    approved = pauses.get(tx, call.pause).closed_at if call and call.pause else None
    return tx.now >= (approved or run.created_at) + gateway.collect_within


def tidy(tx: Tx, gateway: Gateway, id: str) -> tuple[RunRow, CallRow | None]:
    """End the run if it `is_untidy`. Nothing runs."""
    run, call = runs.lock(tx, id), calls.with_key(tx, id, KEY)
    if not is_untidy(tx, gateway, run, call):
        return run, call
    if not (call and call.ended_at):
        give_up(tx, id)
        run = run.model_copy(update={"idempotency_key": None})
        call = call and calls.turn_down(tx, call, "expired", "Its caller did not come back for it in time.")
    return runs.move(tx, runs.move(tx, run, "running"), "done"), call


def raise_doubt(tx: Tx, id: str, tool: Tool | None) -> None:
    """Tell a person about a call whose gateway died with it. The caller holds the run's lock."""
    run, call = runs.lock(tx, id), calls.with_key(tx, id, KEY)
    if run.status == "running" and call and call.status == "running":
        cause = "The gateway stopped while this tool was running."
        screening.doubt(pauses.latest(tx, call), tool, cause)(tx, call)
        runs.move(tx, run, "paused", epoch=run.epoch + 1)


def _holders(tx: Tx, request: Request) -> list[str]:
    return [row["id"] for row in tx.rows(_HOLDERS, low=request.digest, high=request.digest + "f" * 20)]


def _thread(tx: Tx, request: Request) -> ThreadRow | None:
    """The caller's latest thread, unless it has been idle."""
    for latest in tx.rows(_LATEST, caller=request.caller, origin=request.gateway.origin):
        if tx.now < latest["created_at"] + request.gateway.idle:
            return threads.get(tx, latest["id"])
    return None
