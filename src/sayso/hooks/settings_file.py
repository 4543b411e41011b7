"""A client's JSON settings file, changed in place so that its comments and layout stay as they were."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jsonc

from sayso.errors import ConfigError
from sayso.limits import odd_character, read_settings

FILE_SIZE = 5_000_000
"""Bytes in a settings file."""

Place = Sequence[str | int]
"""The keys and indexes that lead to a value."""

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|//[^\r\n]*|/\*.*?\*/|[\[\]{},:]|[\w.+-]+', re.DOTALL)


@dataclass
class _Item:
    """A value in the text. In an object, `start` is where its key starts."""

    start: int
    value_start: int
    end: int
    comma: int | None = None
    """Where the comma after it is, if it has one."""
    items: dict[str | int, "_Item"] = field(default_factory=dict)


class SettingsFile:
    """`text` has the changes, and nothing here writes it to the disk. A missing file reads as an empty one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.original = self._read()
        self.text = self.original if self.original.lstrip("\ufeff").strip() else "{}\n"
        self._newline = "\r\n" if "\r\n" in self.text else "\n"
        self._indent = found[1] if (found := re.search(r'^([ \t]+)"', self.text, re.MULTILINE)) else "  "
        if not isinstance(self.value, dict):
            raise ConfigError(f"{path}: should hold a JSON object.")

    @property
    def value(self) -> Any:
        try:
            return jsonc.loads(self.text.removeprefix("\ufeff"))
        except (ValueError, RecursionError) as error:
            odd = odd_character(self.text, error) if isinstance(error, ValueError) else ""
            raise ConfigError(f"{self.path}: is not valid JSON: {error}{odd}. Mend it first.") from None

    @property
    def has_comments(self) -> bool:
        return _has_comments(self.text)

    @property
    def has_trailing_comma(self) -> bool:
        marks = "".join(token[0][0] for token in _tokens(self.text))
        return ",]" in marks or ",}" in marks

    def add(self, place: Place, value: Any, key: str | None = None) -> None:
        """Add a last item to the list at `place` or, with a key, to the object there."""
        parent, depth = self._at(place), len(place)
        last = max(parent.items.values(), key=lambda item: item.end, default=None)
        text = self._line(depth + 1) + ("" if key is None else f"{json.dumps(key)}: ")
        text += self._spell(value, depth + 1) + ("," if last and last.comma else "")
        end = len(self.text[: parent.end - 1].rstrip())  # after any comment on the last item
        if "\n" not in self.text[end : parent.end] and not last:
            text += self._line(depth)
        self._splice(end, end, text)
        if last and not last.comma:
            self._splice(last.end, last.end, ",")

    def replace(self, place: Place, value: Any) -> None:
        item = self._at(place)
        self._splice(item.value_start, item.end, self._spell(value, len(place)))

    def remove(self, place: Place) -> None:
        """Remove a value, and then each list or object around it that is left with no item and no comment."""
        parent = self._at(place[:-1])
        item, others = parent.items.pop(place[-1]), parent.items.values()
        if not others and not _has_comments(
            self.text[parent.start : item.start] + self.text[item.end : parent.end]
        ):
            if len(place) > 1:
                self.remove(place[:-1])
            else:
                self._splice(parent.start, parent.end, "{}")
            return
        if item.comma:
            self._splice(item.comma, item.comma + 1, "")
        # The line break before it goes too, unless a comment of the line above would then swallow what follows.
        ends_its_line = re.match(r"[ \t]*\r?\n", self.text[item.end :])
        start = len(self.text[: item.start].rstrip())
        follows_comma = any(each.comma == start - 1 for each in others)
        self._splice(start if ends_its_line or follows_comma else item.start, item.end, "")
        if not item.comma and others and (comma := max(each.comma or 0 for each in others)):
            self._splice(comma, comma + 1, "")

    def _read(self) -> str:
        try:
            return read_settings(self.path, FILE_SIZE, bytes.decode)
        except FileNotFoundError:
            return ""

    def _at(self, place: Place) -> _Item:
        tokens = _tokens(self.text)
        item = _read_item(next(tokens), tokens)
        for step in place:
            item = item.items[step]
        return item

    def _line(self, depth: int) -> str:
        return self._newline + self._indent * depth

    def _spell(self, value: Any, depth: int) -> str:
        return json.dumps(value, indent=self._indent, ensure_ascii=False).replace("\n", self._line(depth))

    def _splice(self, start: int, end: int, text: str) -> None:
        self.text = self.text[:start] + text + self.text[end:]


def _tokens(text: str) -> Iterator[re.Match[str]]:
    return (token for token in _TOKEN.finditer(text) if token[0][0] != "/")


def _has_comments(text: str) -> bool:
    return any(token[0][0] == "/" for token in _TOKEN.finditer(text))


def _read_item(first: re.Match[str], tokens: Iterator[re.Match[str]]) -> _Item:
    """The value that begins with the token `first`, in text that is known to be valid."""
    item = child = _Item(first.start(), first.start(), first.end())
    if first[0] not in ("[", "{"):
        return item
    while (token := next(tokens))[0] not in ("]", "}"):
        if token[0] == ",":
            child.comma = token.start()
        elif first[0] == "[":
            child = item.items[len(item.items)] = _read_item(token, tokens)
        else:
            next(tokens)  # the colon
            child = item.items[json.loads(token[0])] = _read_item(next(tokens), tokens)
            child.start = token.start()
    item.end = token.end()
    return item
