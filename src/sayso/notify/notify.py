"""`Notify`: queues a notice in the transaction that opens a pause, and delivers it in the background."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from typing import Any

from sayso.errors import LedgerError, wrong
from sayso.ledger import Ledger, notices
from sayso.ledger.notices import Notice
from sayso.ledger.signals import EventSignal
from sayso.notify import address
from sayso.notify.announcement import Announcement
from sayso.notify.targets import AppriseTarget, Target, Undelivered, WebhookTarget, web_address

logger = logging.getLogger("sayso")

ATTEMPTS = 36
"""How often a notice is tried. With the delays below, that takes about a day."""
FIRST_DELAY, LONGEST_DELAY = timedelta(seconds=1), timedelta(hours=1)
LEASE = timedelta(minutes=1)
"""How long a notice is left to the process that took it, before another process may send it."""
POLL_SECONDS = 1.0
PARTING_SECONDS = 5.0
"""How long a Runtime that is closing goes on delivering."""


class Notify:
    """Announces each pause to Apprise `urls`, and to a `webhook` of `{"url": …, "secret": …}`.

    `console` is the address that the links lead to. Without it, they lead to this machine's `sayso serve`.
    """

    def __init__(
        self,
        urls: Sequence[str] = (),
        *,
        webhook: Mapping[str, str] | None = None,
        console: str | None = None,
    ) -> None:
        listed: Sequence[Any] = urls if isinstance(urls, list | tuple) else [urls]
        targets: list[Target] = [AppriseTarget(url, f"urls.{index}") for index, url in enumerate(listed)]
        if webhook is not None:
            targets.append(WebhookTarget(webhook))
        if not targets:
            raise wrong("urls", "there is nobody to tell. Give urls, a webhook or both.")
        self._targets = {target.key: target for target in targets}
        self._console = console and web_address(console, "console")

    @asynccontextmanager
    async def running(self, ledger: Ledger) -> AsyncIterator[None]:
        """Queue and deliver notices inside this block. A `Runtime` stays in it while it is open."""
        await ledger.write(partial(notices.drop_abandoned, known=self._targets))
        hook = partial(notices.add, targets=self._targets)
        ledger.hooks.append(hook)
        closing = asyncio.Event()
        # One for each target, so that a service which is down delays no other.
        senders = [asyncio.create_task(self._serve(ledger, each, closing)) for each in self._targets.values()]
        try:
            yield
        finally:
            ledger.hooks.remove(hook)
            closing.set()
            ledger.signals.wake_all()
            await asyncio.wait(senders, timeout=PARTING_SECONDS)
            for sender in senders:
                sender.cancel()
            await asyncio.wait(senders)

    async def _serve(self, ledger: Ledger, target: Target, closing: asyncio.Event) -> None:
        with ledger.signals.watch(None, _opens_a_pause) as news:
            while not closing.is_set():
                await self._deliver_due(ledger, target)
                await news.take(POLL_SECONDS)
            await self._deliver_due(ledger, target)

    async def _deliver_due(self, ledger: Ledger, target: Target) -> None:
        try:
            while await ledger.read(partial(notices.any_due, target=target.key)):
                if notice := await ledger.write(partial(notices.claim, target=target.key, lease=LEASE)):
                    await self._deliver(ledger, target, notice)
        except LedgerError as error:
            logger.warning("%s", error)

    async def _deliver(self, ledger: Ledger, target: Target, notice: Notice) -> None:
        try:
            console = (
                self._console or address.running_console(ledger) or f"http://{address.HOST}:{address.PORT}"
            )
            await target.send(Announcement(notice.pause, address.pause_link(console, notice.pause.id)))
        except Exception as error:
            cause = error if isinstance(error, Undelivered) else type(error).__name__  # it may quote the URL
            last = notice.attempt >= ATTEMPTS
            level, outlook = (
                (logging.ERROR, "That was the last try.")
                if last
                else (logging.WARNING, "It will be retried.")
            )
            message = "The notice of pause %s did not reach %s: %s. %s"
            logger.log(level, message, notice.pause.id, target.label, cause, outlook)
            if not last:
                delay = min(FIRST_DELAY * 2 ** (notice.attempt - 1), LONGEST_DELAY)
                return await ledger.write(partial(notices.postpone, notice=notice, delay=delay))
        return await ledger.write(partial(notices.remove, notice=notice))


def _opens_a_pause(change: EventSignal) -> bool:
    return (change.type, change.status) == ("pause", "open")
