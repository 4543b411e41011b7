"""The bundled agents. They run with no key, on offline models that are made of rules."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sayso.agents.agent import Agent

__all__ = ["ORIGIN", "agents"]

ORIGIN = "bundled"
"""Tells these agents from a user's own of the same names."""


def agents() -> "list[Agent]":
    """Built on each call, so that importing this package does not import LangChain."""
    from sayso.examples import calculator, researcher, weather

    return [*calculator.agents(), researcher.agent(), weather.agent()]
