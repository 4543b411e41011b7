"""Limits on what sayso takes in, and the checks that hold a value or a file to them."""

import json
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sayso.errors import ConfigError, Invalid

_AROUND_A_TOKEN = " \t\r\n\u00a0\u200b\u3000\ufeff"

INPUT_SIZE = 2_000_000
"""Characters in a run's input."""
ARGS_SIZE = 2_000_000
"""Characters in one call's arguments."""
RESULT_SIZE = 10_000_000
"""Characters in one result. The effect has happened by then, so a longer result is cut, not refused."""
CONTEXT_SIZE = 100_000
"""Characters in a thread's context, and in the facts of one call."""
NOTE_SIZE = 100_000
"""Characters in a decision's note or message."""
NAME_SIZE = 200
"""Characters in the name of a person or a group, or in an idempotency key."""
DEPTH = 64
"""Levels of lists and objects in any JSON value."""
DIGITS = 4_000
"""Digits in an integer, just under what Python agrees to print."""
SCHEMA_SECONDS = 2
"""Processor time for checking a call's arguments against a JSON Schema."""
SCHEMA_SECONDS_PER_MILLION = 10
"""More of that time for each million characters of the arguments."""
ATTEMPTS = 3
"""How often an idempotent tool is started before a person is asked about it."""
SEAL_SIZE = 100_000
"""Bytes in the file of a seal, or of the key that signs seals. Each has under a thousand."""
OPEN_CALLS = 5_000
"""Unfinished calls of one external caller."""
LINE_SIZE = 100_000
"""Characters in a line of shell, apart from here-documents. Past any limit on a line or a path, the call asks."""
LINE_TEXT = 4 * ARGS_SIZE
"""Characters that are read in all, where those of a substitution or of a shell's script count again."""
LINE_OPERATORS = 2_000
"""Pipes, opening parentheses, dollar signs and here-documents in a line, quoted or not."""
LINE_COMMANDS = 500
LINE_WORDS = 5_000
LINE_DEPTH = 16
"""Levels of substitutions, and of commands that run commands."""
PATTERN_SIZE = 2_000
"""Characters in one pattern of a command."""
ALLOWED_COMMANDS = 500
"""Patterns that reviewers allow in one thread."""
PATH_SIZE = 4_096
PATH_LOOKUPS = 10_000
"""Paths that are resolved, and names that globs are tried on, for one call."""
SENSITIVE_PATTERNS = 100
"""Patterns that one policy calls sensitive."""
SECRETS = 5_000
"""Sensitive values that are kept for one thread. Past this or the next limit, all of its content is masked."""
SECRETS_SIZE = 4_000_000
"""Characters in those values together."""
MASKS_IN_TEXT = 1_000
"""Matches of one pattern, or of the known values, in one text. Past this, the rest of the text is masked."""
PAUSES_AT_ONCE = 200
"""Pauses that are decided together."""
SEARCH_SIZE = 200
"""Characters in the text that is searched for."""
SEARCHED_SIZE = 10_000
"""Characters at the start of each input, answer, set of arguments, result or note in which a search finds words."""
CALLS_PER_REPLY = 256
WORKER_DEPTH = 16

_LARGEST: int = 10**DIGITS


def check_json(value: Any, what: str, size: int) -> None:
    """Raise `Invalid` unless `value` is plain JSON of at most `size` characters. Stops at the first excess."""

    def refuse(problem: str, path: tuple[Any, ...], code: str = "invalid") -> Invalid:
        field = ".".join(map(str, path))
        where = f"{what}: {field}" if field else what
        return Invalid(f"{where} {problem}.", code=code, fields={field or what: problem})

    left = size
    stack: list[tuple[Any, tuple[Any, ...]]] = [(value, ())]
    while stack:
        item, path = stack.pop()
        left -= 1 + (len(item) if isinstance(item, str | list | tuple | dict) else 0)
        if left < -1:
            raise refuse(f"is over the limit of {size:,} characters; send less", (), "too_large")
        if len(path) > DEPTH:
            raise refuse(f"is nested more than {DEPTH} levels deep; flatten it", (), "too_large")
        if isinstance(item, str):
            if not item.isascii() and mend(item) != item:
                raise refuse("holds half of a surrogate pair; send valid Unicode", path)
        elif isinstance(item, dict):
            for key, child in item.items():
                if not isinstance(key, str) or mend(key) != key:
                    raise refuse("has a key that is not valid text", path)
                left -= len(key)
                stack.append((child, (*path, key)))
        elif isinstance(item, list | tuple):
            stack.extend((child, (*path, index)) for index, child in enumerate(item))
        elif isinstance(item, float):
            if not math.isfinite(item):
                raise refuse("is not a finite number", path)
            left -= len(repr(item)) - 1
        elif isinstance(item, int):
            if abs(item) >= _LARGEST:
                raise refuse(f"has more than {DIGITS:,} digits", path, "too_large")
            left -= item.bit_length() // 4
        elif item is not None:
            raise refuse(f"is a {type(item).__name__}, which is not JSON", path)


def check_name(name: object, what: str) -> None:
    """Raise `Invalid` unless `name` is one short line of visible text."""
    if not isinstance(name, str) or not name.strip() or len(name) > NAME_SIZE or not name.isprintable():
        problem = f"must be 1 to {NAME_SIZE} printable characters"
        raise Invalid(f"{what} {problem}.", fields={what: problem})


def bare_token(pasted: str) -> str:
    """A token without the spaces, line breaks and invisible marks that come with it from a file or a clipboard."""
    return pasted.strip(_AROUND_A_TOKEN)


def checked_token(pasted: str, source: str) -> str:
    """The bare token. Raises `ConfigError` if it could not be sent in a header. The error names its `source`."""
    if odd := re.search("[^ -~]", token := bare_token(pasted)):
        raise ConfigError(
            f"{source} has the character {odd[0]!a} in it. A token is one line of ASCII letters, digits and "
            "punctuation. Copy it again, or save its file as UTF-8."
        )
    return token


def read_settings(file: Path, size: int, decode: Callable[[bytes], str]) -> str:
    """The text of a file of at most `size` bytes. Any failure but `FileNotFoundError` is a `ConfigError`."""
    try:
        with file.open("rb") as stream:
            if len(data := stream.read(size + 1)) > size:
                raise ConfigError(f"{file}: is over the limit of {size:,} bytes.")
        return decode(data)
    except FileNotFoundError:
        raise
    except OSError as error:
        raise ConfigError(f"{file}: cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{file}: is not UTF-8 text. Save it with that encoding.") from None


def odd_character(text: str, error: ValueError) -> str:
    """Names the character at which JSON or TOML stopped parsing if it looks like another, as a curly quote does."""
    character = ""
    if isinstance(error, json.JSONDecodeError):
        character = error.doc[error.pos : error.pos + 1]
    elif place := re.search(r"line (\d+), column (\d+)", str(error)):
        line, column = map(int, place.groups())
        character = text.split("\n")[line - 1].removesuffix("\r")[column - 1 : column]
    return "" if character.isascii() and character.isprintable() else f", at the character {character!a}"


def mend(text: str) -> str:
    """The text with any lone surrogate spelt out, so that it can be encoded."""
    return text.encode(errors="backslashreplace").decode()
