"""The interface of a runner, which advances runs in the background, and what each runner is given to do that."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, Protocol

from sayso.errors import SaysoError
from sayso.gate.gate import RunGate
from sayso.gate.loaded import LoadedAgent
from sayso.ledger import Ledger, calls, pauses
from sayso.ledger.calls import CallRow
from sayso.ledger.lease import Stopped
from sayso.records import Pause, RunStatus
from sayso.runtime.advance import Answer, advance
from sayso.runtime.declining import Declines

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

    async def advance(self, run_id: str, declines: Declines) -> RunStatus | None:
        """One advance of a run of these agents. The caller holds the run's lock."""
        self.on_advance(run_id)
        work = partial(self._run_agent, declines=declines)
        return await advance(self.ledger, run_id, work, self.stopping, self.deps)

    async def _run_agent(self, gate: RunGate, declines: Declines) -> Answer:
        """Raises `Stopped`, which puts the run back in the queue, if this runner declines one of its calls."""
        declined = False

        async def decline(call: CallRow, pause: Pause | None) -> None:
            nonlocal declined
            if await declines.decline(gate.lease, call, pause):
                declined = True
                agent.cancel()  # a user's graph could catch the exception, and go on without the call
                raise Stopped

        gate.decline = decline
        agent = asyncio.create_task(self.agents[gate.run.agent].advance(gate))
        try:
            return await agent
        except SaysoError as error:
            if error.code == "graph_changed":  # the call may stand at a node that only other code has
                for call in (await gate.lease.read(partial(calls.unsettled, run=gate.run.id)))[-1:]:
                    await decline(call, await gate.lease.read(partial(pauses.latest, call=call)))
            raise
        finally:
            if declined:
                raise Stopped


class Runner(Protocol):
    async def start(self) -> None: ...

    def nudge(self, run_id: str) -> None:
        """This process has queued, or waits for, a run of its own agents."""

    def task(self, run_id: str) -> asyncio.Task[None] | None:
        """This process's current work on the run."""

    async def drain(self) -> None:
        """`RunnerContext.stopping` is set: return once every advance has ended."""
