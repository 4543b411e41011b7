"""The built-in breakpoints, which pause a thread that has spent its budget or that repeats itself."""

from collections.abc import Sequence
from typing import Any

from sayso.errors import quoted
from sayso.policy.settings import PolicySettings
from sayso.policy.verdict import Candidate, ThreadState
from sayso.records import Call, Reason
from sayso.tools.results import as_text

_FINISHED = frozenset({"done", "error", "answered", "rejected", "denied", "expired"})
_SHOWN_CHARACTERS = 300


def overspent(policies: Sequence[PolicySettings], state: ThreadState) -> tuple[Reason, ...]:
    """The reason to pause if the thread has reached a budget's limit, or if its spending is not known."""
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


def no_progress(call: Candidate, recent: Sequence[Call], repeats: int) -> Reason | None:
    """The reason to pause if the call is proposed for the `repeats`th time, and had the same result so far."""
    finished = [each for each in recent if each.status in _FINISHED and each.kind != "model"]
    same = [
        place
        for place, each in enumerate(finished)
        if each.name == call.name and each.kind == call.kind and each.args == call.args
    ][1 - repeats :]
    if len(same) < repeats - 1 or any(
        _outcome(finished[place]) != _outcome(finished[same[0]]) for place in same
    ):
        return None
    loop = [
        {
            "name": each.name,
            "args": {key: _cut(value) for key, value in each.args.items()},
            "result": _cut(_outcome(each)),
        }
        for each in finished[same[0] :]
    ]
    before = "once" if repeats == 2 else f"{repeats - 1} times, with the same result each time"
    message = f"No progress: {quoted(call.name)} was already called with these arguments {before}."
    return Reason(kind="progress", message=message, detail={"calls": loop})


def _outcome(call: Call) -> Any:
    return call.message if call.result is None else call.result


def _cut(value: Any) -> Any:
    text = as_text(value)
    return value if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"
