"""`RunFilter`, which says what History, the API, the command line and the exports are to list."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Self, get_args

from sayso import limits
from sayso.errors import Invalid, quoted, suggest
from sayso.records import DecisionType, RunStatus

Moment = datetime | date | str
"""A time or a whole day, as an object or in ISO 8601. It is in UTC unless it names a zone."""

_LOST_PLUS = re.compile(r"(?<=:\d\d) (?=\d\d:?\d\d$)")
"""In a URL, the + before a time zone arrives as a space unless it is escaped."""


@dataclass(frozen=True)
class RunFilter:
    """A run has to meet every field that is set. `RunFilter.of` makes one from what a user gave."""

    run: str | None = None
    thread: str | None = None
    status: RunStatus | None = None
    agent: str | None = None
    tool: str | None = None
    decision: DecisionType | None = None
    decided_by: str | None = None
    """`tool`, `decision` and `decided_by` all speak of the same decision on the same call."""
    search: str | None = None
    since: datetime | None = None
    """The run started at this time or later."""
    until: datetime | None = None
    """The run started before this time."""

    @classmethod
    def of(
        cls,
        *,
        search: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        **names: Any,
    ) -> Self:
        """Check the values, or raise `Invalid`. A day that is given as `until` is included."""
        for field, value in names.items():
            if value is not None:
                limits.check_name(value, field)
        one_of(names.get("status"), RunStatus, "status")
        one_of(names.get("decision"), DecisionType, "decision")
        if search is not None and not (isinstance(search, str) and len(search) <= limits.SEARCH_SIZE):
            raise _invalid("search", f"must be a string of at most {limits.SEARCH_SIZE} characters")
        start, end = _instant(since, "since", days_later=0), _instant(until, "until", days_later=1)
        if start and end and end <= start:
            raise _invalid("until", "must be later than since")
        return cls(search=(search or "").strip() or None, since=start, until=end, **names)


def one_of(value: str | None, choices: Any, what: str) -> str | None:
    """The value, provided that it is `None` or a member of the `Literal` type `choices`."""
    if value is not None and value not in get_args(choices):
        problem = f"{quoted(value)} is not a {what}.{suggest(value, get_args(choices))}"
        raise Invalid(problem, fields={what: problem})
    return value


def _instant(given: Moment | None, field: str, *, days_later: int) -> datetime | None:
    """A time with its zone. For a whole day, that is the midnight which comes `days_later`."""
    if given is None:
        return None
    text = _LOST_PLUS.sub("+", str(given).strip().upper())
    with suppress(ValueError, OverflowError):
        return datetime.combine(date.fromisoformat(text) + timedelta(days_later), time(), UTC)
    try:
        found = datetime.fromisoformat(text)
    except ValueError:
        examples = "2026-03-01 or 2026-03-01T14:30:00Z"
        raise _invalid(field, f"must be a day or a time such as {examples}, not {quoted(given)}") from None
    return found.replace(tzinfo=found.tzinfo or UTC)


def _invalid(field: str, problem: str) -> Invalid:
    return Invalid(f"{field} {problem}.", fields={field: problem})
