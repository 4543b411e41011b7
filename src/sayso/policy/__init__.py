"""What happens to a call: it is allowed, it waits for a person, or it is denied."""

from sayso.policy.breakpoints import overspent
from sayso.policy.judge import assess, is_idempotent, needs_history, time_limit
from sayso.policy.policy import Policy
from sayso.policy.prices import Price
from sayso.policy.rule import Rule
from sayso.policy.settings import Budget
from sayso.policy.verdict import RECENT, Candidate, ThreadState, Verdict

__all__ = [
    "RECENT",
    "Budget",
    "Candidate",
    "Policy",
    "Price",
    "Rule",
    "ThreadState",
    "Verdict",
    "assess",
    "is_idempotent",
    "needs_history",
    "overspent",
    "time_limit",
]
