"""Makes text from models, tools and users safe to print: nothing in it can steer a terminal or hide."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from rich.cells import cell_len

_UNITS = ((86_400, "days"), (3_600, "h"), (60, "min"))
_HARMLESS = "\t\u00a0\u202f\u3000\u200c\u200d\ufe0f"
_SUSPECT = re.compile(r"[^\n -~]")
# Python calls these printable, but they take up no room, or look like a space.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def visible(text: str) -> str:
    """The text with every control, invisible or direction-changing character spelt out. Line breaks stay."""
    return _SUSPECT.sub(_spelt, text)


def _spelt(match: re.Match[str]) -> str:
    character = match[0]
    return character if character.isprintable() and not _BLANK.match(character) else ascii(character)[1:-1]


def one_line(text: str, limit: int | None = None) -> str:
    """The text made visible, line breaks included, and cut if a limit is given."""
    cut = text if limit is None or len(text) <= limit else text[:limit] + "…"
    return visible(cut).replace("\n", "\\n")


def literal(value: Any, limit: int | None = None) -> str:
    """A value as JSON, so that 5 and "5" differ, and so do an escape and a backslash."""
    return one_line(json.dumps(value, ensure_ascii=False), limit)


def label(name: str) -> str:
    """A name from a model or a server, quoted if it could pass for more than a name."""
    return visible(name) if re.fullmatch(r"[\w.:-]+", name) else literal(name)


def spell(name: str, args: Mapping[str, Any], limit: int | None = None) -> str:
    """A call as in `mult(a=10, b=5)`. `limit` applies to each value."""
    return f"{label(name)}({', '.join(f'{label(key)}={literal(each, limit)}' for key, each in args.items())})"


def trail(path: Iterable[str]) -> str:
    return " > ".join(map(one_line, path))


def padded(text: str, width: int) -> str:
    """The text, filled up to so many cells of a terminal. A Chinese character takes two, and an accent none."""
    return text + " " * (width - cell_len(text))


def widest(texts: Iterable[str]) -> int:
    return max(map(cell_len, texts), default=0)


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = list(map(widest, zip(*rows, strict=True)))
    return "\n".join("  ".join(map(padded, row, widths)).rstrip() for row in rows)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def short(id: str) -> str:
    return id[:8]


def moment(instant: datetime) -> str:
    return f"{instant.astimezone():%Y-%m-%d %H:%M:%S %Z}"


def relative(instant: datetime) -> str:
    """As in "3 min ago" or "in 2 days"."""
    seconds = (instant - datetime.now(UTC)).total_seconds()
    return f"in {duration(seconds)}" if seconds > 0 else f"{duration(-seconds)} ago"


def duration(seconds: float) -> str:
    size, unit = next((each for each in _UNITS if seconds >= 2 * each[0]), (1, "s"))
    return f"{seconds // size:.0f} {unit}"


def prose(text: str) -> str:
    """An answer made visible. Unlike an argument, it keeps its tabs, its line ends and its emoji."""
    return _SUSPECT.sub(
        lambda match: match[0] if match[0] in _HARMLESS else _spelt(match), text.replace("\r\n", "\n")
    )
