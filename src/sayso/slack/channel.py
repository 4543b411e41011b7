"""A Slack channel as a target of notices: it gets a card for a pause, which is redrawn as the pause changes."""

import asyncio
from collections.abc import Mapping

from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from sayso.notify.announcement import Announcement
from sayso.notify.news import News
from sayso.notify.targets import Undelivered
from sayso.slack import cards

_DELIVERY_SECONDS = 45
"""Less than a notice's lease, so that no other process posts the card while this one waits out a rate limit."""
_GONE = ("message_not_found", "channel_not_found", "is_inactive", "edit_window_closed")


class Channel:
    """`routes` has the channel of each group, in lower case. A group that it lacks, or none, goes to `default`."""

    def __init__(
        self, client: AsyncWebClient, id: str, routes: Mapping[str, str], default: str | None
    ) -> None:
        self._client, self._id, self._routes, self._default = client, id, routes, default
        self.key = f"slack:{id}"
        self.label = f"the Slack channel {id}"

    def wants(self, news: News, told: Mapping[str, str]) -> bool:
        if news.kind in ("voted", "closed"):
            return any(told.values())
        return any(self._routes.get(group.casefold(), self._default) == self._id for group in news.groups)

    async def send(self, announcement: Announcement) -> str | None:
        try:
            async with asyncio.timeout(_DELIVERY_SECONDS):
                # An escalation gets a card of its own, because Slack alerts nobody to an update.
                if announcement.news.kind in ("opened", "escalated"):
                    posted = await self._client.chat_postMessage(
                        channel=self._id, unfurl_links=False, mrkdwn=False, **cards.card(announcement)
                    )
                    return f"{posted['channel']} {posted['ts']}"
                for message in filter(None, announcement.told.values()):
                    await self._redraw(message, announcement)
                return None
        except SlackApiError as error:
            raise Undelivered(f"it answered {_cause(error)}") from None

    async def _redraw(self, message: str, announcement: Announcement) -> None:
        channel, ts = message.split()
        try:
            await self._client.chat_update(channel=channel, ts=ts, **cards.card(announcement))
        except SlackApiError as error:
            if _cause(error) not in _GONE:
                raise


def _cause(error: SlackApiError) -> str:
    """Slack's code for the error. An answer that is not Slack's JSON, as in an outage, has none."""
    answer = getattr(error.response, "data", None)
    return str(answer["error"]) if isinstance(answer, dict) and "error" in answer else "with an error"
