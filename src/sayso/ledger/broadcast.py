"""Packs the text that models are writing into PostgreSQL notifications, so that other processes can stream it."""

from collections.abc import Iterator, Sequence

from pydantic import ValidationError

from sayso.records import TextEvent

BACKLOG = 10_000
"""Deltas kept while they cannot be sent. The oldest are dropped."""
PAYLOAD_BYTES = 7_900
"""PostgreSQL refuses a payload of 8,000."""


def pack(sender: str, texts: Sequence[TextEvent]) -> list[str]:
    """The payloads of one transaction. The last is empty: it only says that there may be new events."""
    groups: list[list[TextEvent]] = []
    for piece in sorted(texts, key=lambda each: each.run):
        if (
            piece.first
            or not groups
            or (groups[-1][0].run, groups[-1][0].parent) != (piece.run, piece.parent)
        ):
            groups.append([])
        groups[-1].append(piece)
    bodies = [body for group in groups for body in _bodies(group[0], "".join(each.text for each in group))]
    # Numbered, because PostgreSQL delivers a transaction's equal payloads only once.
    return [f"{sender} {number} {body}" for number, body in enumerate([*bodies, ""])]


def _bodies(like: TextEvent, text: str) -> Iterator[str]:
    body = like.model_copy(update={"text": text}).model_dump_json()
    if len(body.encode()) <= PAYLOAD_BYTES:
        yield body
    elif half := len(text) // 2:
        yield from _bodies(like, text[:half])
        yield from _bodies(like.model_copy(update={"first": False}), text[half:])


def unpack(payload: str) -> TextEvent | None:
    """The text in a payload, if it has any in this format."""
    body = payload.split(" ", 2)[-1]
    try:
        return TextEvent.model_validate_json(body) if body else None
    except ValidationError:
        return None
