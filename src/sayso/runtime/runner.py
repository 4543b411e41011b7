"""The interface of a runner, which advances runs in the background, and what each runner is given to do that."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from sayso.gate.loaded import LoadedAgent
from sayso.ledger import Ledger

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


class Runner(Protocol):
    async def start(self) -> None: ...

    def nudge(self, run_id: str) -> None:
        """This process has queued, or waits for, a run of its own agents."""

    def task(self, run_id: str) -> asyncio.Task[Any] | None:
        """This process's current work on the run."""

    async def drain(self) -> None:
        """`RunnerContext.stopping` is set: return once every advance has ended."""
