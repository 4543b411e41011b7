"""The HTTP API and the console, to serve on their own or to mount in another application."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sayso.server.identity import Identity

if TYPE_CHECKING:
    from sayso.server.application import app
    from sayso.server.oidc import Oidc

__all__ = ["Identity", "Oidc", "app"]

if not TYPE_CHECKING:  # loaded on first use, so that `sayso token` does not pay for importing FastAPI

    def __getattr__(name: str) -> Any:
        if home := {"app": "application", "Oidc": "oidc"}.get(name):
            return getattr(import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
