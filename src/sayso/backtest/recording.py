"""`Recording`: a past run in the form that a backtest replays, whether it came from the ledger or a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sayso.records import Call, Usage


@dataclass
class Step:
    """Calls that were proposed together, so that none of them could see another's result."""

    calls: list[Call] = field(default_factory=list)
    usage: Usage | None = None
    """What the reply cost, if the step is one reply and that was recorded."""
    opens: bool = False
    """The first reply after a message from the user."""
    invalid: int = 0
    """Further calls whose arguments could not be read. The gate refuses those before any policy."""


@dataclass
class Recording:
    where: str
    """How to find it again: a line, or a run's id."""
    steps: list[Step]
    context: Mapping[str, Any] = field(default_factory=dict)
    continues: bool = False
    """It belongs to the same thread as the recording before it."""
    usage: Usage | None = None
    """What the whole run cost, where that is not known reply by reply."""
    outcomes: Mapping[str, str] = field(default_factory=dict)
    """What people made of each call that they decided, by its id: approved, edited, rejected or answered."""
