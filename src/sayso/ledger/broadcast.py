"""The format of the PostgreSQL notifications in which processes tell each other of events and streamed text."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from pydantic import TypeAdapter, ValidationError

from sayso.ledger.signals import EventSignal
from sayso.records import TextEvent

News = EventSignal | TextEvent

EVERYTHING = "sayso"
"""The channel that has all events and all text."""
FOR_RUNNERS = "sayso_runners"
"""The channel that has only what a runner must act on."""

BACKLOG = 10_000
"""How many events and pieces of text are kept while they cannot be sent. The oldest are dropped."""
PAYLOAD_BYTES = 7_900
"""PostgreSQL refuses a payload of 8,000."""
_SIGNALS_PER_PAYLOAD = 80

_Signals = list[tuple[int, str, str, str | None]]
_BODY: TypeAdapter[_Signals | TextEvent] = TypeAdapter(_Signals | TextEvent)


def address(news: Sequence[News]) -> Iterator[tuple[str, News]]:
    """Pair the events of one write, or a piece of text, with each channel that they go to.

    Runners are told when a run is queued or aborted, and when a pause closes in a run that is still going on.
    """
    signals = [each for each in news if isinstance(each, EventSignal)]
    moved = {each.run: each for each in signals if each.type == "run"}  # where the write has left each run
    yield from ((EVERYTHING, each) for each in news)
    for each in signals:
        if (each is moved.get(each.run) and each.status in ("queued", "aborted")) or (
            each.type == "pause" and each.status != "open" and each.run not in moved
        ):
            yield FOR_RUNNERS, each


def pack(sender: str, batch: Sequence[tuple[str, News]]) -> list[tuple[str, str]]:
    """The channel and payload of each notification. On each channel the order is kept."""
    bodies = [
        (channel, body)
        for channel in (EVERYTHING, FOR_RUNNERS)
        for body in _bodies([each for to, each in batch if to == channel])
    ]
    # Numbered, because PostgreSQL delivers a transaction's equal payloads only once.
    return [(channel, f"{sender} {number} {body}") for number, (channel, body) in enumerate(bodies)]


def _bodies(news: list[News]) -> Iterator[str]:
    for _, group in groupby(news, type):
        alike = list(group)
        signals = [each[:4] for each in alike if isinstance(each, EventSignal)]
        for start in range(0, len(signals), _SIGNALS_PER_PAYLOAD):
            yield _BODY.dump_json(signals[start : start + _SIGNALS_PER_PAYLOAD]).decode()
        for pieces in _by_reply([each for each in alike if isinstance(each, TextEvent)]):
            yield from _text_bodies(pieces[0], "".join(each.text for each in pieces))


def _by_reply(texts: list[TextEvent]) -> list[list[TextEvent]]:
    """Group the pieces that follow each other in one reply, so that they can be sent as one."""
    groups: list[list[TextEvent]] = []
    for piece in sorted(texts, key=lambda each: each.run):
        if (
            piece.first
            or not groups
            or (groups[-1][0].run, groups[-1][0].parent) != (piece.run, piece.parent)
        ):
            groups.append([])
        groups[-1].append(piece)
    return groups


def _text_bodies(like: TextEvent, text: str) -> Iterator[str]:
    body = like.model_copy(update={"text": text}).model_dump_json()
    if len(body.encode()) <= PAYLOAD_BYTES:
        yield body
    elif half := len(text) // 2:
        yield from _text_bodies(like, text[:half])
        yield from _text_bodies(like.model_copy(update={"first": False}), text[half:])


def unpack(payload: str) -> Sequence[News]:
    """What a payload tells of. One in another format tells of nothing."""
    try:
        body = _BODY.validate_json(payload.split(" ", 2)[-1])
    except ValidationError:
        return []
    return [body] if isinstance(body, TextEvent) else [EventSignal(*each, heard=True) for each in body]
