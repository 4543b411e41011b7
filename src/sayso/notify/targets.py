"""The services that notices are sent to. Their URLs are secrets, which go into neither the ledger nor a log."""

import asyncio
import base64
import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Protocol

import httpx2
from standardwebhooks import Webhook

from sayso.errors import wrong
from sayso.notify.announcement import Announcement
from sayso.notify.news import News

TIMEOUT_SECONDS = 15
EVENTS = ("pause.opened", "pause.escalated", "pause.closed")


class Undelivered(Exception):
    """A service did not take a notice. The message holds no URL, so it can be logged."""


class Target(Protocol):
    key: str
    label: str
    """Names the target in the log."""

    def wants(self, news: News, told: Mapping[str, str]) -> bool: ...

    async def send(self, announcement: Announcement) -> str | None:
        """Returns the service's id for the message, if the target will need that again."""


class AppriseTarget:
    def __init__(self, url: str, setting: str, group: str | None) -> None:
        self.groups = {group and group.strip().casefold()}
        """Whose pauses it is told of. `None` stands for everyone's."""
        try:
            import apprise
            from apprise.plugins.discord import NotifyDiscord
            from apprise.plugins.slack import NotifySlack
        except ImportError:
            raise wrong("urls", "needs the notify extra. Install sayso with [notify].") from None
        self._apprise = apprise.Apprise()
        if not isinstance(url, str) or not self._apprise.add(url.strip()):
            raise wrong(setting, "is not a URL that Apprise knows, such as slack://… or mailto://….")
        self.key = _key("apprise", url.strip())
        self.label = f"{url.strip().partition(':')[0]}:// ({setting})"
        # Discord takes what Apprise calls text, but draws it as Markdown.
        service = self._apprise[0]
        self._draws_markdown = service.resolve_format("text") == "markdown" or isinstance(
            service, NotifyDiscord
        )
        # In Slack's blocks, only Markdown makes a link.
        self._draws_slack_markdown = isinstance(service, NotifySlack) and bool(
            self._draws_markdown or (service.use_blocks and not service.template)
        )

    def wants(self, news: News, told: Mapping[str, str]) -> bool:
        is_theirs = not self.groups.isdisjoint([None, *map(str.casefold, news.groups)])
        return is_theirs and news.kind in ("opened", "escalated")

    async def send(self, announcement: Announcement) -> None:
        # Apprise escapes text for each service, but on the way to Markdown it escapes the link too, and not the title.
        if self._draws_slack_markdown:
            body, title, format = announcement.to_fenced_markdown(), announcement.title, "markdown"
        elif self._draws_markdown:
            body, title, format = announcement.to_markdown(), "", "markdown"
        else:
            body, title, format = announcement.to_text(), announcement.title, "text"
        if not await asyncio.to_thread(self._apprise.notify, body, title, body_format=format):
            raise Undelivered("the service did not take it")


class WebhookTarget:
    label = "the webhook"

    def __init__(self, settings: Mapping[str, Any]) -> None:
        if not isinstance(settings, Mapping) or set(settings) - {"events"} != {"url", "secret"}:
            raise wrong("webhook", 'takes a url and a secret, as in {url = "https://…", secret = "whsec_…"}.')
        self._url = web_address(settings["url"], "webhook.url")
        self._signer = Webhook(_secret(settings["secret"]))
        self._events = settings.get("events", ["pause.opened"])
        if not isinstance(self._events, list | tuple) or any(each not in EVENTS for each in self._events):
            raise wrong("webhook.events", f"should be a list with any of {', '.join(EVENTS)}.")
        self.key = _key("webhook", self._url)

    def wants(self, news: News, told: Mapping[str, str]) -> bool:
        return f"pause.{news.kind}" in self._events

    async def send(self, announcement: Announcement) -> None:
        body, now = json.dumps(announcement.to_json()), datetime.now(UTC)
        id = f"msg_{announcement.pause.id}"  # the same on a retry, so that the receiver can tell a repeat
        if announcement.news.kind != "opened":
            id += f"_{announcement.news.id}"
        headers = {
            "Content-Type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(id, now, body),
        }
        async with (
            asyncio.timeout(TIMEOUT_SECONDS),
            httpx2.AsyncClient(timeout=None) as client,
            client.stream("POST", self._url, content=body, headers=headers) as response,
        ):
            if not response.is_success:
                raise Undelivered(f"it answered {response.status_code}")


def web_address(url: object, setting: str) -> str:
    with suppress(httpx2.InvalidURL):
        if (
            isinstance(url, str)
            and (parts := httpx2.URL(url.strip())).scheme in ("http", "https")
            and parts.host
        ):
            return url.strip()
    raise wrong(setting, "should start with https:// or http://, and name a host.")


def _secret(secret: object) -> bytes:
    encoded = str(secret).strip().removeprefix("whsec_").rstrip("=")
    with suppress(ValueError):
        if key := base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True):
            return key
    raise wrong("webhook.secret", "should be base64, after whsec_. `openssl rand -base64 32` makes one.")


def _key(kind: str, url: str) -> str:
    """Names a target in the ledger. It is the same in every process, and does not reveal the URL."""
    return f"{kind}:{hashlib.sha256(url.encode()).hexdigest()[:16]}"
