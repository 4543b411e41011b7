"""Bringing up the console for someone whose client started the gateway with no terminal."""

import asyncio
import logging
import os
import subprocess
import sys
import tempfile
import threading
import time
import webbrowser
from pathlib import Path

from filelock import FileLock
from platformdirs import user_data_path

from sayso.ledger import Ledger
from sayso.notify.address import console_link

logger = logging.getLogger("sayso")

START_SECONDS = 40
QUIET_SECONDS = 3
"""Pauses that come this soon after a page was opened are in the inbox on that page."""


class Opener:
    """Opens each pause once, in the one console of its ledger, which it starts if none is running."""

    def __init__(self, ledger: Ledger, settings: Path, db: str) -> None:
        self._ledger = ledger
        self._settings = settings
        self._db = db
        self._seen: set[str] = set()
        self._turn = asyncio.Lock()
        self._quiet_until = 0.0

    async def __call__(self, pause: str) -> None:
        async with self._turn:
            if pause in self._seen:
                return
            self._seen.add(pause)
            if time.monotonic() < self._quiet_until:
                return
            try:
                link = await asyncio.to_thread(self._link, pause)
            except OSError as error:
                logger.warning("The console did not start: %s", error)
                return
            self._quiet_until = time.monotonic() + QUIET_SECONDS
            # In a thread, since some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()

    def _link(self, pause: str) -> str:
        turn = user_data_path("sayso", appauthor=False, ensure_exists=True) / "starting-console.lock"
        with FileLock(turn, timeout=START_SECONDS), tempfile.TemporaryFile("w+") as complaints:
            deadline, server = time.monotonic() + START_SECONDS, None
            while not (link := console_link(self._ledger, pause, signed_in=True)):
                if server is None:
                    server = self._start(complaints.fileno())
                elif server.poll() is not None or time.monotonic() > deadline:
                    server.terminate()
                    complaints.seek(0)
                    raise OSError(complaints.read()[-2_000:] or f"it took over {START_SECONDS} seconds.")
                time.sleep(0.1)
            if server:
                logger.warning("Started the console as process %d. It runs until you stop it.", server.pid)
            return link

    def _start(self, stderr: int) -> "subprocess.Popen[bytes]":
        """In a session of its own: other gateways go on using it after this one's client has quit."""
        # Given a token, the server would save none for the link to sign in with.
        environment = {name: value for name, value in os.environ.items() if name != "SAYSO_TOKEN"}
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "sayso", "serve", "--config", self._settings, "--port", "0"],
            env=environment | {"SAYSO_DB": self._db},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            start_new_session=True,
        )
