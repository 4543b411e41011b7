"""What the runtime needs of an agent. Stated here so that the runtime never imports LangGraph."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Any, Protocol

from sayso.gate import Gate
from sayso.ledger import Ledger
from sayso.proposals import Seat
from sayso.records import AgentInfo, Run


class Loaded(Protocol):
    """An agent that is ready to run: its tools are connected and its policy is checked against them."""

    @property
    def info(self) -> AgentInfo: ...

    def accept(self, input: Any, model: str | None) -> Any:
        """The input as the JSON to store. Raises if no run can start with it, or with this model."""

    def seat(self, path: Sequence[str]) -> Seat | None:
        """The policies and tools of the agent at `path`, which starts with this agent's name."""

    async def advance(self, gate: Gate) -> tuple[Any, bool | None]:
        """Continue `gate.run`. Returns its output as JSON and the critic's word, or raises `Paused`."""

    async def state(self, ledger: Ledger, thread: str) -> Any:
        """The graph's state for the thread."""

    async def obstacle(self, ledger: Ledger, run: Run) -> str | None:
        """Why this unfinished run could not go on with the agent as it is now, if anything stops it."""

    async def forget(self, thread: str) -> None:
        """Drop what is kept of the thread outside the ledger."""


class Loadable(Protocol):
    @property
    def name(self) -> str: ...

    async def load(self, stack: AsyncExitStack) -> Loaded:
        """Connect and check the agent. Whatever has to be closed goes on `stack`."""
