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

from pydantic_core import from_json

from sayso import limits
from sayso.masking.patterns import compiled
from sayso.masking.repeats import SHORTEST, Repeats

MASK = re.compile(r"\[masked:[0-9a-f]{8}\]")
_MASK_SIZE = len("[masked:01234567]")

Place = tuple[str, ...]
"""The keys that lead to a value. Positions in lists are left out."""
OnMask = Callable[[Place, str, Any], None]
"""Is told the place of each mask that is made, the mask, and what it stands for."""
_Span = tuple[int, int]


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
        new = (each for each in map(str.strip, found) if len(each) >= SHORTEST)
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
        joined: list[_Span] = []
        for start, end in sorted([*self._matches(text), *_bounded(self._repeats.find(text), text)]):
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

    @cached_property
    def _repeats(self) -> Repeats:
        return Repeats(self.values)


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


def _bounded(spans: Iterator[_Span], text: str) -> Iterator[_Span]:
    """The spans up to a limit. Past it, the rest of the text counts as one span, so the work stays bounded."""
    yield from islice(spans, limits.MASKS_IN_TEXT)
    if another := next(spans, None):
        yield another[0], len(text)
