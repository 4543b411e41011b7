"""The SQL record of threads, runs, calls, pauses, decisions and events: one module to a noun."""

from sayso.ledger.ledger import Ledger
from sayso.ledger.transaction import Tx

__all__ = ["Ledger", "Tx"]
