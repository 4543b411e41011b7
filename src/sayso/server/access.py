"""`Access`, which every route gets: the Runtime, who is asking, and what they may see of the ledger."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Query, Request, Security
from fastapi.security import HTTPBearer
from sqlalchemy import Table

from sayso.ledger import Ledger, Tx, search
from sayso.records import Page, Run
from sayso.runtime import Runtime, ledger_of, people_of
from sayso.server import bounds
from sayso.server.credentials import Credentials
from sayso.server.feeds import Feeds
from sayso.server.guard import IDENTITY
from sayso.server.identity import Identity, Role, require
from sayso.server.rates import Rates
from sayso.server.scope import AccessScope

T = TypeVar("T")

_BEARER = HTTPBearer(
    auto_error=False, description="A token from `sayso token create`, or your provider's JWT."
)


@dataclass(frozen=True)
class Service:
    """What one application holds, as its `state.sayso`."""

    runtime: Runtime
    credentials: Credentials
    proposals: Rates = field(default_factory=Rates)
    feeds: Feeds = field(default_factory=Feeds)
    closing: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the server stops taking requests, so that those which wait for a run return."""


class Access:
    def __init__(self, request: Request, on_behalf_of: str | None = None) -> None:
        self.request = request
        self.service: Service = request.app.state.sayso
        self.runtime: Runtime = self.service.runtime
        self.who: Identity = request.scope[IDENTITY]
        self.via: str | None = None
        """The integration that makes the request, if `who` is a person whom it speaks for."""
        if on_behalf_of is not None:
            require(self.who, "delegate")
            person = people_of(self.runtime).named(on_behalf_of, via=self.who.name)
            self.who, self.via = Identity(person.name, ["review"], person.groups), person.via
        self.scope = AccessScope(self.who, reading=_only_reads(request))
        self._checked_at = time.monotonic()

    async def still_holds(self) -> bool:
        """Whether the credential of a request that stays open would still sign in, with the same rights."""
        if time.monotonic() - self._checked_at > bounds.RECHECK_SECONDS:
            if await self.service.credentials.identify(self.request) != self.request.scope[IDENTITY]:
                return False
            self._checked_at = time.monotonic()
        return True

    @property
    def ledger(self) -> Ledger:
        return ledger_of(self.runtime)

    async def read(self, work: Callable[[Tx], T]) -> T:
        return await self.ledger.read(work)

    async def find(self, table: Table, id: str) -> str:
        """The id of the thread that this thread, run or pause is in. Raises `NotFound` if they may not see it."""
        return await self.read(lambda tx: self.scope.thread_of(tx, table, id))

    async def find_runs(
        self, wanted: search.RunFilter, limit: int | None, cursor: str | None, *, newest_first: bool = True
    ) -> Page[Run]:
        """The runs that match, of those that they may see."""
        return await search.find(
            self.ledger, wanted, self.viewer, limit=limit, cursor=cursor, newest_first=newest_first
        )

    @property
    def viewer(self) -> AccessScope | None:
        """What a search has to keep to, if anything."""
        return None if self.scope.everything else self.scope


def _only_reads(request: Request) -> bool:
    return request.method in ("GET", "HEAD")


def _member_roles(request: Request) -> tuple[Role, ...]:
    return ("start", "review", "auditor") if _only_reads(request) else ("start", "review")


def needing(*roles: Role) -> Any:
    """A dependency that gives the `Access` of someone with one of these roles."""

    async def access(request: Request, _documented: Annotated[object, Security(_BEARER)]) -> Access:
        require(request.scope[IDENTITY], *roles)
        return Access(request)

    return Depends(access)


async def _member(request: Request, _documented: Annotated[object, Security(_BEARER)]) -> Access:
    require(request.scope[IDENTITY], *_member_roles(request))
    return Access(request)


async def _decider(
    request: Request,
    _documented: Annotated[object, Security(_BEARER)],
    on_behalf_of: Annotated[
        str | None,
        Query(description="Act as this person from sayso's `people`. It takes the role `delegate`."),
    ] = None,
) -> Access:
    access = Access(request, on_behalf_of)
    require(access.who, *_member_roles(request))
    return access


Member = Annotated[Access, Depends(_member)]
"""Someone who starts or reviews runs or, on a route that only reads, an auditor."""
Decider = Annotated[Access, Depends(_decider)]
"""A member, or an integration on behalf of a person."""
Starter = Annotated[Access, needing("start")]
Admin = Annotated[Access, needing("admin")]

Limit = Annotated[int, Query(ge=1, le=bounds.PAGE_SIZE)]
Cursor = Annotated[str | None, Query(description="The `next` of the page before.")]
