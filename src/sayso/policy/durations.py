"""Reads and writes lengths of time in the notation of the settings, such as "1h30m"."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import BeforeValidator

from sayso.errors import quoted

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_SPAN = r"(\d+(?:\.\d+)?) *(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?|rs?)?|d(?:ays?)?|w(?:eeks?)?) *"
_LONGEST = timedelta(days=3650)


def as_duration(given: object) -> timedelta:
    """Text such as "1h30m", a number of seconds or a `timedelta`. Anything else raises `ValueError`."""
    if isinstance(given, timedelta):
        seconds = given.total_seconds()
    elif isinstance(given, str) and re.fullmatch(f"(?:{_SPAN})+", text := given.strip().lower()):
        seconds = sum(float(count) * _SECONDS[unit[0]] for count, unit in re.findall(_SPAN, text))
    elif isinstance(given, int | float) and not isinstance(given, bool):
        seconds = given
    else:
        raise ValueError(f'{quoted(given)} is not a duration. Write it as "90s", "15m", "1h30m" or "2d".')
    if not 0 < seconds <= _LONGEST.total_seconds():
        raise ValueError(f"should be more than 0 and at most {_LONGEST.days:,} days.")
    return timedelta(seconds=seconds)


Duration = Annotated[timedelta, BeforeValidator(as_duration)]


def format_duration(duration: timedelta) -> str:
    """A duration in the notation that `as_duration` reads."""
    left, text = duration.total_seconds(), ""
    for unit in "dhm":
        count, left = divmod(left, _SECONDS[unit])
        text += f"{count:g}{unit}" if count else ""
    return text + (f"{left:g}s" if left else "")
