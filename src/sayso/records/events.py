"""What a stream yields.

`seq` orders the stored events. An event's `status` is as it was then, and its records are as they are now.
"""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from sayso.records.calls import Call, CallStatus
from sayso.records.pauses import (
    Pause,
    PauseStatus,
)
from sayso.records.record import Record
from sayso.records.runs import Message, RunStatus


class RunEvent(Record):
    type: Literal["run"] = "run"
    seq: int
    run: str
    thread: str
    at: datetime
    status: RunStatus


class CallEvent(Record):
    type: Literal["call"] = "call"
    seq: int
    run: str
    thread: str
    at: datetime
    status: CallStatus
    call: Call


class PauseEvent(Record):
    """A pause opened or closed, or got a vote that leaves it open."""

    type: Literal["pause"] = "pause"
    seq: int
    run: str
    thread: str
    at: datetime
    status: PauseStatus
    pause: Pause


class MessageEvent(Record):
    type: Literal["message"] = "message"
    seq: int
    run: str
    thread: str
    at: datetime
    message: Message


class TextEvent(Record):
    """A piece of a reply that is still being written. It is not stored: a `message` event follows."""

    type: Literal["text"] = "text"
    seq: None = None
    run: str
    thread: str
    path: list[str]
    parent: str | None = None
    text: str
    first: bool = False
    """`text` starts at a reply's beginning, and replaces any unfinished text that has the same `parent`."""


Event = Annotated[RunEvent | CallEvent | PauseEvent | MessageEvent | TextEvent, Field(discriminator="type")]
