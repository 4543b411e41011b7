"""A gateway, as its owner writes it."""

from collections.abc import Sequence
from datetime import timedelta

from sayso.errors import ConfigError
from sayso.policy import Policy, Rule
from sayso.tools.mcp import McpServer

Duration = str | float | timedelta


class Gateway:
    def __init__(
        self,
        servers: Sequence[McpServer],
        *,
        policy: Policy | None = None,
        hold: Duration = "50s",
        collect_within: Duration = "1h",
        idle: Duration = "30m",
        origin: str = "",
    ) -> None:
        if not servers:
            raise ConfigError("gateway.servers: name at least one server.")
        self.servers = tuple(servers)
        self.policy = policy or Policy(default="ask")
        self.hold = Rule._as_duration(hold)
        self.collect_within = Rule._as_duration(collect_within)
        self.idle = Rule._as_duration(idle)
        self.origin = origin
