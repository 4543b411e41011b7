"""The gateway's route. A caller proposes calls through it, and has no way to decide them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from starlette.types import Receive, Scope, Send

from sayso.server.guard import IDENTITY
from sayso.server.identity import require

if TYPE_CHECKING:
    from sayso.gateway.transports import HttpHandler


@dataclass(frozen=True)
class McpRoute:
    handle: "HttpHandler"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        require(scope[IDENTITY], "caller")
        await self.handle(scope, receive, send, caller=scope[IDENTITY].name)
