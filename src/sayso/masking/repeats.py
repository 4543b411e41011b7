"""Finds where a text repeats any of some known values, also when they are escaped or cut short."""

import json
import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from heapq import merge
from urllib.parse import quote, quote_plus

SHORTEST = 3
"""A shorter value is not looked for, since it would be found in nearly any text."""
_LONG = 8
"""A value of this length is also found inside a word. So is this much of its start, where a text is cut off."""
_TELLING = 32
"""This much of a value's start is found whatever follows it."""
_LONGEST_CUT = 4_100
"""sayso itself shortens no text to more than this."""
_CUT = re.compile(r"\\?(…|\.\.\.|\Z)")
"""What follows where a text was cut off, perhaps in the middle of an escape."""
_OVERLAP = 200
"""How far two values may overlap and still both be found. This bounds the work on a value that repeats itself."""
_MANY = 500
"""With this many starts, one walk through the text is quicker than a search for each."""


class Repeats:
    def __init__(self, values: Iterable[str]) -> None:
        self._spellings = {spelling for value in values for spelling in _spellings_of(value)}
        self._in_order = sorted(self._spellings)
        self._starts = {spelling[:_LONG] for spelling in self._spellings}

    def find(self, text: str) -> Iterator[tuple[int, int]]:
        """The ranges that repeat a value, in order. Those of different values may overlap."""
        covered = 0
        for position, start in self._candidates(text):
            if position < covered - _OVERLAP:
                continue
            if (end := self._end(text, position, start)) and end > covered:
                yield position, (covered := end)

    def _candidates(self, text: str) -> Iterator[tuple[int, str]]:
        """Each place at which the text has the start of a value."""
        if len(self._starts) < _MANY:
            return merge(*(_positions(start, text) for start in self._starts if start in text))
        sizes = {len(start) for start in self._starts}
        pieces = ((at, text[at : at + size]) for at in range(len(text)) for size in sizes)
        return ((at, piece) for at, piece in pieces if piece in self._starts)

    def _end(self, text: str, position: int, start: str) -> int | None:
        """Where the value that seems to begin here ends, or `None` if this is only a likeness."""
        if len(start) < _LONG:
            end = position + len(start)
            before, after = text[position - 1 : position], text[end : end + 1]
            return None if _joins(before, start[0]) or _joins(start[-1], after) else end
        rest = text[position : position + _LONGEST_CUT]
        place = bisect(self._in_order, rest)  # no value has more in common with it than those beside it
        shared = max(_in_common(rest, each) for each in self._in_order[max(place - 1, 0) : place + 1])
        if shared == _LONGEST_CUT:
            whole = (len(each) for each in self._in_order[place:] if text.startswith(each, position))
            return position + max(whole, default=shared)
        if shared >= _TELLING or _CUT.match(text, position + shared):
            return position + shared
        return next((position + n for n in range(shared, _LONG - 1, -1) if rest[:n] in self._spellings), None)


def _spellings_of(value: str) -> tuple[str, ...]:
    """A value as it is, in another letter case, and as JSON, Python, a shell or a URL would escape it."""
    return (
        value,
        value.lower(),
        value.upper(),
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        repr(value)[1:-1],
        value.replace("'", "'\"'\"'"),
        quote(value, safe="", errors="replace"),
        quote_plus(value, errors="replace"),
    )


def _positions(start: str, text: str) -> Iterator[tuple[int, str]]:
    position = -1
    while (position := text.find(start, position + 1)) >= 0:
        yield position, start


def _in_common(one: str, other: str) -> int:
    """How many characters two texts share at their start."""
    differences = (place for place, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1])
    return next(differences, min(len(one), len(other)))


def _joins(left: str, right: str) -> bool:
    """Whether two neighbouring characters belong to one number, or to one word in the Latin alphabet."""
    pair = left + right
    return len(pair) == 2 and pair.isascii() and (pair.isdigit() or pair.isalpha())
