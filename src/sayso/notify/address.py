"""Lets other processes of the same user find a ledger's running console, and builds links into it.

The address and the owner's token are kept in the user's data folder. Beside the ledger, an agent with a file
tool could read them.
"""

import hashlib
import json
import os
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import urlencode

from filelock import FileLock, Timeout
from platformdirs import user_data_path

from sayso.ledger import Ledger
from sayso.limits import bare_token

HOST, PORT = "127.0.0.1", 8000
"""Where `sayso serve` listens unless it is told otherwise."""


@dataclass(frozen=True)
class Server:
    """The process that serves a ledger's console."""

    pid: int
    url: str
    """Where it listens. People may reach the console at another address."""
    settings: str | None = None
    """Its sayso.toml, if sayso started it in the background and so may replace it."""
    modified: int | None = None
    """When that file had last been changed, in nanoseconds."""
    inode: int | None = None
    """That of its ledger's file. If the file is deleted or replaced, the server still writes to the old one."""


def pause_link(console: str, pause: str) -> str:
    """A link to the pause. It holds no credential, and fetching it changes nothing."""
    return f"{console.rstrip('/')}/#/inbox/{pause}"


def sign_in_link(console: str, token: str, pause: str | None = None) -> str:
    """A browser never sends what follows the #, so the token reaches no log."""
    return f"{console.rstrip('/')}/#{urlencode({'token': token} | ({'pause': pause} if pause else {}))}"


def running_console(ledger: Ledger) -> str | None:
    """The address of the console that this user has running for the ledger, if there is one."""
    try:
        with FileLock(_file(ledger, "lock"), timeout=0):
            return None
    except OSError as error:
        return _read(_file(ledger, "address")) if isinstance(error, Timeout) else None


def running_server(ledger: Ledger) -> Server | None:
    text = running_console(ledger) and _read(_file(ledger, "server"))
    return Server(**json.loads(text)) if text else None


def describe_server(ledger: Ledger, server: Server | None) -> None:
    _write(_file(ledger, "server"), json.dumps(asdict(server)) if server else "")


def console_link(ledger: Ledger, pause: str, *, signed_in: bool = False) -> str | None:
    """The link to a pause in the running console, if there is one."""
    console, token = running_console(ledger), signed_in and saved_token(ledger)
    return console and (sign_in_link(console, token, pause) if token else pause_link(console, pause))


def open_in_browser(link: str) -> None:
    """In a thread, since some browsers do not return until they are closed."""
    threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()


@contextmanager
def published(ledger: Ledger, console: str, listens_at: str) -> Iterator[None]:
    """Inside the block, `running_console` gives this address, unless another server of the ledger was first.

    The address counts only while a file lock is held, so that of a server which has died is ignored.
    """
    with ExitStack() as stack:
        with suppress(OSError):  # another server has the lock, or there is no home to write to
            stack.enter_context(FileLock(_file(ledger, "lock"), timeout=0.2))
            _write(_file(ledger, "address"), console)
            describe_server(ledger, Server(os.getpid(), listens_at))
        yield


def log_file(ledger: Ledger) -> Path:
    """For the output of a server that runs in the background."""
    return _file(ledger, "log")


def saved_token(ledger: Ledger) -> str | None:
    return bare_token(_read(_file(ledger, "token")) or "") or None


def save_token(ledger: Ledger, token: str) -> None:
    _write(_file(ledger, "token"), token)


def _file(ledger: Ledger, kind: str) -> Path:
    key = hashlib.sha256(os.fsencode(ledger.database.name)).hexdigest()[:16]
    return user_data_path("sayso", appauthor=False) / "consoles" / f"{key}.{kind}"


def _read(file: Path) -> str | None:
    try:
        return file.read_text("utf-8", errors="replace").strip() or None
    except OSError:
        return None


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with open(file, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
        stream.write(text)
