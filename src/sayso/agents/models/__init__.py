"""Chat models: making a provider's client, sending it a request, and reading the reply."""

from sayso.agents.models.providers import describe, resolve
from sayso.agents.models.replies import UNREADABLE, defect_of, is_unreadable, proposals

__all__ = ["UNREADABLE", "defect_of", "describe", "is_unreadable", "proposals", "resolve"]
