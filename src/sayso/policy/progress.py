"""The progress breakpoint."""

import json
from collections.abc import Sequence
from typing import Any

from sayso.errors import quoted
from sayso.policy.verdict import Candidate
from sayso.records import Call, Reason

_SETTLED = frozenset({"done", "error", "answered", "rejected", "denied", "expired"})
_SHOWN = 300


def stuck(call: Candidate, recent: Sequence[Call], repeats: int) -> Reason | None:
    """The loop, if this is the call's `repeats`th time and the ones before it all came to the same."""
    settled = [each for each in recent if each.status in _SETTLED and each.kind != "model"]
    same = [
        place
        for place, each in enumerate(settled)
        if each.name == call.name and each.kind == call.kind and each.args == call.args
    ][1 - repeats :]
    if len(same) < repeats - 1 or any(
        _outcome(settled[place]) != _outcome(settled[same[0]]) for place in same
    ):
        return None
    loop = [
        {
            "name": each.name,
            "args": {key: _cut(value) for key, value in each.args.items()},
            "result": _cut(_outcome(each)),
        }
        for each in settled[same[0] :]
    ]
    before = "once" if repeats == 2 else f"{repeats - 1} times, with the same result each time"
    message = f"No progress: {quoted(call.name)} was already called with these arguments {before}."
    return Reason(kind="progress", message=message, detail={"calls": loop})


def _outcome(call: Call) -> Any:
    return call.message if call.result is None else call.result


def _cut(value: Any) -> Any:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return value if len(text) <= _SHOWN else text[:_SHOWN] + "…"
