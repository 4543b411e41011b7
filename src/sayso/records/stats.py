"""The figures on how pauses were decided."""

from sayso.records.record import Record


class StatsRow(Record):
    """How some pauses were decided. For a reviewer, it counts that person's votes."""

    name: str
    pauses: int
    open: int = 0
    expired: int = 0
    decided: int
    """The sum of the next four, and so the base of their shares."""
    approved: int = 0
    edited: int = 0
    rejected: int = 0
    answered: int = 0
    median_seconds: float | None
    p90_seconds: float | None


class Stats(Record):
    total: StatsRow
    by_tool: list[StatsRow]
    by_rule: list[StatsRow]
    """A pause with several reasons counts under each."""
    by_reviewer: list[StatsRow]
    by_day: list[StatsRow]
