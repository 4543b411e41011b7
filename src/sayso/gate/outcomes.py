"""Words the outcome of a call for the model.

The model's own message is never rewritten, so this text also has to say what a reviewer changed. It states
facts and gives no orders, because a model may repeat it to the user word for word.
"""

import json
from collections.abc import Iterable
from typing import Any

from sayso.records import Action, Call
from sayso.tools.results import to_content

_LONGEST = 1_000
"""Characters of a call, a reason or a result in a line of `decisions` or `done_instead`."""
_MOST_DONE_INSTEAD = 10
_NOT_RUN = {
    "rejected": "A reviewer rejected this call, so it did not run.",
    "denied": "The policy denied this call, so it did not run.",
    "expired": "Nobody approved this call in time, so it did not run.",
    "cancelled": "The run was stopped, so this call did not run.",
    "unknown": "The outcome of this call is unknown: it may have taken effect, so a second try could do it twice.",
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


def decisions(calls: Iterable[Call]) -> list[str]:
    """A line for each call that a reviewer changed or rejected, for a model that has not seen these calls."""
    lines = []
    for call in calls:
        if call.status == "rejected":
            reason = f" Reason: {' '.join(call.message[:_LONGEST].split())}" if call.message else ""
            lines.append(f"A reviewer rejected {spell(call)[:_LONGEST]}, so it did not run.{reason}")
        elif call.edited:
            before, after = spell(call.proposed)[:_LONGEST], spell(call)[:_LONGEST]
            ran = ", which ran in its place" if call.status == "done" else ""
            lines.append(f"A reviewer changed {before} to {after}{ran}.")
    return list(dict.fromkeys(lines))


def done_instead(calls: Iterable[Call]) -> list[str]:
    """A line for each of the last tools that ran under a changed hand-over. `calls` has to hold that hand-over.

    A worker that is given another's task tends to report it in the task's words, whatever it really did.
    """
    changed, lines = set(), []
    for call in calls:
        if call.kind == "worker" and (call.edited or call.parent in changed):
            changed.add(call.id)
        elif call.parent in changed and (call.kind, call.status) == ("tool", "done"):
            result = json.dumps(call.result, ensure_ascii=False)[:_LONGEST]
            lines.append(f"What was done instead: {spell(call)[:_LONGEST]}, with the result {result}")
    return lines[-_MOST_DONE_INSTEAD:]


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
