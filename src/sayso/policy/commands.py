"""The patterns in a rule's `commands`, such as "git log *", and the commands that they match."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import pairwise

from sayso import limits
from sayso.errors import quoted
from sayso.policy.paths import WILDCARD
from sayso.policy.sequences import sequence_matches
from sayso.policy.shell.line import Command, Word
from sayso.policy.shell.words import read_word

_GIVES_SEARCH_TEXT = re.compile(r"-\w*[ef]|--(reg|file)")
_SWITCHES = {"grep": "EFHIPcilnorsvw", "rg": "FHIPScilnosvw"}
"""The programs that search, each with the letters of its common options that take no value."""


@lru_cache(maxsize=4096)
def pattern_words(pattern: str) -> tuple[Word, ...]:
    """The words of a pattern, which is quoted as in a shell. Raises `ValueError` if it is not one command."""

    def refuse(_: int = 0) -> int:
        raise ValueError(
            f"{quoted(pattern)} is not one plain command. Give each command a pattern of its own, and put "
            "quotes around any of $ ` | & ; < > ( ) that is part of a word."
        )

    if len(pattern) > limits.PATTERN_SIZE:
        raise ValueError(f"{quoted(pattern)} is over the limit of {limits.PATTERN_SIZE:,} characters.")
    words: list[Word] = []
    rest = pattern.strip()
    while rest or not words:
        word = read_word(rest, 0, refuse)
        if not word.end or not (word.known or word.glob):
            refuse()
        words.append(word)
        rest = rest[word.end :].lstrip(" \t")
    return tuple(words)


def covers(pattern: str, words: Sequence[Word]) -> bool:
    """The narrow reading, for allowing: the program as written, and one word for a `*` that is not the last."""

    def fits(wanted: Word, word: Word) -> bool:
        leaves_folder = wanted.glob not in (None, "*", "?*") and ".." in word.text.split("/")
        return _same(wanted, word) and not leaves_folder

    *first, last = pattern_words(pattern)
    return sequence_matches([*first, None if last.glob == "*" else last], words, fits)


def catches(pattern: str, words: Sequence[Word], *, guessing: bool = False) -> bool:
    """The wide reading, for asking and denying: the program in any folder, and any words for each lone `*`.

    With `guessing`, a word that is not known yet may turn out to be whatever makes the pattern match.
    """

    def fits(wanted: Word, word: Word) -> bool:
        if guessing and not word.known:
            return True
        if wanted is first and "/" not in wanted.text:
            wanted, word = _program(wanted), _program(word)
        if not guessing or word.glob is None:
            return _same(wanted, word)
        if wanted.glob is None:
            return _same(word, wanted)
        one, other = (WILDCARD.split(glob)[0] for glob in (wanted.glob, word.glob))
        return one.startswith(other) or other.startswith(one)

    first = pattern_words(pattern)[0]
    wanted = [None if each.glob == "*" else each for each in pattern_words(pattern)]
    return sequence_matches(
        wanted, words, fits, lambda word: guessing and (not word.known or bool(word.glob))
    )


def patterns_for(command: Command) -> tuple[str, ...]:
    """Patterns to offer a reviewer: exactly this command, and its program or subcommand with any arguments."""
    texts = [word.text for word in command.words]
    if command.obstacle or command.is_script_file or not texts or any(word.glob for word in command.words):
        return ()
    has_subcommand = len(texts) > 1 and re.fullmatch(r"[a-z][a-z-]*", texts[1])
    exact = shlex.join(texts)
    wider = shlex.join(texts[: 2 if has_subcommand else 1]) + " *"
    return (exact, wider) if exact.isprintable() and len(exact) + 2 <= limits.PATTERN_SIZE else ()


def search_text(words: Sequence[Word]) -> int | None:
    """Which word `grep` or `rg` looks for, where that is certain. It is no path, though it may look like one."""
    texts = [word.text for word in words]
    if not texts or texts[0] not in _SWITCHES or any(map(_GIVES_SEARCH_TEXT.match, texts)):
        return None
    plain_option = rf"-[{_SWITCHES[texts[0]]}]+|-[ABCm]\d*|--[a-z-]+=.*"
    for place, (before, text) in enumerate(pairwise(texts), 1):
        if not re.fullmatch(plain_option, text) and before not in ("-A", "-B", "-C", "-m"):
            return None if text.startswith("-") else place
    return None


def _same(wanted: Word, word: Word) -> bool:
    return fnmatchcase(word.text, wanted.glob) if wanted.glob else word.text == wanted.text


def _program(word: Word) -> Word:
    name, glob = (text and text.rpartition("/")[2].lower() for text in (word.text, word.glob))
    return replace(word, text=name or "", glob=glob)
