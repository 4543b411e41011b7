"""Counts a run's model replies and their cost, for its limits and its record."""

from collections.abc import Callable

from sayso.errors import SaysoError, quoted
from sayso.gate.proposals import AgentScope
from sayso.ledger import Tx, tables, threads
from sayso.ledger.lease import Lease
from sayso.records import Usage


def _levels(scope: AgentScope) -> list[str]:
    """The path of the agent and of each agent above it. A reply counts as a step for all of them."""
    return ["/".join(scope.path[:depth]) for depth in range(1, len(scope.path) + 1)]


def _gained(before: Usage, now: Usage) -> Usage:
    figures = {name: value - getattr(before, name) for name, value in now if name != "estimated"}
    return now.model_copy(update=figures)


class Meter:
    """Keeps the figures of one advance in memory, and stores them with its next write."""

    def __init__(self, lease: Lease) -> None:
        self.run = lease.run.usage
        self.thread = lease.thread.usage
        self._steps = dict(lease.run.steps)
        self._lease = lease

    def check_steps(self, scope: AgentScope) -> None:
        for name, level, policy in zip(scope.path, _levels(scope), scope.policies, strict=True):
            if policy.max_steps is not None and self._steps.get(level, 0) >= policy.max_steps:
                raise SaysoError(
                    f"{quoted(name)} reached max_steps = {policy.max_steps} without an answer. "
                    "Raise max_steps in its policy and resume the run, or start another.",
                    code="max_steps",
                )

    def spend(self, scope: AgentScope, usage: Usage) -> None:
        """Count one reply, as a step."""
        for level in _levels(scope):
            self._steps[level] = self._steps.get(level, 0) + 1
        self.add(usage)

    def add(self, usage: Usage) -> None:
        self.run += usage
        self.thread += usage
        self._lease.defer(self.storing(), "usage")
        self._lease.flush_soon()  # an abort during the next request would lose it

    @property
    def has_spent(self) -> bool:
        """Whether a model has replied during this advance."""
        return self.run != self._lease.run.usage

    def storing(self) -> Callable[[Tx], None]:
        """The write that stores the figures as they are at this moment. It has to follow `Lease.check`.

        The thread gets what the run has gained, since an aborted run may still add its cut-off reply there.
        """
        run, usage, steps = self._lease.run, self.run, dict(self._steps)

        def store(tx: Tx) -> None:
            of_run, of_thread = map(Usage.model_validate, self._lease.stored_usage)
            tx.update(tables.runs, run.id, {"usage": usage, "steps": steps})
            threads.change(tx, run.thread, usage=of_thread + _gained(of_run, usage))

        return store
