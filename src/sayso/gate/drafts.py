"""Keeps the replies that models are still writing, so that one which is cut off is neither lost nor free."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from sayso import limits
from sayso.gate.meter import Meter
from sayso.gate.proposals import AgentScope
from sayso.ledger import Tx, messages, runs, tables, threads
from sayso.ledger.lease import Lease
from sayso.ledger.transaction import new_id
from sayso.records import Message, TextEvent, Usage


@dataclass(eq=False)
class Draft:
    """A reply that has begun to arrive."""

    scope: AgentScope
    estimate: Callable[[], Usage]
    """What it has cost so far. Providers report that only at a reply's end."""
    pieces: list[str] = field(default_factory=list)


class Drafts:
    """The unfinished replies of one advance. They stay in memory, and nothing is written unless one is cut off."""

    def __init__(self, lease: Lease, meter: Meter) -> None:
        self._lease, self._meter = lease, meter
        self._open: dict[Hashable, Draft] = {}
        self._shown: dict[str | None, Draft] = {}
        """For each hand-over, the one reply that listeners get. Two at a time would be mixed up."""
        self._closed = False

    def add(self, request: Hashable, scope: AgentScope, text: str, estimate: Callable[[], Usage]) -> None:
        """Take the next piece of a reply, and pass it on to whoever listens."""
        if self._closed:
            return
        draft = self._open.get(request) or self._open.setdefault(request, Draft(scope, estimate))
        if not text:
            return
        draft.pieces.append(limits.mend(text))
        shown = self._shown.get(scope.parent)
        if shown is draft:
            self._say(scope, draft.pieces[-1], first=False)
        elif shown is None or len(draft.pieces) == 1:  # the reply that began last is the one to show
            self._shown[scope.parent] = draft
            self._say(scope, "".join(draft.pieces), first=True)

    def finish(self, request: Hashable) -> None:
        """The reply is whole, so it is stored and counted like any other."""
        if (draft := self._open.pop(request, None)) and self._shown.get(draft.scope.parent) is draft:
            self._end(self._shown.pop(draft.scope.parent))

    def fail(self, request: Hashable) -> None:
        """The reply broke off. Its text stays until that of another attempt takes its place."""
        if draft := self._open.pop(request, None):
            self._meter.add(draft.estimate())

    def close(self) -> tuple[list[Message], Usage]:
        """The texts that were cut off, and what those that are not counted yet have cost."""
        self._closed = True
        cut_off = [
            Message(
                run=self._lease.run.id,
                path=list(draft.scope.path),
                parent=draft.scope.parent,
                role="assistant",
                content="".join(draft.pieces),
                detail={"cut_off": True},
            )
            for draft in self._shown.values()
        ]
        while self._shown:
            self._end(self._shown.popitem()[1])
        cost = sum((draft.estimate() for draft in self._open.values()), Usage())
        self._open.clear()
        return cut_off, cost

    def _end(self, draft: Draft) -> None:
        self._say(draft.scope, "", first=True)

    def _say(self, scope: AgentScope, text: str, *, first: bool) -> None:
        if self._lease.thread.secrets or scope.sensitive:  # a secret cannot be recognised piece by piece
            return
        run, path = self._lease.run, list(scope.path)
        self._lease.ledger.relay.say(
            TextEvent(run=run.id, thread=run.thread, path=path, parent=scope.parent, text=text, first=first)
        )


def store(tx: Tx, run_id: str, cut_off: list[Message], cost: Usage) -> None:
    """Store what `Drafts.close` returned. The texts are kept only if the run has ended without them.

    Each has a conversation of its own, so that no model is ever sent half a reply as if it were a whole one.
    """
    run = runs.lock(tx, run_id)
    thread = threads.get(tx, run.thread)
    if cost.replies:
        tx.update(tables.runs, run.id, {"usage": run.usage + cost})
        threads.change(tx, thread.id, usage=thread.usage + cost)
    if run.status in ("aborted", "failed") and not thread.forgotten:
        for message in cut_off:
            messages.append(tx, thread.id, f"cut-off/{new_id()}", 0, [(message, None)])
