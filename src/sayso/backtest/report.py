"""What a backtest found. Its fields are the JSON of `sayso backtest --json`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from sayso.records import Reason

EXAMPLES = 3
"""How many examples a report keeps for each cause."""


@dataclass
class Example:
    where: str
    name: str
    args: Mapping[str, Any]
    then: str
    reasons: tuple[Reason, ...]


class ToolCount(BaseModel):
    calls: int = 0
    pauses: int = 0
    denied: int = 0


@dataclass
class Gap:
    """Something that the recording cannot show. The real counts may be higher because of it."""

    what: str
    message: str
    count: int


class BacktestReport(BaseModel):
    runs: int = 0
    runs_paused: int = 0
    calls: int = 0
    pauses: int = 0
    denied: int = 0
    by_reason: Counter[str] = Counter()
    """Pauses by the kind of reason. A pause with two kinds counts under both."""
    by_tool: dict[str, ToolCount] = {}
    model_pauses: int = 0
    """Those of `pauses` that a spent budget put before a model request, not on a tool."""
    over_max_steps: int = 0
    """Runs that would have failed at `max_steps`."""
    objections: Counter[str] = Counter(rejected=0, edited=0)
    """The recorded calls that people rejected or edited. Only a ledger has them."""
    let_through: Counter[str] = Counter(rejected=0, edited=0)
    """Those of `objections` that the policy would run unasked, as they were proposed."""
    let_through_examples: list[Example] = []
    examples: list[Example] = []
    not_evaluated: list[Gap] = []
    unmatched: list[str] = []
    """Names in the policy that no recorded call matched."""

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")
