"""Opens a pause in the browser, for a user whose MCP client started the gateway with no terminal."""

import asyncio
import logging
import time
from pathlib import Path

from sayso.ledger import Ledger
from sayso.notify import local_server
from sayso.notify.address import console_link, open_in_browser, running_console

logger = logging.getLogger("sayso")

QUIET_SECONDS = 3
"""A pause that comes this soon after a page was opened gets no page of its own, since that inbox lists it."""


class PauseOpener:
    """Opens each pause once. It starts a console for the ledger if none is running."""

    def __init__(self, ledger: Ledger, settings: Path, db: str) -> None:
        self._ledger = ledger
        self._settings = settings
        self._db = db
        self._seen: set[str] = set()
        self._lock = asyncio.Lock()
        self._quiet_until = 0.0

    async def __call__(self, pause: str) -> None:
        async with self._lock:
            if pause in self._seen:
                return
            self._seen.add(pause)
            if time.monotonic() < self._quiet_until:
                return
            try:
                if not running_console(self._ledger):
                    await asyncio.to_thread(local_server.ensure, self._ledger, self._settings, self._db)
            except OSError as error:
                logger.warning("The console did not start: %s", error)
                return
            self._quiet_until = time.monotonic() + QUIET_SECONDS
            if link := console_link(self._ledger, pause, signed_in=True):
                open_in_browser(link)
