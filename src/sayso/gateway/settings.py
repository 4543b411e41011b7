"""The settings of a gateway: its servers, its policy and how long it waits."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta

from sayso.policy import Policy
from sayso.policy.durations import as_duration
from sayso.policy.table import refusal
from sayso.tools.mcp import McpServer

_Time = str | float | timedelta
Link = Callable[[str], str | None]
"""Gives the console's address for a pause, with no credential in it, if there is a console."""
OnPause = Callable[[str], Awaitable[None]]
"""Awaited with a pause's id, again and again while a caller waits for it."""


class GatewaySettings:
    def __init__(
        self,
        servers: Sequence[McpServer],
        *,
        policy: Policy | None = None,
        hold: _Time = "50s",
        collect_within: _Time = "1h",
        idle: _Time = "30m",
        origin: str = "python",
    ) -> None:
        if not servers:
            raise refusal("gateway", {"servers": 'name at least one, as in servers = ["files"].'})
        self.servers = tuple(servers)
        self.policy = policy or Policy(default="ask")
        if self.policy.budget:
            raise refusal(
                "gateway", {"policy.budget": "a gateway sees no model, so it has no cost to count."}
            )
        self.hold = _duration("hold", hold)
        self.collect_within = _duration("collect_within", collect_within)
        self.idle = _duration("idle", idle)
        self.origin = f"gateway:{origin}"


def _duration(setting: str, given: _Time) -> timedelta:
    try:
        return as_duration(given)
    except ValueError as error:
        raise refusal("gateway", {setting: str(error)}) from None
