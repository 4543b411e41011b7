"""Finds out whom the credential of a request stands for, and limits failed sign-ins."""

import asyncio
import hmac
import inspect
import math
import os
import time
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import cast

from cachetools import FIFOCache
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from sayso.ledger import tokens
from sayso.limits import checked_token
from sayso.records import Reviewer
from sayso.runtime import Runtime, defaults, ledger_of
from sayso.server import bounds
from sayso.server.failures import HttpError
from sayso.server.identity import Identity

Identified = Identity | Reviewer | None
Authenticate = Callable[[Request], Identified | Awaitable[Identified]]

_TOKEN = "sayso.token"
"""The key of the ASGI scope that holds a request's token and identity, for when it is checked again."""
_REMEMBERED = 10_000
"""Addresses, and credentials, that the limit on failed sign-ins keeps track of."""


def bearer(request: Request) -> str | None:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return secret.strip() or None if scheme.lower() == "bearer" else None


def given_token() -> str:
    """The owner's token from the environment, or an empty text."""
    return checked_token(os.environ.get("SAYSO_TOKEN", ""), "SAYSO_TOKEN")


def by_token(
    runtime: Runtime, otherwise: Callable[[Request], Awaitable[Identified]] | None = None
) -> Authenticate:
    """Accepts the ledger's tokens, and `SAYSO_TOKEN` as the owner's."""
    owner = given_token()
    live = _LiveTokens(runtime)

    async def authenticate(request: Request) -> Identified:
        if (known := request.scope.get(_TOKEN)) and await live.has(known[0]):
            return cast(Identity, known[1])
        if (secret := bearer(request)) is None:
            return None
        if owner and hmac.compare_digest(tokens.digest(secret), tokens.digest(owner)):
            return Identity(defaults.user(), ["admin"])
        if not secret.startswith(tokens.PREFIX):
            return await otherwise(request) if otherwise else None
        token = await ledger_of(runtime).read(partial(tokens.find, secret=secret), brief=True)
        if token is None:
            return None
        request.scope[_TOKEN] = token.id, (who := Identity(token.name, token.roles, token.groups))
        return who

    return authenticate


class _LiveTokens:
    """One event makes many open streams check their tokens again. This answers them all with one read."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._ids: set[str] = set()
        self._read_at = -math.inf
        self._reading = asyncio.Lock()

    async def has(self, id: str) -> bool:
        async with self._reading:
            if time.monotonic() - self._read_at > bounds.RECHECK_SECONDS / 10:
                self._ids = await ledger_of(self._runtime).read(tokens.live_ids, brief=True)
                self._read_at = time.monotonic()
        return id in self._ids


class Credentials:
    """Checks credentials, and blocks an address for a while if it keeps sending bad ones.

    Many people can share an address. So a credential that has worked before is never blocked, and a client
    that repeats one stale token counts against its address only once.
    """

    def __init__(self, authenticate: Authenticate) -> None:
        self._authenticate = authenticate
        self._is_async = any(map(inspect.iscoroutinefunction, [authenticate, type(authenticate).__call__]))
        self._failures: FIFOCache[str, deque[float]] = FIFOCache(_REMEMBERED)
        self._proven: FIFOCache[str, None] = FIFOCache(_REMEMBERED)

    async def sign_in(self, request: Request) -> Identity:
        address = request.client.host if request.client else ""
        header = request.headers.get("authorization")
        digest = header and tokens.digest(header)
        guess = f"{address} {digest}"
        if digest and digest not in self._proven:
            self._refuse_if_blocked(address)
            self._refuse_if_blocked(guess)
        if who := await self.identify(request):
            if digest:
                self._proven[digest] = None
            return who
        if digest:
            if guess not in self._failures:
                self._count(address)
            self._count(guess)
        cause = "This token is wrong, expired or revoked" if digest else "This needs a credential"
        raise HttpError(
            401,
            "unauthenticated",
            f"{cause}. Sign in, or send a valid token as `Authorization: Bearer TOKEN`.",
            {"WWW-Authenticate": "Bearer"},
        )

    async def identify(self, request: Request) -> Identity | None:
        check = self._authenticate
        answer = check(request) if self._is_async else await run_in_threadpool(check, request)
        if inspect.isawaitable(answer):
            answer = await answer
        if isinstance(answer, Reviewer):
            return Identity(
                answer.name, ["start"] if answer.toggle_only else ["start", "review"], answer.groups
            )
        if not isinstance(answer, Identity | None):
            raise TypeError(
                f"authenticate returned a {type(answer).__name__}. Return a sayso.server.Identity, or None."
            )
        return answer

    def _count(self, key: str) -> None:
        failures = self._failures.get(key, deque(maxlen=bounds.FAILED_SIGN_INS))
        failures.append(time.monotonic())
        self._failures[key] = failures

    def _refuse_if_blocked(self, key: str) -> None:
        failures = self._failures.get(key)
        if not failures or len(failures) < bounds.FAILED_SIGN_INS:
            return
        if (seconds := math.ceil(failures[0] + bounds.SIGN_IN_SECONDS - time.monotonic())) > 0:
            raise HttpError(
                429,
                "too_many_attempts",
                f"Too many failed sign-ins from this address. Try again in {seconds} seconds.",
                {"Retry-After": str(seconds)},
            )
