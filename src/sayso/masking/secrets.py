"""`Secrets`: what is sensitive in one thread, and how that is masked in a text or in any JSON value."""

import hmac
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from secrets import token_hex
from typing import Any, Self
from urllib.parse import quote

from sayso import limits
from sayso.masking.patterns import compiled

MASK = re.compile(r"\[masked:[0-9a-f]{8}\]")

Place = tuple[str, ...]
"""The keys that lead to a value. Positions in lists are left out."""
OnMask = Callable[[Place, str, Any], None]
"""Is told the place of each mask that is made, the mask, and what it stands for."""
_Span = tuple[int, int]

_SHORTEST_ECHO = 3
"""A shorter value is masked only under its own name, since it would be found in nearly any text."""
_LONG = 8
"""A value of this length is also found inside a word, and where a text was cut off after this much of it."""
_LONGEST_CUT = 4_100
"""sayso itself shortens no text to more than this."""
_CUT = re.compile(r"…|\.\.\.|\Z")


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
        found = []
        for place, value in leaves(content):
            if self._is_named(place):
                found.append(str(value))
            elif isinstance(value, str):
                found += [value[start:end] for start, end in self._matches(value)]
        return self._with(found)

    def knowing_pieces(self, texts: Iterable[str]) -> Self:
        """These secrets together with those of the texts that are a piece of one, as a command is of a line."""
        return self._with(text for text in texts if any(text in value for value in self.values))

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

    def _with(self, found: Iterable[str]) -> Self:
        new = (each for each in map(str.strip, found) if len(each) >= _SHORTEST_ECHO)
        values = tuple(dict.fromkeys([*self.values, *new]))
        if self.too_many or values == self.values:
            return self
        if len(values) > limits.SECRETS or sum(map(len, values)) > limits.SECRETS_SIZE:
            return replace(self, values=(), too_many=True)
        return replace(self, values=values)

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
        if text in self._spellings:
            return [(0, len(text))]
        joined: list[_Span] = []
        for start, end in sorted([*self._matches(text), *self._echoes(text)]):
            if joined and start < joined[-1][1]:
                joined[-1] = joined[-1][0], max(end, joined[-1][1])
            else:
                joined.append((start, end))
        return joined

    def _matches(self, text: str) -> Iterator[_Span]:
        for pattern in self.patterns:
            spans = (match.span() for match in compiled(pattern).finditer(limits.mend(text)))
            yield from ((start, end) for start, end in _bounded(spans, text) if start < end)

    def _echoes(self, text: str) -> Iterator[_Span]:
        for spelling in self._spellings:
            if spelling[:_LONG] in text:
                yield from _bounded(_occurrences(spelling, text), text)

    @cached_property
    def _spellings(self) -> set[str]:
        """Each value as it is, and as JSON, Python, a URL or another letter case would spell it."""
        return {
            spelling
            for value in self.values
            for spelling in (
                value,
                json.dumps(value)[1:-1],
                json.dumps(value, ensure_ascii=False)[1:-1],
                repr(value)[1:-1],
                quote(value, safe="", errors="replace"),
                value.lower(),
                value.upper(),
            )
        }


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


def _occurrences(value: str, text: str) -> Iterator[_Span]:
    """Where a text has the value, or its beginning up to where the text was cut off."""
    start = text.find(value[:_LONG])
    while start >= 0:
        end = start + len(value)
        if len(value) < _LONG:
            is_found = not (
                _joins(text[start - 1 : start], value[0]) or _joins(value[-1], text[end : end + 1])
            )
        elif not (is_found := text.startswith(value, start)) and (
            cut := _CUT.search(text, start + _LONG, min(end, start + _LONGEST_CUT))
        ):
            end = cut.start()
            is_found = value.startswith(text[start:end].removesuffix("\\"))
        if is_found:
            yield start, end
        start = text.find(value[:_LONG], end if is_found else start + 1)


def _joins(left: str, right: str) -> bool:
    """Whether two neighbouring characters belong to one number, or to one word in the Latin alphabet."""
    pair = left + right
    return len(pair) == 2 and pair.isascii() and (pair.isdigit() or pair.isalpha())


def _bounded(spans: Iterator[_Span], text: str) -> Iterator[_Span]:
    """The first so many spans. If there are more, the rest of the text counts as one, which bounds the work."""
    yield from islice(spans, limits.MASKS_IN_TEXT)
    if another := next(spans, None):
        yield another[0], len(text)
