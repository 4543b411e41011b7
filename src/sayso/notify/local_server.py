"""Starts `sayso serve` in the background, for a process that needs a server and has no terminal."""

import logging
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from filelock import FileLock
from platformdirs import user_data_path

from sayso.ledger import Ledger
from sayso.notify.address import running_console

logger = logging.getLogger("sayso")

START_SECONDS = 40


def ensure(ledger: Ledger, settings: Path, db: str) -> None:
    """Start a server for the ledger unless one is running. Raises `OSError` with the cause if it does not start."""
    turn = user_data_path("sayso", appauthor=False, ensure_exists=True) / "starting-console.lock"
    with FileLock(turn, timeout=START_SECONDS), tempfile.TemporaryFile("w+") as complaints:
        deadline, server = time.monotonic() + START_SECONDS, None
        while not running_console(ledger):
            if server is None:
                server = _start(settings, db, complaints.fileno())
            elif server.poll() is not None or time.monotonic() > deadline:
                server.terminate()
                complaints.seek(0)
                raise OSError(complaints.read()[-2_000:] or f"it took over {START_SECONDS} seconds.")
            time.sleep(0.1)
        if server:
            logger.warning("Started the console as process %d. It runs until you stop it.", server.pid)


def _start(settings: Path, db: str, stderr: int) -> "subprocess.Popen[bytes]":
    """In a session of its own, since others go on using it after this process has ended."""
    # Given a token, the server would save none for a link to sign in with.
    environment = {name: value for name, value in os.environ.items() if name != "SAYSO_TOKEN"}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "sayso", "serve", "--config", settings, "--port", "0"],
        env=environment | {"SAYSO_DB": db},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=stderr,
        start_new_session=True,
    )
