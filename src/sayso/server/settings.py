"""The keys of the `[server]` table of `sayso.toml`."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field

from sayso.notify import address
from sayso.policy.table import Table
from sayso.server import bounds
from sayso.server.oidc import Oidc


class Provider(Table):
    issuer: str
    audience: str
    jwks_url: str | None = None
    name_claim: str = "sub"
    groups_claim: str = "groups"
    roles: dict[str, list[str] | str] | None = None
    client_id: str | None = None
    client_secret: str | None = Field(default=None, repr=False)
    scope: str = "openid profile email"
    trust_email: bool | None = None

    def build(self) -> Oidc:
        return Oidc(**dict(self))


class Settings(Table):
    host: str = Field(default=address.HOST, min_length=1)
    port: int = Field(default=address.PORT, ge=0, le=65_535)
    url: str | None = Field(default=None, pattern=r"^https?://[^\s#?]+$")
    """Where people reach the console, if that is not where it listens."""
    hosts: list[str] = []
    origins: list[str] = []
    oidc: Provider | None = None
    requests_per_second: float = Field(default=bounds.REQUESTS_PER_SECOND, gt=0)
    open_streams: int = Field(default=bounds.OPEN_STREAMS, ge=1)
    open_waits: int = Field(default=bounds.OPEN_WAITS, ge=1)

    @classmethod
    def read(cls, table: Mapping[str, Any]) -> Self:
        return cls(**table)
