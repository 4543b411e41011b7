"""Draws a pause in Slack's Block Kit. What others wrote goes into rich text elements, which Slack does not parse."""

from collections.abc import Iterator, Mapping
from html import escape
from typing import Any

from sayso.gate import reviews
from sayso.masking.secrets import MASK
from sayso.notify.announcement import Announcement
from sayso.records import Pause
from sayso.terminal import wording
from sayso.terminal.text import counted, label, literal, one_line, trail

Block = dict[str, Any]

WHOLE_SIZE = 2_500
"""The most characters of arguments, facts and reasons that a card shows. Beyond that it has only the link."""
_LINE_SIZE = 300
_VOTES_SHOWN = 5
_ENDINGS = {
    "superseded": "Superseded by an edit or a top-up",
    "expired": "Expired before it was decided",
    "cancelled": "Cancelled, because the run ended",
}


def card(announcement: Announcement) -> dict[str, Any]:
    """The arguments for posting or updating the message."""
    pause = announcement.pause
    title = announcement.title if pause.status == "open" else _ending(pause)
    parts = [_part("section", title, bold=True), *(_question(pause) or [])]
    if standing := "\n".join(one_line(line, _LINE_SIZE) for line in _standing(pause)):
        parts.append(_part("section", standing))
    buttons, link = [], "Open in sayso"
    if pause.status == "open" and not why_only_the_link(pause):
        buttons.append(_button("approve", "Approve", value=pause.id, style="primary"))
        buttons.append(_button("reject", "Reject", value=pause.id, style="danger"))
        link = "Edit in sayso" if "edit" in pause.choices else link
    buttons.append(_button("open", link, url=announcement.link))
    return _message(title, parts, {"type": "actions", "elements": buttons})


def refusal(why: str) -> dict[str, Any]:
    """The arguments for the message that tells someone why their click decided nothing."""
    return _message(why, [_part("section", one_line(why, WHOLE_SIZE))])


def _message(summary: str, parts: list[Block], *blocks: Block) -> dict[str, Any]:
    """Slack draws the blocks, and uses the summary only in notifications. It finds a mention in neither."""
    return {
        "text": escape(summary, quote=False),
        "blocks": [{"type": "rich_text", "elements": parts}, *blocks],
        "parse": "none",
        "link_names": False,
    }


def why_only_the_link(pause: Pause) -> str | None:
    """Why the pause cannot be decided on its card, or `None` if it can."""
    if _has_masks(pause):
        return "This holds sensitive values, which are not shown here."
    if _question(pause) is None:
        return "This is too long to show whole here."
    if "approve" not in pause.choices:  # a question or an unknown outcome
        return "This takes another answer than Approve."
    if any(reason.kind == "progress" and "earlier" in reason.detail for reason in pause.reasons):
        return "This repeats an earlier call, which may have taken effect."
    if any(vote.remember or vote.commands or vote.top_up for vote in pause.decisions):
        return "An earlier approval grants more than this call, and yours would confirm that."
    return None


def rejection_form(pause: Pause) -> Block:
    field = {"type": "plain_text_input", "action_id": "reason", "multiline": True, "max_length": 2_000}
    return {
        "type": "modal",
        "callback_id": "reject",
        "private_metadata": pause.id,
        "title": _plain("Reject"),
        "submit": _plain("Reject"),
        "blocks": [
            {"type": "input", "block_id": "reason", "label": _plain("Tell the agent why"), "element": field}
        ],
    }


def _ending(pause: Pause) -> str:
    subject = one_line(f"{pause.shown.name} ({trail(pause.call.path)})", _LINE_SIZE)
    if pause.status != "decided":
        return f"{_ENDINGS[pause.status]}: {subject}"
    deed = reviews.deed(pause.decisions[-1], pause, subject)
    return deed[0].upper() + deed[1:]


def _has_masks(pause: Pause) -> bool:
    """Whether a mask is in what the card would show. One in the request or the evidence does not count."""
    return pause.masked and bool(MASK.search(pause.model_dump_json(include={"shown", "facts", "reasons"})))


def _question(pause: Pause) -> list[Block] | None:
    """The call, the facts and the reasons, or `None` if they cannot be shown whole."""
    if _has_masks(pause):
        return None
    call = (
        wording.subject(pause)
        if pause.call.kind == "model"
        else _fields(label(pause.shown.name), pause.shown.args)
    )
    facts = _fields("Facts", pause.facts) if pause.facts else ""
    reasons = "\n".join(one_line(reason.message) for reason in pause.reasons if reason.message)
    folder = f"\nin the folder {literal(where.cwd)}" if (where := pause.call.external) and where.cwd else ""
    texts = [("preformatted", call + folder), ("preformatted", facts), ("section", reasons)]
    if sum(len(text) for _, text in texts) > WHOLE_SIZE:
        return None
    return [_part(kind, text) for kind, text in texts if text]


def _fields(heading: str, values: Mapping[str, Any]) -> str:
    return "\n".join(
        [heading, *(f"  {label(key)}: {literal(value, WHOLE_SIZE)}" for key, value in values.items())]
    )


def _standing(pause: Pause) -> Iterator[str]:
    # A note or an answer was not written for a whole channel, and an edit would quote the call's arguments.
    hidden = dict.fromkeys(["note", "result"] if _question(pause) else ["note", "result", "args"])
    for vote in pause.decisions[-_VOTES_SHOWN:]:
        yield wording.vote(vote.model_copy(update=hidden), pause)
    if pause.status != "open":
        return
    if why := why_only_the_link(pause):
        yield f"{why} Open it to decide."
    if pause.ran_before:
        times = counted(len(pause.ran_before), "time")
        yield f"Warning: the same call has already taken effect in this thread, {times}."
    if needs := wording.needs(pause):
        yield f"Needs {needs}."
    if pause.expires_at:
        yield f"Expires at {pause.expires_at:%Y-%m-%d %H:%M} UTC."
    if caller := wording.caller(pause.call):
        yield caller


def _part(kind: str, text: str, **style: bool) -> Block:
    element: Block = {"type": "text", "text": text}
    return {"type": f"rich_text_{kind}", "elements": [element | {"style": style} if style else element]}


def _button(action: str, text: str, **settings: str) -> Block:
    return {"type": "button", "action_id": action, "text": _plain(text), **settings}


def _plain(text: str) -> Block:
    return {"type": "plain_text", "text": text}
