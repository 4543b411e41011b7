"""`Runtime`, and the two ways to advance runs: on one machine, and across many."""

from sayso.runtime.runtime import Runtime, agents_of, ledger_of

__all__ = ["Runtime", "agents_of", "ledger_of"]
