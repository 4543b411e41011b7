"""The MCP servers that tests talk to: published ones, pinned, and one of ours that misbehaves on request."""

import hashlib
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from shutil import which

from filelock import FileLock

from sayso import McpServer

PINNED = [
    "@modelcontextprotocol/server-filesystem@2026.8.31",
    "@modelcontextprotocol/server-everything@2026.8.31",
    "@modelcontextprotocol/sdk@1.32.3",
    "@modelcontextprotocol/client@2.6.0",
]
CACHE = Path(sys.prefix)  # not .cache, which each build of the manual empties
SHAKY = Path(__file__).with_name("shaky_server.py")
SHAKY_SDK = Path(__file__).with_name("shaky_sdk.py")


@cache
def node_modules(*packages: str) -> Path:
    """Installs these npm packages, or else the pinned ones, on first use. Test processes take turns."""
    assert which("npm"), "The tests need Node.js and npm."
    packages = packages or tuple(PINNED)
    home = CACHE / f"npm-{hashlib.sha256(' '.join(packages).encode()).hexdigest()[:8]}"
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / "lock"):
        if not (home / "installed").exists():
            options = ["--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts"]
            command = ["npm", "install", "--prefix", home, *options, *packages]
            # The test that asks first may be reading its own output, which npm's must not get into.
            done = subprocess.run(command, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            (home / "installed").touch()
    return home / "node_modules"


def script(package: str) -> str:
    return str(node_modules() / "@modelcontextprotocol" / package / "dist" / "index.js")


def filesystem(folder: Path, **options) -> McpServer:
    return McpServer("files", command="node", args=[script("server-filesystem"), str(folder)], **options)


def everything(**options) -> McpServer:
    return McpServer("everything", command="node", args=[script("server-everything"), "stdio"], **options)


def git(repository: Path) -> McpServer:
    return McpServer("git", command=sys.executable, args=["-m", "mcp_server_git", "-r", str(repository)])


def shaky(folder: Path, *, sdk: bool = False, **options) -> McpServer:
    args = [str(SHAKY_SDK)] if sdk else ["-S", str(SHAKY)]
    return McpServer("shaky", command=sys.executable, args=args, cwd=folder, **options)


def notes(folder: Path) -> list[str]:
    """The effects that the shaky server has had."""
    file = folder / "notes.txt"
    return file.read_text().splitlines() if file.exists() else []


@contextmanager
def listening() -> Iterator[socket.socket]:
    """A port that stays ours while the server behind it comes and goes."""
    with socket.create_server(("127.0.0.1", 0)) as port:
        yield port


@contextmanager
def shaky_over_http(folder: Path, port: socket.socket, *options: str) -> Iterator[McpServer]:
    command = [sys.executable, SHAKY_SDK, str(port.fileno()), *options]
    with subprocess.Popen(command, cwd=folder, pass_fds=[port.fileno()]) as process:
        try:
            url = f"http://127.0.0.1:{port.getsockname()[1]}/mcp"
            yield McpServer("shaky", url=url, headers={"Authorization": "Bearer sesame"})
        finally:
            process.kill()
