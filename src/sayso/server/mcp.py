"""The gateway's route. A caller proposes calls through it, and has no way to decide them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fastapi import FastAPI
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sayso.server.guard import IDENTITY
from sayso.server.identity import require

if TYPE_CHECKING:
    from sayso.gateway.gateway import HttpHandler

_PATH = "/mcp"
_METADATA_PATH = "/.well-known/oauth-protected-resource"


def add_gateway(application: FastAPI, handle: "HttpHandler", url: str, issuer: str | None) -> None:
    """Serve the gateway. With an `issuer`, tell clients where to get a token, as RFC 9728 has it."""
    application.add_route(_PATH, _Route(handle), include_in_schema=False)  # type: ignore[arg-type]
    if issuer is None:
        return

    async def metadata(request: Request) -> JSONResponse:
        resource = {"resource": url + _PATH, "authorization_servers": [issuer]}
        return JSONResponse(resource | {"bearer_methods_supported": ["header"]})

    for path in (_METADATA_PATH + _PATH, _METADATA_PATH):  # clients try both
        application.add_route(path, metadata, include_in_schema=False)
    application.add_middleware(_PointToMetadata, url + _METADATA_PATH + _PATH)


@dataclass(frozen=True)
class _Route:
    handle: "HttpHandler"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        require(scope[IDENTITY], "caller")
        await self.handle(scope, receive, send, scope[IDENTITY].name)


@dataclass(frozen=True)
class _PointToMetadata:
    """Names the metadata in each 401 of the gateway's route."""

    app: ASGIApp
    metadata_url: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_pointer(message: Message) -> None:
            if message.get("status") == 401:
                challenge = f'Bearer resource_metadata="{self.metadata_url}"'
                MutableHeaders(scope=message)["WWW-Authenticate"] = challenge
            await send(message)

        await self.app(scope, receive, send_with_pointer if scope.get("path") == _PATH else send)
