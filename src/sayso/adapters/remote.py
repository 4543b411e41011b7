"""The gate's operations over HTTP, as a client of `/api/calls`.

Every request here is safe to send twice, so one whose answer is lost is simply sent again.
"""

import asyncio
import logging
import random
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx2

from sayso.adapters.connection import CallsTo
from sayso.errors import (
    ConfigError,
    Conflict,
    Forbidden,
    Invalid,
    LedgerError,
    NotFound,
    SaysoError,
    TooMany,
)
from sayso.gate import caller
from sayso.gate.caller import CallRequest, ExternalCall
from sayso.records import Action
from sayso.tools.tool import Result, Tool, Unknown
from sayso.tracing.context import carrier_of, current_span

logger = logging.getLogger("sayso")

FIRST_PATIENCE = 2.0
"""Seconds for which a new call is tried again while the server cannot be reached."""
PATIENCE = 120.0
"""The same for a call that is on record already, and for a server that asks for a wait."""

RESULT_PATIENCE = 600.0
"""Seconds for which a result is sent again while the server asks for a wait. Nobody else has that result."""

_ANSWER_SECONDS = 30.0
_ERRORS: dict[int, type[SaysoError]] = {401: Forbidden, 403: Forbidden, 404: NotFound, 409: Conflict}


@asynccontextmanager
async def on_server(url: str, token: str, agent: str) -> AsyncIterator[CallsTo]:
    client = httpx2.AsyncClient(
        base_url=url.rstrip("/") + "/api/",
        headers={"Authorization": f"Bearer {token}"},
        limits=httpx2.Limits(max_connections=None),  # each call that waits holds one
    )
    async with client:
        yield lambda tool: RemoteCalls(client, agent, tool)


class RemoteCalls:
    """The operations for one call to `tool`."""

    def __init__(self, client: httpx2.AsyncClient, agent: str, tool: Tool) -> None:
        self._client, self._agent, self._tool = client, agent, tool
        self._latest: ExternalCall

    async def propose(self, request: CallRequest, claim: str | None = None) -> ExternalCall:
        request.check()
        described = {"description": self._tool.description, "schema": self._tool.schema}
        body = request.model_dump(exclude_defaults=True) | described | {"agent": self._agent} | _terms(claim)
        if not (request.key or request.thread):  # nothing else would tell the server that it has this already
            body["key"] = secrets.token_hex(16)
        return self._seen(await self._send("calls", body, FIRST_PATIENCE))

    async def wait(self, id: str, seconds: float) -> ExternalCall:
        """While the server is away or refuses to wait, the call stands as it was last seen."""
        try:
            return self._seen(await self._send(f"calls/{id}", None, max(seconds, 1), wait=seconds))
        except (LedgerError, TooMany) as error:
            logger.warning("Call %s goes on waiting. %s", id, error)
            if isinstance(error, TooMany):
                await asyncio.sleep(min(error.retry_after, max(seconds, 1)))
            return self._latest

    async def claim(self, id: str, claim: str) -> Action | None:
        body = _terms(claim)
        with suppress(Invalid):  # the tool will refuse them again before it starts, and that is reported
            body["converted"] = self._tool.validate(self._latest.args)
        try:
            return Action.model_validate(await self._send(f"calls/{id}/claim", body, PATIENCE))
        except Conflict:
            return None

    async def renew(self, id: str, claim: str) -> bool:
        try:
            await self._send(f"calls/{id}/renew", _terms(claim), FIRST_PATIENCE)
        except Conflict:
            return False
        return True

    async def report(self, id: str, claim: str, outcome: Result | Unknown) -> ExternalCall:
        async def send(**said: Any) -> ExternalCall:
            path, body = f"calls/{id}/result", {"claim": claim, **said}
            return self._seen(await self._send(path, body, PATIENCE, throttled=RESULT_PATIENCE))

        if isinstance(outcome, Unknown):
            return await send(unknown=outcome.cause, timed_out=not outcome.ask_if_unreviewed)
        field = "error" if outcome.error else "result"
        try:
            return await send(**{field: outcome.value})
        except Invalid as error:  # the effect has happened, so that much has to go on record
            return await send(**{field: f"[The server did not take this {field}. {error.message}]"})

    def _seen(self, answer: Any) -> ExternalCall:
        self._latest = ExternalCall.model_validate(answer)
        return self._latest

    async def _send(
        self, path: str, body: Any, patience: float, wait: float = 0, throttled: float = 0
    ) -> Any:
        """Try again for `patience` seconds while the server is away, and at least `throttled` while it says 429."""
        began, delay = time.monotonic(), 0.05
        while True:
            waited = time.monotonic() - began
            try:
                return await self._send_once(path, body, max(wait - waited, 0))
            except TooMany as error:
                if waited + error.retry_after > max(PATIENCE, throttled):
                    raise
                wait = 0  # a server that holds no more requests still answers at once
                # Callers that were refused together would otherwise all come back together.
                await asyncio.sleep(error.retry_after * random.uniform(1, 1.5))
            except LedgerError:
                if waited >= patience:
                    raise
                await asyncio.sleep(delay)
                delay = min(delay * 2, 1.0)

    async def _send_once(self, path: str, body: Any, wait: float) -> Any:
        server = self._client.base_url.netloc.decode()
        try:
            response = await self._client.request(
                "GET" if body is None else "POST",
                path,
                json=body,
                headers=carrier_of(current_span()),
                params={"wait": wait} if wait else None,
                timeout=httpx2.Timeout(wait + _ANSWER_SECONDS, connect=5),
            )
        except httpx2.RequestError as error:
            cause = str(error) or type(error).__name__
            raise LedgerError(
                f"The sayso server at {server} cannot be reached: {cause}. Check the url, and that it is running.",
                code="unreachable",
            ) from None
        if response.status_code >= 500:
            raise LedgerError(f"The sayso server at {server} answered {response.status_code}. See its log.")
        try:
            answer = response.json()
            if response.is_success:
                return answer
            said = {key: answer["error"][key] for key in ("message", "code", "fields")}
        except (ValueError, LookupError, TypeError):
            said = {
                "message": f"{server} answered {response.status_code}, and not as sayso does. Check the url."
            }
            if response.status_code != 429:
                raise ConfigError(**said) from None
        if response.status_code == 429:
            seconds = response.headers.get("retry-after", "")
            raise TooMany(**said, retry_after=max(int(seconds), 1) if seconds.isdecimal() else 1)
        raise _ERRORS.get(response.status_code, Invalid)(**said)


def _terms(claim: str | None) -> dict[str, Any]:
    """The client names the claim's length, since it is the client that has to renew it in time."""
    return {"claim": claim, "seconds": caller.CLAIM_SECONDS}
