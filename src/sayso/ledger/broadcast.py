"""Packs the text that models are writing into PostgreSQL notifications, so that other processes can stream it."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from pydantic import ValidationError

from sayso.records import TextEvent

BACKLOG = 10_000
"""Deltas kept while they cannot be sent. The oldest are dropped."""
PAYLOAD_BYTES = 7_900
"""PostgreSQL refuses a payload of 8,000."""


def pack(sender: str, texts: Sequence[TextEvent]) -> list[str]:
    """The payloads of one transaction. The last is empty: it only says that there may be new events."""
    bodies: list[str] = []
    by_run = sorted(texts, key=lambda each: each.run)
    for _, group in groupby(by_run, lambda each: (each.run, each.path, each.parent)):
        pieces = list(group)
        bodies += _bodies(pieces[0], "".join(each.text for each in pieces))
    # Numbered, because PostgreSQL delivers a transaction's equal payloads only once.
    return [f"{sender} {number} {body}" for number, body in enumerate([*bodies, ""])]


def _bodies(like: TextEvent, text: str) -> Iterator[str]:
    body = like.model_copy(update={"text": text}).model_dump_json()
    if len(body.encode()) <= PAYLOAD_BYTES:
        yield body
    elif half := len(text) // 2:
        yield from _bodies(like, text[:half])
        yield from _bodies(like, text[half:])


def unpack(payload: str) -> TextEvent | None:
    """The text in a payload, if it has any in this format."""
    body = payload.split(" ", 2)[-1]
    try:
        return TextEvent.model_validate_json(body) if body else None
    except ValidationError:
        return None
