"""Makes text from models, tools and users safe to print: nothing in it can steer a terminal or hide."""

import re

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
