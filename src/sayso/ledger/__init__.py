"""The database of threads, runs, calls, pauses, decisions and events. Each table has a module with its queries."""

from sayso.ledger.ledger import Ledger
from sayso.ledger.transaction import Tx

__all__ = ["Ledger", "Tx"]
