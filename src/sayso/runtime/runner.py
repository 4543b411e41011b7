"""What the two ways to advance runs have in common."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from sayso.gate.gate import RunGate
from sayso.gate.loaded import LoadedAgent
from sayso.ledger import Ledger
from sayso.records import RunStatus
from sayso.runtime.advance import Answer, advance

Reach = Literal["all", "own", "none"]


@dataclass(frozen=True)
class RunnerContext:
    """What a runner works with."""

    ledger: Ledger
    origin: str
    agents: Mapping[str, LoadedAgent]
    deps: Any
    reach: Reach
    concurrency: int
    on_advance: Callable[[str], None]
    stopping: asyncio.Event = field(default_factory=asyncio.Event)

    async def advance(self, run_id: str) -> RunStatus | None:
        """One advance of a run of these agents. The caller holds the run's lock."""

        async def work(gate: RunGate) -> Answer:
            return await self.agents[gate.run.agent].advance(gate)

        self.on_advance(run_id)
        return await advance(self.ledger, run_id, work, self.stopping, self.deps)


class Runner(Protocol):
    async def start(self) -> None: ...

    def nudge(self, run_id: str) -> None:
        """This process has queued, or waits for, a run of its own agents."""

    def task(self, run_id: str) -> asyncio.Task[None] | None:
        """This process's current work on the run."""

    async def drain(self) -> None:
        """`RunnerContext.stopping` is set: return once every advance has ended."""
