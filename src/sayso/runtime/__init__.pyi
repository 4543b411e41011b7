from .runtime import Runtime as Runtime
from .runtime import agents_of as agents_of
from .runtime import ledger_of as ledger_of
