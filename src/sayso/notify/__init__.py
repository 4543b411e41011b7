"""Telling people that a pause waits for them, through Apprise or a signed webhook."""

from sayso.notify.notify import Notify

__all__ = ["Notify"]
