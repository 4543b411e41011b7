from .runtime import Runtime as Runtime
from .runtime import agents_of as agents_of
from .runtime import external_agent_of as external_agent_of
from .runtime import for_display as for_display
from .runtime import ledger_of as ledger_of
from .runtime import notify_of as notify_of
from .runtime import offer_for_review as offer_for_review
from .runtime import people_of as people_of
