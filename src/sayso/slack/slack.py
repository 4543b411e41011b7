"""`Slack`: the settings of a Slack app. slack-bolt is an extra, so it is imported only once one is made."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Annotated, Any

from pydantic import StringConstraints

from sayso.errors import wrong
from sayso.notify.targets import Target, web_address
from sayso.policy.table import Table
from sayso.runtime import Runtime, notify_of

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Slack(Table):
    """Posts a card for each pause, as `Notify(slack=…)`, and takes the decisions that people make on it.

    `channels` maps a group to its channel, and `channel` gets the rest. Clicks arrive in socket mode with an
    `app_token`, or over HTTP with a `signing_secret`.
    """

    bot_token: _Text
    app_token: _Text | None = None
    signing_secret: _Text | None = None
    channel: _Text | None = None
    channels: Mapping[_Text, _Text] = {}
    api_url: str = "https://slack.com/api/"

    def __init__(self, /, **settings: Any) -> None:
        super().__init__(**settings)
        web_address(self.api_url, "api_url")
        for key, prefix in (("bot_token", "xoxb-"), ("app_token", "xapp-")):
            if not (getattr(self, key) or prefix).startswith(prefix):
                raise wrong(key, f"should start with {prefix}. Copy it from the Slack app's settings.")
        if not (self.app_token or self.signing_secret):
            raise wrong("app_token", "is needed for socket mode. For HTTP, give a signing_secret instead.")
        if not (self.channel or self.channels):
            raise wrong("channel", "there is nowhere to post. Give a channel, channels or both.")

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return [("channel", self.channel), ("channels", self.channels)]  # the rest is secret

    @property
    def targets(self) -> list[Target]:
        """One for each channel, for `Notify` to deliver to."""
        try:
            from sayso.slack.channel import Channel
            from sayso.slack.client import web_client
        except ImportError:
            raise wrong("slack", "needs the slack extra. Install sayso with [slack].") from None
        client = web_client(self.bot_token, self.api_url)
        routes = {group.casefold(): channel for group, channel in self.channels.items()}
        return [
            Channel(client, each, routes, self.channel) for each in {self.channel, *routes.values()} if each
        ]

    def listening(self, runtime: Runtime) -> AbstractAsyncContextManager[None]:
        """Take clicks in socket mode inside this block, if there is an `app_token`. sayso's server does it itself."""
        from sayso.slack.clicks import Clicks

        if not self.app_token:
            return nullcontext()
        return Clicks(runtime, self.bot_token, self.api_url).over_socket(self.app_token)


def slack_of(runtime: Runtime) -> Slack | None:
    return getattr(notify_of(runtime), "slack", None)
