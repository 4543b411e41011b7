"""The interface through which the runtime uses an agent, so that it never has to import LangGraph."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Any, Protocol

from sayso.gate.gate import RunGate
from sayso.gate.proposals import AgentScope
from sayso.ledger import Ledger
from sayso.records import AgentInfo, Run


class LoadedAgent(Protocol):
    """An agent that is ready to run: its tools are connected and its policy is checked against them."""

    @property
    def info(self) -> AgentInfo: ...

    def accept(self, input: Any, model: str | None) -> Any:
        """The input as the JSON to store. Raises if no run can start with it, or with this model."""

    def scope(self, path: Sequence[str]) -> AgentScope | None:
        """The policies and tools of the agent at `path`, which starts with this agent's name."""

    async def advance(self, gate: RunGate) -> tuple[Any, bool | None]:
        """Continue `gate.run`. Returns its output as JSON and whether a critic passed it, or raises `Paused`."""

    async def state(self, ledger: Ledger, thread: str) -> Any:
        """The graph's state for the thread."""

    async def obstacle(self, ledger: Ledger, run: Run) -> str | None:
        """Why this unfinished run could not go on with the agent as it is now, if anything stops it."""

    async def forget(self, thread: str) -> None:
        """Drop what is kept of the thread outside the ledger."""


class Loadable(Protocol):
    @property
    def name(self) -> str: ...

    async def load(self, stack: AsyncExitStack) -> LoadedAgent:
        """Connect and check the agent. Whatever has to be closed goes on `stack`."""
