"""The frozen records that every way in shares. Their fields are the JSON of the command line and the API."""

from sayso.records.calls import Action, Call, CallKind, CallStatus, External, ToolInfo
from sayso.records.decisions import (
    Abort,
    Approve,
    Decision,
    DecisionType,
    Edit,
    Reject,
    Respond,
    Retry,
    Reviewer,
    TopUp,
    Vote,
)
from sayso.records.events import CallEvent, Event, MessageEvent, PauseEvent, RunEvent, TextEvent
from sayso.records.pauses import (
    DecisionResult,
    Escalation,
    Evidence,
    Pause,
    PauseOrder,
    PauseStatus,
    Problem,
    Reason,
    ReasonKind,
    Reveal,
    Review,
)
from sayso.records.record import Page, Record, StrictRecord
from sayso.records.runs import AgentInfo, AllowedCommand, Failure, Message, Run, RunStatus, Thread, Usage
from sayso.records.stats import Stats, StatsRow

__all__ = [
    "Abort",
    "Action",
    "AgentInfo",
    "AllowedCommand",
    "Approve",
    "Call",
    "CallEvent",
    "CallKind",
    "CallStatus",
    "Decision",
    "DecisionResult",
    "DecisionType",
    "Edit",
    "Escalation",
    "Event",
    "Evidence",
    "External",
    "Failure",
    "Message",
    "MessageEvent",
    "Page",
    "Pause",
    "PauseEvent",
    "PauseOrder",
    "PauseStatus",
    "Problem",
    "Reason",
    "ReasonKind",
    "Record",
    "Reject",
    "Respond",
    "Retry",
    "Reveal",
    "Review",
    "Reviewer",
    "Run",
    "RunEvent",
    "RunStatus",
    "Stats",
    "StatsRow",
    "StrictRecord",
    "TextEvent",
    "Thread",
    "ToolInfo",
    "TopUp",
    "Usage",
    "Vote",
]

# A checkpoint names the class of each record in a graph's state by its module, and is read only if that name matches.
for _each in map(globals().get, __all__):
    if isinstance(_each, type):
        _each.__module__ = __name__
del _each
