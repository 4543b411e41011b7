"""The text and JSON that announce a pause. They go to an outside service, so they hold no argument and no fact."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from urllib.parse import quote

from sayso.notify.news import News
from sayso.records import Pause, Reason

_REASON_SIZE = 300
_MARKDOWN_SIZE = 800
"""Characters before escaping, so that the message and its link stay within Discord's 2,000."""
_MARKUP = re.compile(r"[\\`*_~|\[\]<>&#{]|^[-+]|(?<=\d)[.)](?= )")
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
    news: News
    told: Mapping[str, str]
    """What the target has been told before, as in `Notice.told`."""

    @property
    def title(self) -> str:
        waits = "still waits" if self.news.kind == "escalated" else "waits"
        return _line(f"{self.pause.shown.name} {waits} for a decision ({' > '.join(self.pause.call.path)})")

    @property
    def lines(self) -> list[str]:
        pause = self.pause
        lines = list(dict.fromkeys(map(_why, pause.reasons)))
        if self.news.kind == "escalated":
            lines.insert(0, f"Escalated to {', '.join(dict.fromkeys(self.news.groups))}.")
        if pause.reviewers:
            lines.append(f"Reviewers: {', '.join(pause.reviewers)}.")
        if pause.approvals > 1:
            lines.append(f"It takes {pause.approvals} approvals.")
        if pause.expires_at:
            lines.append(f"It expires at {pause.expires_at:%Y-%m-%d %H:%M} UTC.")
        return lines

    def to_text(self) -> str:
        return "\n".join([*self.lines, self.link])

    def to_markdown(self) -> str:
        """The title, the lines and the link, of which only the link is markup."""
        lines = "\n".join([self.title, *self.lines])[:_MARKDOWN_SIZE].splitlines()
        title, *rest = (_MARKUP.sub(r"\\\g<0>", line.strip()) for line in lines)
        # No backslash stops a mention in Discord, but a zero-width space does.
        text = "\n\n".join([f"**{title}**", *rest]).replace("@", "@\u200b")
        return self._with_link(text)

    def to_fenced_markdown(self) -> str:
        """The lines as a block of code, and the link. This is for Slack, where a backslash escapes nothing."""
        text = re.sub("[`@]", "\\g<0>\u200b", "\n".join(self.lines)[:_MARKDOWN_SIZE])
        return self._with_link(f"```\n{text}\n```")

    def _with_link(self, markdown: str) -> str:
        return f"{markdown}\n\n[Open the pause]({quote(self.link, safe=':/#%[]')})"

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
        at = pause.created_at
        if self.news.kind == "escalated":
            escalation = pause.escalated[self.news.number]
            data["escalation"] = escalation.to_json()
            at += timedelta(seconds=escalation.after)
        if pause.closed_at:
            who: dict[str, Any] = {"status": True, "decisions": {"__all__": {"type", "by", "via", "at"}}}
            data |= pause.model_dump(mode="json", include=who)
            at = pause.closed_at
        return {"type": f"pause.{self.news.kind}", "timestamp": at.isoformat(), "data": data}


def _why(reason: Reason) -> str:
    as_written = reason.kind in ("interrupt", "cost") or (reason.kind == "action" and not reason.detail)
    return _line(reason.message) if as_written else _IN_GENERAL[reason.kind]


def _line(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text[:_REASON_SIZE])
