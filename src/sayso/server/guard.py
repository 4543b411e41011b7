"""Middleware that checks each request's Host, Origin, credential, size and rate, and adds security headers."""

import re
from collections.abc import Iterable
from contextlib import ExitStack
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sayso.errors import Forbidden, Invalid, SaysoError, quoted, wrong
from sayso.server import bounds, failures
from sayso.server.credentials import Credentials
from sayso.server.failures import HttpError
from sayso.server.rates import RequestLimits

IDENTITY = "sayso.identity"
"""The key of the ASGI scope under which routes find who is asking."""

_PROTECTED = ("api", "mcp", "metrics")
_PROBES = ("healthz", "readyz")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; font-src 'self'; "
        "connect-src 'self'; manifest-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        credentials: Credentials,
        hosts: Iterable[str] | None,
        origins: Iterable[str],
        limits: RequestLimits,
    ) -> None:
        self.app = app
        self.credentials = credentials
        self.hosts = None if hosts is None else {host_name(host) for host in hosts}
        self.origins = set(origins)
        self.limits = limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request = Request(scope)
        path = _path(scope)
        section = path.partition("/")[0]
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            _check_size(received)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store" if section in _PROTECTED else "no-cache")
            await send(message)

        with ExitStack() as counted:
            try:
                if section not in _PROBES:
                    self._check_host(request)
                if section in _PROTECTED:
                    self._check_origin(request)
                    who = scope[IDENTITY] = await self.credentials.sign_in(request)
                    waits = section == "mcp" or "wait" in request.query_params
                    counted.enter_context(self.limits.admit(who.name, path, waits=waits))
                if (length := request.headers.get("content-length", "")).isdecimal():
                    _check_size(int(length[:20]))
            except (SaysoError, HTTPException) as error:
                return await (await failures.handle(request, error))(scope, receive, send_with_headers)
            return await self.app(scope, receive_within_limit, send_with_headers)

    def _check_host(self, request: Request) -> None:
        """Refuse unknown host names, to stop DNS rebinding. That needs a name, so any IP address may pass."""
        name = host_name(request.headers.get("host", ""))
        if self.hosts is None:
            local = _address((request.scope.get("server") or [""])[0])
            if not (local and local.is_loopback):
                return
        if not (name == "localhost" or _address(name) or {name, "*"} & (self.hosts or set())):
            raise HttpError(
                400,
                "unknown_host",
                f"This server does not answer to the name {quoted(name)}. If it should, add that to `hosts`: "
                "under [server] in sayso.toml, or in sayso.server.app(…).",
            )

    def _check_origin(self, request: Request) -> None:
        origin = request.headers.get("origin", "").lower()
        # Sec-Fetch-Site is trusted over Host, because a proxy may have rewritten Host.
        if not origin or origin in self.origins or request.headers.get("sec-fetch-site") == "same-origin":
            return
        if origin.partition("://")[2] != request.headers.get("host", "").lower():
            raise Forbidden(
                f"A page of {quoted(origin)} may not use this API. If it should, add that to `origins`.",
                code="unknown_origin",
            )


def host_name(host: str) -> str:
    """The name alone, in lower case, from a Host header or a URL."""
    try:
        return (urlsplit(host if "://" in host else f"//{host.strip()}").hostname or "").rstrip(".")
    except ValueError:
        return ""


def origin_of(site: str) -> str:
    """The site as a browser writes it in the Origin header."""
    origin = site.strip().rstrip("/").lower()
    if not re.fullmatch(r"[a-z][a-z0-9+.-]*://[^\s/*?#]+", origin):
        problem = f'{quoted(site)} is not an origin. Name each site, as in "https://app.example.com".'
        raise wrong("origins", problem)
    return origin


def _address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None


def _path(scope: Scope) -> str:
    """The path below wherever the application is mounted, with no leading slash."""
    path: str = scope["path"]
    root = scope.get("root_path", "")
    return path.removeprefix(f"{root}/").lstrip("/")


def _check_size(size: int) -> None:
    if size > bounds.BODY_SIZE:
        raise Invalid(
            f"The body is over the limit of {bounds.BODY_SIZE:,} bytes. Send less.", code="too_large"
        )
