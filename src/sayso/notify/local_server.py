"""Starts `sayso serve` in the background, for a process that needs a server and has no terminal."""

import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock
from platformdirs import user_data_path

from sayso.ledger import Ledger
from sayso.notify import address
from sayso.notify.address import Server

logger = logging.getLogger("sayso")

START_SECONDS = 40
_POLL_SECONDS = 0.05


def ensure(
    ledger: Ledger,
    settings: Path,
    db: str,
    *,
    port: int | None = None,
    may_replace: Callable[[Path], bool] = lambda settings: False,
) -> Server:
    """The ledger's server, which is started if none is running. Raises `OSError` with the cause if that fails.

    Nobody is there to restart a server in the background, so it is replaced once its settings have changed or
    its ledger's file is another one. One that was started for other settings is replaced if `may_replace` says
    so of them.
    """
    turn = user_data_path("sayso", appauthor=False, ensure_exists=True) / "starting-console.lock"
    with FileLock(turn, timeout=2 * START_SECONDS):
        modified = settings.stat().st_mtime_ns
        inode = file.stat().st_ino if (file := ledger.database.file) else None
        if server := address.running_server(ledger):
            if server.settings == str(settings):
                stays = (server.modified, server.inode) == (modified, inode)
            else:
                stays = server.settings is None or not may_replace(Path(server.settings))
            if stays:
                return server
            _stop(ledger, server)
            port = port or urlsplit(server.url).port  # so that an open console goes on working
        server, is_ours = _start(ledger, settings, db, port or 0)
        if is_ours:
            server = replace(server, settings=str(settings), modified=modified, inode=inode)
            address.describe_server(ledger, server)
            logger.warning("Started the console as process %d. It runs until you stop it.", server.pid)
        return server


def _stop(ledger: Ledger, server: Server) -> None:
    os.kill(server.pid, signal.SIGTERM)
    deadline = time.monotonic() + START_SECONDS
    while address.running_server(ledger) == server:
        if time.monotonic() > deadline:
            raise OSError(f"The server with the old settings, process {server.pid}, does not stop.")
        time.sleep(_POLL_SECONDS)


def _start(ledger: Ledger, settings: Path, db: str, port: int) -> tuple[Server, bool]:
    """The ledger's server, and whether it is the one started here. A person may have been quicker."""
    if address.running_console(ledger):
        raise OSError("The ledger's server does not say where it listens. Stop it, or start it again.")
    address.describe_server(ledger, None)
    # Given a token, the server would save none for a link to sign in with.
    environment = {name: value for name, value in os.environ.items() if name != "SAYSO_TOKEN"}
    options = [f"--config={settings}", f"--port={port}", "--log-level=warning"]
    with address.log_file(ledger).open("w") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "sayso", "serve", *options],
            env=environment | {"SAYSO_DB": db},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
            start_new_session=True,  # others go on using it after this process has ended
        )
    deadline = time.monotonic() + START_SECONDS
    while not (server := address.running_server(ledger)):
        if process.poll() is not None or time.monotonic() > deadline:
            process.terminate()
            complaints = address.log_file(ledger).read_text(errors="replace")[-2_000:]
            raise OSError(complaints or f"It took over {START_SECONDS} seconds.")
        time.sleep(_POLL_SECONDS)
    if server.pid != process.pid:
        process.terminate()
    return server, server.pid == process.pid
