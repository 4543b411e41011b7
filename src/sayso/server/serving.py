"""Runs the application under uvicorn for `sayso serve`: binds the port, finds the owner's token, and stops cleanly."""

import asyncio
import errno
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager
from functools import partial
from ipaddress import ip_address
from typing import TYPE_CHECKING

import uvicorn
from fastapi import FastAPI

from sayso.errors import ConfigError
from sayso.ledger import Ledger, tokens
from sayso.notify import address
from sayso.runtime import Runtime, defaults, ledger_of, logs
from sayso.server.application import app
from sayso.server.credentials import by_token, given_token
from sayso.server.mcp import add_gateway
from sayso.server.oidc import Oidc
from sayso.server.settings import Settings
from sayso.slack.slack import slack_of

if TYPE_CHECKING:
    from sayso.gateway import Gateway

GRACE_SECONDS = 10
"""How long a request may take once the server is stopping. Running tools get as long as they need."""
SHORTEST_TOKEN = 16


async def serve(
    runtime: Runtime,
    settings: Settings,
    *,
    oidc: Oidc | None,
    gateway: "Gateway | None",
    on_ready: Callable[[str, str], None],
) -> None:
    """Serve until SIGTERM or Ctrl-C. `on_ready` gets the console's URL and the owner's token."""
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_listen(settings))
        url = (settings.url or _url(settings.host, listener)).rstrip("/")
        given = _given_token(listener)
        application = app(
            runtime,
            authenticate=by_token(runtime, oidc),
            hosts=[*settings.hosts, settings.host, url, socket.gethostname()],
            origins=settings.origins,
            requests_per_second=settings.requests_per_second,
            open_streams=settings.open_streams,
            open_waits=settings.open_waits,
        )
        application.state.oidc = oidc
        # Entered before the Runtime, so that the tools which finish as it closes are logged too.
        logging = stack.enter_context(ExitStack())
        ledger = ledger_of(await stack.enter_async_context(runtime))
        logging.enter_context(logs.changes(ledger))
        token = given or await _owner_token(ledger)
        if slack := slack_of(runtime):
            await stack.enter_async_context(slack.listening(runtime))
        if gateway:
            handle = await stack.enter_async_context(
                gateway.http(runtime, link=partial(address.pause_link, url))
            )
            add_gateway(application, handle, url, oidc.issuer if oidc else None)
        with address.published(ledger, url, _url(settings.host, listener)):
            await _Uvicorn(application, partial(on_ready, url, token)).serve([listener])


class _Uvicorn(uvicorn.Server):
    def __init__(self, application: FastAPI, on_ready: Callable[[], None]) -> None:
        super().__init__(
            uvicorn.Config(
                application,
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                server_header=False,
                timeout_graceful_shutdown=GRACE_SECONDS,
            )
        )
        self._closing: asyncio.Event = application.state.sayso.closing
        self._on_ready = on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._closing.set()
        await super().shutdown(sockets)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Unlike uvicorn, do not raise the signal again afterwards: that would kill the tools that are finishing."""
        stops = (signal.SIGINT, signal.SIGTERM)
        for each in stops:
            signal.signal(each, self.handle_exit)
        try:
            yield
        finally:
            for each in stops:
                signal.signal(each, signal.SIG_DFL)


def _listen(settings: Settings) -> socket.socket:
    """The socket is bound before the Runtime opens, so that nothing starts if the port is taken."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ConfigError(
                f"Port {settings.port} is in use. Stop what has it, or pick another with --port (0 for any)."
            ) from None
        raise ConfigError(f"Cannot listen on {settings.host}: {error}. Check --host and --port.") from None
    # asyncio sets this only on sockets that name their protocol. Without it, each answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def _url(host: str, listener: socket.socket) -> str:
    bound, port, *_ = listener.getsockname()
    if ip_address(bound).is_unspecified:
        host = "::1" if ":" in bound else address.HOST
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _given_token(listener: socket.socket) -> str:
    token = given_token()
    if 0 < len(token) < SHORTEST_TOKEN and not ip_address(listener.getsockname()[0]).is_loopback:
        raise ConfigError(
            f"SAYSO_TOKEN is short enough to guess. Beyond this machine it needs {SHORTEST_TOKEN} characters."
        )
    return token


async def _owner_token(ledger: Ledger) -> str:
    """The saved token, so that a restart signs nobody out, or a new one if that was revoked."""
    saved = address.saved_token(ledger)
    live = await ledger.read(partial(tokens.find, secret=saved or ""))
    if saved and live:
        return saved
    token, secret = await ledger.write(lambda tx: tokens.add(tx, defaults.user(), ["admin"]))
    try:
        address.save_token(ledger, secret)
    except OSError as error:
        await ledger.write(partial(tokens.revoke, which=token.id))
        raise ConfigError(f"The owner's token cannot be saved: {error}. Set SAYSO_TOKEN instead.") from None
    return secret
