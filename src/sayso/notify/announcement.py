"""The text and JSON that announce a pause. They go to an outside service, so they hold no argument and no fact."""

from dataclasses import dataclass
from typing import Any

from sayso.records import Pause, Reason

_REASON_SIZE = 300
_IN_GENERAL = {
    "action": "The facts have changed since they were shown.",
    "progress": "The agent is repeating itself.",
    "custom": "A breakpoint stopped it.",
    "error": "A rule could not be evaluated.",
    "unknown_outcome": "It may or may not have taken effect.",
}
"""Replaces the message of each kind of reason that can quote an argument or a fact."""


@dataclass(frozen=True)
class Announcement:
    pause: Pause
    link: str

    @property
    def title(self) -> str:
        return _line(f"{self.pause.shown.name} waits for a decision ({' > '.join(self.pause.call.path)})")

    @property
    def body(self) -> str:
        pause = self.pause
        lines = list(dict.fromkeys(map(_why, pause.reasons)))
        if pause.reviewers:
            lines.append(f"Reviewers: {', '.join(pause.reviewers)}.")
        if pause.approvals > 1:
            lines.append(f"It takes {pause.approvals} approvals.")
        if pause.expires_at:
            lines.append(f"It expires at {pause.expires_at:%Y-%m-%d %H:%M} UTC.")
        return "\n".join([*lines, self.link])

    def to_json(self) -> dict[str, Any]:
        """The webhook's body, in the shape that Standard Webhooks recommends."""
        pause = self.pause
        data = pause.model_dump(
            mode="json", include={"run", "thread", "reviewers", "approvals", "expires_at"}
        )
        data |= {
            "pause": pause.id,
            "path": pause.call.path,
            "kind": pause.call.kind,
            "name": pause.shown.name,
            "reasons": [{"kind": reason.kind, "message": _why(reason)} for reason in pause.reasons],
            "link": self.link,
        }
        return {"type": "pause.opened", "timestamp": pause.created_at.isoformat(), "data": data}


def _why(reason: Reason) -> str:
    as_written = reason.kind in ("interrupt", "cost") or (reason.kind == "action" and not reason.detail)
    return _line(reason.message) if as_written else _IN_GENERAL[reason.kind]


def _line(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text[:_REASON_SIZE])
