"""`Notify`: queues a notice in the transaction that opens a pause, and delivers it in the background."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from typing import Any, Protocol

from sayso.errors import LedgerError, NotFound, wrong
from sayso.ledger import Ledger, Tx, evidence, notices, secrets
from sayso.ledger.notices import Notice
from sayso.ledger.signals import OWN, EventSignal
from sayso.notify import address
from sayso.notify.announcement import Announcement
from sayso.notify.news import CLOSED, News, news_of
from sayso.notify.targets import AppriseTarget, Target, Undelivered, WebhookTarget, web_address
from sayso.records import Pause

logger = logging.getLogger("sayso")

ATTEMPTS = 36
"""How often a notice is tried. With the delays below, that takes about a day."""
FIRST_DELAY, LONGEST_DELAY = timedelta(seconds=1), timedelta(hours=1)
LEASE = timedelta(minutes=1)
"""How long a notice is left to the process that took it, before another process may send it."""
POLL_SECONDS = 1.0
PARTING_SECONDS = 5.0
"""How long a Runtime that is closing goes on delivering."""


class Chat(Protocol):
    """A `sayso.Slack`."""

    @property
    def targets(self) -> Sequence[Target]: ...


class Notify:
    """Announces each pause to Apprise `urls`, and to a `webhook` of `{"url": …, "secret": …}`.

    `groups` maps a group to Apprise URLs that are told only of the pauses and escalations which name it.
    `slack` is a `sayso.Slack`, whose cards people can decide on.
    `console` is the address that the links lead to. Without it, they lead to this machine's `sayso serve`.
    """

    def __init__(
        self,
        urls: Sequence[str] = (),
        *,
        groups: Mapping[str, Sequence[str]] | None = None,
        webhook: Mapping[str, Any] | None = None,
        slack: Chat | None = None,
        console: str | None = None,
    ) -> None:
        if not isinstance(groups, Mapping | None):
            raise wrong("groups", 'takes URLs for each group, as in {finance = ["mailto://…"]}.')
        targets = _apprise_targets([(None, urls), *(groups or {}).items()])
        if webhook is not None:
            targets.append(WebhookTarget(webhook))
        if slack is not None:
            if not hasattr(type(slack), "targets"):
                raise wrong("slack", "should be a sayso.Slack(…).")
            targets += slack.targets
        if not targets:
            raise wrong("urls", "there is nobody to tell. Give urls, groups, a webhook or slack.")
        self.slack = slack
        self._targets = {target.key: target for target in targets}
        self._console = console and web_address(console, "console")

    @asynccontextmanager
    async def running(self, ledger: Ledger) -> AsyncIterator[None]:
        """Queue and deliver notices inside this block. A `Runtime` stays in it while it is open."""
        await ledger.write(partial(notices.drop_abandoned, known=self._targets))
        hook = self._queue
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

    def _queue(self, tx: Tx) -> None:
        for pause in notices.new_pauses(tx):
            opened, *inherited = news_of(pause)
            for target in self._targets.values():
                # Escalations that a pause starts with were announced for the one that it supersedes.
                skipped = inherited if target.wants(opened, {}) else [opened, *inherited]
                if opened not in skipped or _may_want_more(target, pause, {}):
                    notices.add(tx, pause, target.key, told={each.id: "" for each in skipped})

    async def _serve(self, ledger: Ledger, target: Target, closing: asyncio.Event) -> None:
        with ledger.signals.watch(OWN, _is_about_a_pause) as changes:
            while not closing.is_set():
                await self._deliver_due(ledger, target)
                await changes.take(POLL_SECONDS)
            await self._deliver_due(ledger, target)

    async def _deliver_due(self, ledger: Ledger, target: Target) -> None:
        try:
            while await ledger.read(partial(notices.any_due, target=target.key)):
                if taken := await ledger.write(partial(_take, target=target)):
                    await self._deliver(ledger, target, *taken)
        except (LedgerError, NotFound) as error:  # its thread may just have been pruned
            logger.warning("%s", error)

    async def _deliver(self, ledger: Ledger, target: Target, notice: Notice, news: News) -> None:
        sent = None
        try:
            console = (
                self._console or address.running_console(ledger) or f"http://{address.HOST}:{address.PORT}"
            )
            link = address.pause_link(console, notice.pause.id)
            pause = await ledger.read(lambda tx: secrets.masked_in(tx, evidence.complete(tx, notice.pause)))
            sent = await target.send(Announcement(pause, link, news, notice.told))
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
        return await ledger.write(partial(notices.mark_told, notice=notice, news=news.id, message=sent or ""))


def _apprise_targets(urls_by_group: list[tuple[str | None, Any]]) -> list[Target]:
    """One target for each URL, however many groups have it, so that it is told once."""
    targets: dict[str, AppriseTarget] = {}
    for group, urls in urls_by_group:
        setting = "urls" if group is None else f"groups.{group}"
        for index, url in enumerate(urls if isinstance(urls, list | tuple) else [urls]):
            target = AppriseTarget(url, f"{setting}.{index}", group)
            targets.setdefault(target.key, target).groups |= target.groups
    return list(targets.values())


def _take(tx: Tx, target: Target) -> tuple[Notice, News] | None:
    """The next notice that is due and what it has to tell. One with nothing to tell waits, or is removed."""
    if (notice := notices.next_due(tx, target.key)) is None:
        return None
    for news in news_of(notice.pause):
        # Who is told of the opening was settled when the notice was queued, before any escalation added groups.
        if news.id not in notice.told and (news.kind == "opened" or target.wants(news, notice.told)):
            notices.postpone(tx, notice, LEASE)
            return notice, news
    if _may_want_more(target, notice.pause, notice.told):
        notices.wait_for_change(tx, notice)
    else:
        notices.remove(tx, notice)
    return None


def _may_want_more(target: Target, pause: Pause, told: Mapping[str, str]) -> bool:
    return pause.status == "open" and (pause.escalates_at is not None or target.wants(CLOSED, told))


def _is_about_a_pause(change: EventSignal) -> bool:
    return change.type == "pause"
