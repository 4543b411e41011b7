"""The routes, the console and the API reference, put together as one ASGI application."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from importlib.metadata import version
from pathlib import Path

from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import FileResponse
from starlette.staticfiles import StaticFiles

from sayso.errors import ConfigError, SaysoError
from sayso.runtime import Runtime, ledger_of
from sayso.server import bounds, failures
from sayso.server.access import Service
from sayso.server.credentials import Authenticate, Credentials, by_token
from sayso.server.guard import Guard, origin_of
from sayso.server.misspellings import refuse_misspelt_parameters
from sayso.server.oidc import Oidc
from sayso.server.rates import RequestLimits
from sayso.server.routes import (
    agents,
    allowances,
    calls,
    chat,
    events,
    export,
    health,
    pauses,
    runs,
    sign_in,
    stats,
    threads,
)
from sayso.server.routes.slack import add_slack_route
from sayso.server.settings import Settings
from sayso.server.traceparent import Traceparent, needs_no_span
from sayso.slack.slack import slack_of

_WEB = Path(__file__).with_name("web")
_REFERENCE = Path(__file__).with_name("reference")


def app(
    runtime: Runtime,
    *,
    authenticate: Authenticate | None = None,
    hosts: Sequence[str] | None = None,
    origins: Sequence[str] = (),
    requests_per_second: float = bounds.REQUESTS_PER_SECOND,
    open_streams: int = bounds.OPEN_STREAMS,
    open_waits: int = bounds.OPEN_WAITS,
) -> FastAPI:
    """The API and the console. Served on its own, it opens the Runtime; where it is mounted, you do.

    `authenticate` takes the request and returns an `Identity`, or `None` to refuse it. It may be async. Without
    it, the tokens of `sayso token` and `SAYSO_TOKEN` are the credentials.

    `hosts` are the names that the server answers to, besides localhost and its addresses. Without it, only a
    request that arrives on a loopback address is checked. `origins` are other sites whose pages may use the API.

    The last three are limits for each caller, past which it gets 429.
    """
    if not isinstance(runtime, Runtime):
        raise ConfigError("sayso.server.app takes a Runtime, as in app(sayso.Runtime([agent])).")
    if isinstance(hosts, str) or isinstance(origins, str):
        raise ConfigError('hosts and origins are lists, as in hosts=["sayso.example.com"].')

    given = Settings(
        requests_per_second=requests_per_second, open_streams=open_streams, open_waits=open_waits
    )
    limits = RequestLimits(given.requests_per_second, given.open_streams, given.open_waits)
    slack = slack_of(runtime)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        try:
            ledger_of(runtime)
            opening: AbstractAsyncContextManager[object] = nullcontext()
        except SaysoError:  # it is not open yet
            opening = runtime
        async with opening, slack.listening(runtime) if slack else nullcontext():
            yield

    application = FastAPI(
        title="sayso",
        summary="What was approved is exactly what ran, at most once.",
        version=version("sayso"),
        lifespan=lifespan,
        dependencies=[Depends(refuse_misspelt_parameters)],
        telemetry={"exclude": needs_no_span, "operation_spans": False},
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    credentials = Credentials(authenticate or by_token(runtime))
    application.state.sayso = Service(runtime, credentials)
    application.state.oidc = authenticate if isinstance(authenticate, Oidc) else None
    others = [origin_of(each) for each in origins]
    application.add_middleware(Traceparent)
    application.add_middleware(Guard, credentials, hosts, others, limits)
    if others:  # outside the guard, since a browser's preflight carries no credential
        application.add_middleware(
            CORSMiddleware,
            others,
            allow_methods=["*"],
            allow_headers=["*"],
            allow_credentials=True,
            expose_headers=["Retry-After"],
        )
    for kind in (SaysoError, RequestValidationError, HTTPException, Exception):
        application.add_exception_handler(kind, failures.handle)

    everywhere = failures.documented(400, 401, 403, 422, 429, 503)
    for noun in (agents, chat, runs, calls, pauses, stats, threads, allowances, events, export):
        application.include_router(noun.router, prefix="/api", responses=everywhere)
    application.include_router(health.router)
    application.include_router(sign_in.router)
    if slack and slack.signing_secret:
        add_slack_route(application, runtime, slack, slack.signing_secret)

    application.add_route("/", lambda _: FileResponse(_WEB / "index.html"), include_in_schema=False)
    application.mount("/static", StaticFiles(directory=_WEB))
    application.add_route("/docs", lambda _: FileResponse(_REFERENCE / "index.html"), include_in_schema=False)
    application.mount("/docs", StaticFiles(directory=_REFERENCE, packages=[("fastapi_offline", "static")]))
    return application
