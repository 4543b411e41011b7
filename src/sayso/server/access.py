"""`Access`, which every route gets: the Runtime, who is asking, and what they may see of the ledger."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Query, Request, Security
from fastapi.security import HTTPBearer
from sqlalchemy import Table

from sayso.ledger import Ledger, Tx
from sayso.runtime import Runtime, ledger_of
from sayso.server import bounds
from sayso.server.credentials import Credentials
from sayso.server.guard import IDENTITY
from sayso.server.identity import Identity, Role, require
from sayso.server.rates import ProposalRates
from sayso.server.scope import Scope

T = TypeVar("T")

_BEARER = HTTPBearer(
    auto_error=False, description="A token from `sayso token create`, or your provider's JWT."
)


@dataclass(frozen=True)
class Service:
    """What one application holds, as its `state.sayso`."""

    runtime: Runtime
    credentials: Credentials
    proposals: ProposalRates = field(default_factory=ProposalRates)
    closing: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the server stops taking requests, so that those which wait for a run return."""


class Access:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.service: Service = request.app.state.sayso
        self.runtime: Runtime = self.service.runtime
        self.who: Identity = request.scope[IDENTITY]
        self.scope = Scope(self.who)

    @property
    def ledger(self) -> Ledger:
        return ledger_of(self.runtime)

    async def read(self, work: Callable[[Tx], T]) -> T:
        return await self.ledger.read(work)

    async def find(self, table: Table, id: str) -> str:
        """The id of the thread that this thread, run or pause is in. Raises `NotFound` if they may not see it."""
        return await self.read(lambda tx: self.scope.thread_of(tx, table, id))


def needing(*roles: Role) -> Any:
    """A dependency that gives the `Access` of someone with one of these roles."""

    async def access(request: Request, _documented: Annotated[object, Security(_BEARER)]) -> Access:
        require(request.scope[IDENTITY], *roles)
        return Access(request)

    return Depends(access)


Member = Annotated[Access, needing("start", "review")]
Starter = Annotated[Access, needing("start")]
Admin = Annotated[Access, needing("admin")]

Limit = Annotated[int, Query(ge=1, le=bounds.PAGE_SIZE)]
Cursor = Annotated[str | None, Query(description="The `next` of the page before.")]
