"""Words the outcome of a call for the model.

The model's own message is never rewritten, so this text also has to say what a reviewer changed.
"""

import json
from typing import Any

from sayso.records import Action, Call
from sayso.tools.results import to_content

_NOT_RUN = {
    "rejected": "A reviewer rejected this call, so it did not run. Do not propose it again.",
    "denied": "The policy denied this call, so it did not run.",
    "expired": "Nobody approved this call in time, so it did not run.",
    "cancelled": "The run was stopped, so this call did not run.",
    "unknown": "The outcome of this call is unknown: it may have taken effect. Do not repeat it.",
    "error": "This call did not run.",
}


def spell(action: Action | Call) -> str:
    """A call on one line, as in `mult({"a": 10, "b": 5})`."""
    return f"{action.name}({json.dumps(action.args, ensure_ascii=False)})"


def has_result(call: Call) -> bool:
    return call.status in ("done", "answered") or (call.status == "error" and call.started_at is not None)


def remark(call: Call) -> str | None:
    """A line that says what a reviewer changed, if anything."""
    if not call.edited:
        return None
    return f"[A reviewer changed this call from {spell(call.proposed)} to {spell(call)}.]"


def told(call: Call) -> str | list[dict[str, Any]]:
    """The content of the call's tool message: any `remark`, then the result or why there is none."""
    if has_result(call):
        content = to_content(call.result)
    elif call.status == "cancelled" and call.started_at:
        content = "The run was stopped before this task was finished. Some of its steps may have happened."
    else:
        content = _NOT_RUN.get(call.status, _NOT_RUN["cancelled"])
        content += f" Reason: {call.message}" if call.message else ""
    if not (line := remark(call)):
        return content
    return f"{line}\n{content}" if isinstance(content, str) else [{"type": "text", "text": line}, *content]
