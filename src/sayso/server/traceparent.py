"""Puts a request under the span that its `traceparent` header names, also in a server that records no spans."""

from collections.abc import MutableMapping
from typing import Any

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from sayso.tracing.context import under


def needs_no_span(scope: MutableMapping[str, Any]) -> bool:
    """Reads start nothing. And FastAPI would copy a query into its span, with any text that is searched for."""
    return scope.get("method") in ("GET", "HEAD") or bool(scope.get("query_string"))


class Traceparent:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with under(Headers(scope=scope) if scope["type"] == "http" else {}):
            await self._app(scope, receive, send)
