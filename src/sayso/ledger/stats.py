"""Counts pauses and what people decided, by tool, rule, reviewer and day."""

import math
from collections import Counter, defaultdict
from datetime import datetime
from itertools import groupby
from typing import Any

from sqlalchemy import Row, select

from sayso.errors import quoted
from sayso.ledger import tables
from sayso.ledger.transaction import Tx, Where
from sayso.records import Stats, StatsRow

OUTCOMES = {
    "approve": "approved",
    "retry": "approved",
    "edit": "edited",
    "reject": "rejected",
    "abort": "rejected",
    "respond": "answered",
}
_BREAKPOINTS = {
    "cost": "The budget was spent.",
    "progress": "The agent repeated a call.",
    "custom": "A custom breakpoint asked.",
    "error": "A rule could not be checked.",
    "unknown_outcome": "The outcome was unknown.",
}
"""Names for the kinds of reason whose messages differ from call to call."""

_pauses, _votes = tables.pauses.c, tables.decisions.c
_ROWS = (
    select(_pauses.seq, _pauses.status, _pauses.reasons, _pauses.created_at, tables.calls.c.name)
    .add_columns(_pauses.supersedes, _votes.type, _votes.by, _votes.at)
    .join_from(tables.pauses, tables.calls, tables.calls.c.id == _pauses.call)
    .join(tables.runs, tables.runs.c.id == _pauses.run)
    .outerjoin(tables.decisions, _votes.pause == _pauses.id)
    .order_by(_pauses.seq, _votes.seq)
)


class _Tally:
    def __init__(self) -> None:
        self.outcomes: Counter[str] = Counter()
        self.waits: list[float] = []

    def add(self, outcome: str, opened: datetime, decided: datetime | None) -> None:
        self.outcomes[outcome] += 1
        if decided:
            self.waits.append(max((decided - opened).total_seconds(), 0))  # two machines' clocks may differ

    def row(self, name: str) -> StatsRow:
        waits = sorted(self.waits)
        median, p90 = (waits[math.ceil(len(waits) * share) - 1] if waits else None for share in (0.5, 0.9))
        totals = {"pauses": self.outcomes.total(), "decided": len(waits)}
        return StatsRow(name=name, median_seconds=median, p90_seconds=p90, **{**self.outcomes, **totals})


def gather(tx: Tx, where: Where) -> Stats:
    """The figures of the pauses that meet `where`, which may speak of their calls and runs too."""
    total = _Tally()
    tools, rules, people, days = (defaultdict[str, _Tally](_Tally) for _ in range(4))
    spellings: dict[str, str] = {}
    rows = tx.execute(_ROWS.where(*where).execution_options(yield_per=1_000))
    for _, group in groupby(rows, key=lambda row: row.seq):
        *earlier, pause = group  # one row with no vote if there is none
        votes = [each for each in (*earlier, pause) if each.type and not _is_carried(each)]
        if pause.status == "decided" and pause.type:
            votes = votes or [pause]
        is_decided = bool(votes) and (
            pause.status == "decided" or (pause.status, pause.type) == ("superseded", "edit")
        )
        outcome = OUTCOMES[pause.type] if is_decided else pause.status
        named = (rules[name] for name in {_rule(reason) for reason in pause.reasons})
        for tally in (total, tools[pause.name], days[pause.created_at.date().isoformat()], *named):
            tally.add(outcome, pause.created_at, pause.at if is_decided else None)
        for vote in votes:
            name = spellings.setdefault(vote.by.casefold(), vote.by)
            people[name].add(OUTCOMES[vote.type], vote.created_at, vote.at)
    return Stats(
        total=total.row("All"),
        by_tool=_largest_first(tools),
        by_rule=_largest_first(rules),
        by_reviewer=_largest_first(people),
        by_day=[days[day].row(day) for day in sorted(days)],
    )


def _is_carried(vote: Row[Any]) -> bool:
    """Whether the vote came over from the pause that this one supersedes, where it is counted."""
    return bool(vote.supersedes and vote.at < vote.created_at)


def _largest_first(tallies: dict[str, _Tally]) -> list[StatsRow]:
    return sorted((each.row(name) for name, each in tallies.items()), key=lambda row: (-row.pauses, row.name))


def _rule(reason: dict[str, Any]) -> str:
    """A name for whatever gave this reason: its message, without the parts that belong to one call."""
    message, detail = str(reason["message"]), reason.get("detail", {})
    if reason["kind"] in _BREAKPOINTS:
        return _BREAKPOINTS[reason["kind"]]
    if "before" in detail or "unseen" in detail:
        return "The call or its facts changed after a decision."
    if parts := detail.get("parts"):
        return message.partition(quoted(parts[0]["text"]))[0] + "…"
    return message or "The thread was forgotten."
