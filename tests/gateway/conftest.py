import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

import httpx2
import pytest
import tomlkit
import uvicorn
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import Response

from sayso import McpServer, Runtime
from sayso.gateway import Gateway
from tests.cli.project import project
from tests.gateway import full_server
from tests.tools import servers
from tests.waiting import until as eventually

__all__ = ["project"]

ALLOW_ALL = {"default": "allow", "allow": ["resources/read", "sampling/createMessage"]}


async def next_pause(runtime):
    return (await eventually(runtime.pauses))[0]


async def abandoned_pause(runtime):
    """The open pause, once the gateway has put on record that its client has stopped waiting."""

    async def look():
        return [it for it in await runtime.pauses() if it.call.external.waits_until <= datetime.now(UTC)]

    return (await eventually(look))[0]


def text(result):
    return "\n".join(block.text for block in result.content)


@asynccontextmanager
async def http_client(url, token, headers=(), **options):
    """Over plain HTTP, so it spares itself the loading of certificates."""
    async with (
        httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {token}", **dict(headers)}, timeout=120, verify=False
        ) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


@dataclass
class Served:
    runtime: Runtime
    url: str

    def client(self, caller="assistant", **options):
        return http_client(self.url, caller, **options)


@asynccontextmanager
async def hosted(app):
    """An ASGI application in this process, on a port of its own. Gives the URL of /mcp."""
    with servers.listening() as port:
        config = uvicorn.Config(app, lifespan="off", log_config=None, timeout_graceful_shutdown=5)
        config.load()
        server = uvicorn.Server(config)
        server.lifespan = config.lifespan_class(config)
        await server.startup([port])
        try:
            yield f"http://127.0.0.1:{port.getsockname()[1]}/mcp"
        finally:
            await server.shutdown()


@asynccontextmanager
async def served(db, *upstream, **settings):
    """A gateway in this process. A token is its caller's name."""

    async def app(scope, receive, send):
        token = dict(scope["headers"])[b"authorization"].decode().removeprefix("Bearer ")
        await handle(scope, receive, send, caller=token)

    gateway = Gateway(upstream, **settings)
    async with (
        Runtime(db=db) as runtime,
        gateway.http(runtime, link="console/{}".format) as handle,
        hosted(app) as url,
    ):
        yield Served(runtime, url)


def full_over_stdio(*, legacy, **options):
    args = [full_server.__file__, *(["legacy"] if legacy else [])]
    return McpServer("full", command=sys.executable, args=args, **options)


@asynccontextmanager
async def full_over_http(*, legacy, scheme="test", **options):
    """The settings of a `FullServer` in this process, and the server itself."""
    server = full_server.FullServer(scheme)
    sessions = StreamableHTTPSessionManager(server)

    async def app(scope, receive, send):
        too_new = legacy and dict(scope["headers"]).get(b"mcp-protocol-version", b"") > b"2026"
        await (Response(status_code=400) if too_new else sessions.handle_request)(scope, receive, send)

    async with sessions.run(), hosted(app) as url:
        yield McpServer(scheme, url=url, **options), server


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "notes").mkdir()
    return tmp_path / "notes"


def settings(folder, server, **gateway):
    """Write a sayso.toml with one server behind the gateway. Its ledger is `ledger_of(folder)`."""
    table = {"command": server.command, "args": server.args} | ({"roots": True} if server.roots else {})
    file = folder / "sayso.toml"
    file.write_text(
        tomlkit.dumps({"mcp": {server.name: table}, "gateway": {"servers": [server.name], **gateway}})
    )
    return file


def ledger_of(folder):
    return folder / ".sayso" / "ledger.db"


def command(file, *options):
    """What a client's settings hold."""
    args = ["-m", "sayso", "gateway", "--config", str(file), *options]
    return {"command": sys.executable, "args": args, "env": {"XDG_DATA_HOME": os.environ["XDG_DATA_HOME"]}}


def sayso(folder, *args):
    command = [sys.executable, "-m", "sayso", *args, "--json"]
    ended = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert "Traceback" not in ended.stderr, ended.stderr
    return json.loads(ended.stdout)


@contextmanager
def serving(folder):
    """`sayso serve` with the settings in `folder`, and its URL."""
    command = [sys.executable, "-m", "sayso", "serve", "--port", "0", "--json"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as server:
        try:
            yield json.loads(server.stdout.readline())["url"]
        finally:
            server.terminate()
