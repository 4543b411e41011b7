"""`Secrets`: what is sensitive in one thread, and how that is masked in a text or in any JSON value."""

import hmac
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from secrets import token_hex
from typing import Any, Self
from urllib.parse import quote, quote_plus

from pydantic_core import from_json

from sayso import limits
from sayso.masking.patterns import compiled

MASK = re.compile(r"\[masked:[0-9a-f]{8}\]")
_MASK_SIZE = len("[masked:01234567]")

Place = tuple[str, ...]
"""The keys that lead to a value. Positions in lists are left out."""
OnMask = Callable[[Place, str, Any], None]
"""Is told the place of each mask that is made, the mask, and what it stands for."""
_Span = tuple[int, int]

_SHORTEST = 3
"""A shorter value is masked only under its own name, since it would be found in nearly any text."""
_LONG = 8
"""A value of this length is also found inside a word. So is this much of its start, where a text is cut off."""
_TELLING = 32
"""This much of a value's start is masked whatever follows it."""
_LONGEST_CUT = 4_100
"""sayso itself shortens no text to more than this."""
_CUT = re.compile(r"\\?(…|\.\.\.|\Z)")
"""What follows where a text was cut off, perhaps in the middle of an escape."""


@dataclass(frozen=True)
class Secrets:
    """The names and patterns that a thread's policies call sensitive, and the values that they have matched."""

    arguments: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    values: tuple[str, ...] = field(default=(), repr=False)
    too_many: bool = False
    """The thread has had more values than can be kept, so every text and number in it is masked."""
    salt: str = field(default_factory=lambda: token_hex(16), repr=False)
    """Goes into each mask, so that nobody can test a guess against one."""

    def knowing(self, content: Any) -> Self:
        """These secrets together with the sensitive values in `content`, which are then masked wherever they recur."""
        texts = (value for _, value in leaves(content) if isinstance(value, str))
        matched = (text[start:end] for text in texts for start, end in self._matches(text))
        return self.knowing_named(content).with_values(matched)

    def knowing_named(self, content: Any) -> Self:
        """Like `knowing`, but only for the values under a sensitive name. It also looks into texts that are JSON."""
        found = []
        for place, value in leaves(content) if self.arguments else ():
            if self._is_named(place):
                found.append(value)
            else:
                found += [each for inner, each in leaves(_parsed(value), place) if self._is_named(inner)]
        return self.with_values(map(str, found))

    def knowing_pieces(self, texts: Iterable[str]) -> Self:
        """These secrets together with each text that is a piece of one, as one command is of a longer line."""
        return self.with_values(text for text in texts if any(text in value for value in self.values))

    def with_values(self, found: Iterable[str]) -> Self:
        new = (each for each in map(str.strip, found) if len(each) >= _SHORTEST)
        values = tuple(dict.fromkeys([*self.values, *new]))
        if self.too_many or values == self.values:
            return self
        if len(values) > limits.SECRETS or sum(map(len, values)) > limits.SECRETS_SIZE:
            return replace(self, values=(), too_many=True)
        return replace(self, values=values)

    def hide(self, value: Any, on_mask: OnMask = lambda *_: None, place: Place = ()) -> Any:
        """A JSON value with a mask in place of all that is sensitive. Lists and objects keep their shape."""
        if isinstance(value, dict):
            return {
                self._hide_text(str(key), on_mask, place): self.hide(each, on_mask, (*place, str(key)))
                for key, each in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.hide(each, on_mask, place) for each in value]
        if value is None or value == "":
            return value
        if self.too_many or self._is_named(place):
            return self._mask(value, on_mask, place)
        if isinstance(value, str):
            return self._hide_text(value, on_mask, place)
        is_secret = not isinstance(value, bool) and self._spans(str(value))
        return self._mask(value, on_mask, place) if is_secret else value

    def range_once_masked(self, text: str, place: Place, start: int, end: int) -> _Span:
        """Where a range of a text lies after `hide`. A range that begins or ends in a secret takes in its mask."""
        spans = [(0, len(text))] if self.too_many or self._is_named(place) else self._spans(text)
        start = next((first for first, last in spans if first < start < last), start)
        end = next((last for first, last in spans if first < end < last), end)

        def moved(position: int) -> int:
            return position + sum(_MASK_SIZE - (last - first) for first, last in spans if last <= position)

        return moved(start), moved(end)

    def _mask(self, value: Any, on_mask: OnMask, place: Place) -> str:
        digest = hmac.digest(self.salt.encode(), json.dumps(value, default=str).encode(), "sha256")
        on_mask(place, mask := f"[masked:{digest[:4].hex()}]", value)
        return mask

    def _hide_text(self, text: str, on_mask: OnMask, place: Place) -> str:
        pieces, done = [], 0
        for start, end in self._spans(text):
            pieces += [text[done:start], self._mask(text[start:end], on_mask, place)]
            done = end
        return "".join([*pieces, text[done:]])

    def _is_named(self, place: Place) -> bool:
        """Whether the value is at or below a sensitive name, at whatever depth that name begins."""
        path = f".{'.'.join(place)}.".casefold()
        return any(f".{name.casefold()}." in path for name in self.arguments)

    def _spans(self, text: str) -> list[_Span]:
        """The stretches of a text that have to be masked, in order. Those that overlap are joined."""
        if text in self._spellings.get(text[:_LONG], ()):
            return [(0, len(text))]
        joined: list[_Span] = []
        for start, end in sorted([*self._matches(text), *self._repeats(text)]):
            if joined and start < joined[-1][1]:
                joined[-1] = joined[-1][0], max(end, joined[-1][1])
            else:
                joined.append((start, end))
        return joined

    def _matches(self, text: str) -> Iterator[_Span]:
        """Where the patterns match."""
        for pattern in self.patterns:
            spans = (match.span() for match in compiled(pattern).finditer(limits.mend(text)))
            yield from ((start, end) for start, end in _bounded(spans, text) if start < end)

    def _repeats(self, text: str) -> Iterator[_Span]:
        """Where the text repeats a known value."""
        starts: Iterable[str] = self._spellings
        if len(text) * _LONG < len(self._spellings):  # then it is quicker to look up each piece of the text
            sizes = range(_SHORTEST, _LONG + 1)
            starts = self._spellings.keys() & {text[at : at + n] for at in range(len(text)) for n in sizes}
        for start in filter(text.__contains__, starts):
            for spelling in self._spellings[start]:
                yield from _bounded(_occurrences(spelling, text), text)

    @cached_property
    def _spellings(self) -> dict[str, set[str]]:
        """Each way to spell each value, filed under its first characters."""
        found: dict[str, set[str]] = {}
        for value in self.values:
            for spelling in _spellings_of(value):
                found.setdefault(spelling[:_LONG], set()).add(spelling)
        return found


def leaves(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Each text and number in a JSON value, with its place."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from leaves(each, (*place, str(key)))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from leaves(each, place)
    elif value is not None and not isinstance(value, bool):
        yield place, value


def _parsed(value: Any) -> Any:
    """The object or list that a text spells in JSON, as the result of an MCP tool often does. Otherwise `None`."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return from_json(limits.mend(value))
    return None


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


def _occurrences(value: str, text: str) -> Iterator[_Span]:
    """Where a text has the value, or the start of it."""
    start = text.find(value[:_LONG])
    while start >= 0:
        end = _end_of(value, text, start)
        if end:
            yield start, end
        start = text.find(value[:_LONG], end or start + 1)


def _end_of(value: str, text: str, start: int) -> int | None:
    """Where the value that seems to begin at `start` ends, or `None` if this is only a likeness."""
    end = start + len(value)
    if len(value) < _LONG:
        is_in_a_word = _joins(text[start - 1 : start], value[0]) or _joins(value[-1], text[end : end + 1])
        return None if is_in_a_word else end
    if text.startswith(value, start):
        return end
    end, last = start + _LONG, min(end, len(text), start + _LONGEST_CUT)
    while end < last and text[end] == value[end - start]:
        end += 1
    return end if end - start >= _TELLING or _CUT.match(text, end) else None


def _joins(left: str, right: str) -> bool:
    """Whether two neighbouring characters belong to one number, or to one word in the Latin alphabet."""
    pair = left + right
    return len(pair) == 2 and pair.isascii() and (pair.isdigit() or pair.isalpha())


def _bounded(spans: Iterator[_Span], text: str) -> Iterator[_Span]:
    """The spans up to a limit. Past it, the rest of the text counts as one span, so the work stays bounded."""
    yield from islice(spans, limits.MASKS_IN_TEXT)
    if another := next(spans, None):
        yield another[0], len(text)
