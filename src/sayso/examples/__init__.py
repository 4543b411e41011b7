"""The bundled agents. They run with no key, on offline models that are made of rules."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sayso.agents.agent import Agent

__all__ = ["ORIGIN", "agents"]

ORIGIN = "bundled"
"""Tells these agents from a user's own of the same names."""


def agents() -> "list[Agent]":
    """Built on each call, so that importing this package does not import LangChain."""
    from importlib.util import find_spec

    from sayso.examples import calculator

    others = [f"{__name__}.{name}" for name in ("researcher", "weather")]
    return [*calculator.agents(), *(import_module(name).agent() for name in others if find_spec(name))]
