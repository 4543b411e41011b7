"""The cost breakpoint."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from sayso.policy.table import Table
from sayso.policy.verdict import ThreadState
from sayso.records import Reason

if TYPE_CHECKING:
    from sayso.policy.policy import Policy


class Budget(Table):
    """What a thread may spend, workers included, before each further step needs approval."""

    tokens: int | None = Field(default=None, ge=0, le=10**15, strict=True)
    usd: float | None = Field(default=None, ge=0, le=10**9, strict=True)

    @model_validator(mode="after")
    def _sets_a_limit(self) -> Self:
        if self.tokens is None and self.usd is None:
            raise ValueError("sets no limit. Give tokens, usd or both.")
        return self


def overspent(policies: Sequence["Policy"], state: ThreadState) -> tuple[Reason, ...]:
    """Why the thread may not spend more unasked: it has reached a limit, or its spending is not known."""
    budgets = [policy.budget for policy in policies if policy.budget]
    if not budgets:
        return ()
    spent, extra = state.usage, state.top_up
    tokens = min((each.tokens + extra.tokens for each in budgets if each.tokens is not None), default=None)
    usd = min((round(each.usd + extra.usd, 12) for each in budgets if each.usd is not None), default=None)

    messages = []
    if tokens is not None and spent.tokens >= tokens:
        label = " (an estimate)" if spent.estimated else ""
        messages.append(f"The thread has used {spent.tokens:,} tokens{label} of its budget of {tokens:,}.")
    if usd is not None and spent.usd >= usd:
        messages.append(f"The thread has spent {dollars(spent.usd)} of its budget of {dollars(usd)}.")
    if usd is not None and spent.unpriced:
        messages.append(
            f"The budget of {dollars(usd)} cannot be checked: {_replies(spent.unpriced)} came from a model "
            "with no known price. Give its price in the policy's prices."
        )
    if spent.uncounted:
        messages.append(f"The budget cannot be checked: {_replies(spent.uncounted)} reported no usage.")
    if not messages:
        return ()
    detail = {"spent": {"tokens": spent.tokens, "usd": spent.usd}, "limit": {"tokens": tokens, "usd": usd}}
    return (Reason(kind="cost", message=" ".join(messages), detail=detail),)


def dollars(amount: float) -> str:
    whole, fraction = f"{amount:,.{2 if amount >= 1 else 6}f}".split(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"


def _replies(count: int) -> str:
    return "1 reply" if count == 1 else f"{count:,} replies"
