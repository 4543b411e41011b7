"""`Runtime`, and the two ways to advance runs: on one machine, and across many."""

from sayso.runtime.runtime import Runtime, ledger_of

__all__ = ["Runtime", "ledger_of"]
