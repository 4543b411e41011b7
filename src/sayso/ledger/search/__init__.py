"""Finds runs by date, agent, tool, decision, decider and text, through an index that is filled in the background."""

from sayso.ledger.search.filters import RunFilter
from sayso.ledger.search.query import agents, find

__all__ = ["RunFilter", "agents", "find"]
