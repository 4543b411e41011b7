"""Reads the `engine` setting, which names the Temporal service that hands runs to runners."""

from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from sayso.errors import ConfigError

PORT = 7233


@dataclass(frozen=True)
class Engine:
    """A part that is `None` is left to Temporal's own settings."""

    address: str | None
    namespace: str | None


def parse_engine(url: object) -> Engine:
    """The errors do not quote the URL, in which someone may have put a key."""
    malformed = ConfigError(
        "The engine must be a URL like temporal://HOST:7233/NAMESPACE. To use PostgreSQL alone, name no engine."
    )
    if not isinstance(url, str) or not url.strip().lower().startswith("temporal://"):
        raise malformed
    try:
        parts = urlsplit(url.strip())
        port = parts.port
    except ValueError:
        raise malformed from None
    if "@" in url or parts.query or parts.fragment:
        raise ConfigError(
            "The engine's URL takes only a host, a port and a namespace. Give keys and TLS in Temporal's own "
            "settings, such as TEMPORAL_API_KEY and TEMPORAL_TLS."
        )
    namespace = parts.path.strip("/")
    if "/" in namespace or (parts.netloc and not parts.hostname):
        raise malformed
    address = parts.netloc if port is not None else parts.netloc and f"{parts.netloc.rstrip(':')}:{PORT}"
    return Engine(address or None, unquote(namespace) or None)
