"""The routes through which the console signs a person in at the OpenID Connect provider. They need no credential.

The browser keeps the secrets of its own attempt, so any server can finish what another has started. The server
talks to the provider, so the page connects to no other site, and never sees the client's secret.
"""

from typing import Annotated
from urllib.parse import urlsplit

from fastapi import APIRouter, Depends, Request
from pydantic import ConfigDict

from sayso.errors import NotFound
from sayso.records import StrictRecord
from sayso.server.bodies import JsonRoute
from sayso.server.oidc import Oidc

router = APIRouter(prefix="/sign-in", include_in_schema=False, route_class=JsonRoute)


class Start(StrictRecord):
    model_config = ConfigDict(defer_build=False)

    redirect_uri: str
    ask_again: bool = False


class Finish(StrictRecord):
    model_config = ConfigDict(defer_build=False)

    redirect_uri: str
    code: str
    verifier: str
    nonce: str


async def _provider(request: Request) -> Oidc:
    oidc: Oidc | None = request.app.state.oidc
    if not (oidc and oidc.client_id):
        raise NotFound("This server has no provider to sign in at. Set client_id under [server.oidc].")
    return oidc


Provider = Annotated[Oidc, Depends(_provider)]


@router.get("")
async def get_provider(oidc: Provider) -> dict[str, str | None]:
    return {"host": urlsplit(oidc.issuer).hostname}


@router.post("/start")
def start_sign_in(oidc: Provider, start: Start) -> dict[str, str]:
    return oidc.start_sign_in(start.redirect_uri, ask_again=start.ask_again)


@router.post("/finish")
def finish_sign_in(oidc: Provider, finish: Finish) -> dict[str, str]:
    return {"token": oidc.finish_sign_in(**dict(finish))}
