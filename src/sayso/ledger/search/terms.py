"""Spells the terms of the index. A term is one thing that can be true of a run, such as "it called refund".

The spelling is part of the stored format. A migration that changes it has to empty the index, which then fills again.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import pairwise
from typing import Any

from sayso import limits

Term = bytes

ANY_RUN: Term = b"run"
AGENT: Term = b"agent:"
"""What the term of every agent starts with."""

_TERM_BYTES = 2_000  # PostgreSQL cannot index a value that is much longer
# Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean do not put a space around each word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
_WORD = re.compile(f"[{_UNSPACED}{_EMOJI}]|[^\\W_{_UNSPACED}]+")
_ACCENT = re.compile("[\u0300-\u036f]")


def _term(text: str) -> Term:
    return text.encode(errors="replace")[:_TERM_BYTES]


def agent(name: str) -> Term:
    return AGENT + _term(name)


def status(name: str) -> Term:
    return _term(f"status:{name}")


def owner(name: str) -> Term:
    """This person started the run's thread."""
    return _term(f"owner:{name}")


def reviewers(groups: str) -> Term:
    """The run's thread has a pause with this value in its column `groups`."""
    return _term(f"reviewers:{groups}")


def call(tool: str | None, decision: str | None = None, decider: str | None = None) -> Term:
    """The run has a call of this tool, with this decision, by this person. `None` stands for any."""
    parts = ((each or "").strip().casefold() for each in (decision, decider, tool))
    return _term("call:" + "\n".join(parts))


def word(text: str, *, private: bool = False) -> Term:
    """The run holds this word. A private one is in a reviewer's note, which not everyone may read.

    The term has only a digest, because a database may keep a deleted key in the inner pages of its index.
    """
    digest = blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()
    return f"{'note' if private else 'word'}:{digest}".encode()


def words(text: str) -> set[str]:
    """The words of a text, without letter case and accents.

    Two words with no space between them also count as a pair, so that "A-7" does not find "A-8 costs 7".
    """
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    found: set[str] = set()
    for piece in text.casefold().split():
        if piece.isascii() and piece.isalnum():  # most are, and this is much quicker
            found.add(piece)
        else:
            parts = _WORD.findall(piece)
            found.update(parts, map(" ".join, pairwise(parts)))
    return found


def words_in(values: Iterable[Any]) -> set[str]:
    """The words in the keys and values of some JSON values. Each is read as far as `limits.SEARCHED_SIZE`."""
    texts = []
    for value in values:
        left = limits.SEARCHED_SIZE
        for text in _texts(value):
            texts.append(text[:left])
            if (left := left - len(text) - 1) <= 0:
                break
    return words(" ".join(texts))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield key
            yield from _texts(child)
    elif isinstance(value, list):
        for child in value:
            yield from _texts(child)
    elif value is not None:
        yield str(value)
