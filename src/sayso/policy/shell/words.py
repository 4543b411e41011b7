"""Reads one word of shell: its quotes, and whether the shell would expand it."""

import glob
import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from sayso.policy.shell.line import Word

_SUBSTITUTION = r"(?P<substitution>\$[({\[]|`)"
_VARIABLE = r"(?P<variable>\$(?:[A-Za-z_]\w*|[\d@*#?$!=~^+-]|(?=\\\n)))"
_OUTSIDE_QUOTES = re.compile(
    rf"""(?P<plain>[^ \t\n|&;()<>'"`\\$]+) | (?P<nothing>\\\n) | \\(?P<quoted>.) | '(?P<single>[^']*)'
    | \$'(?P<escapes>(?:\\.|[^'\\])*)' | (?P<quote>\$?") | (?P<process>[<>]\()
    | {_SUBSTITUTION} | {_VARIABLE} | (?P<dollar>\$)""",
    re.VERBOSE | re.DOTALL,
)
_INSIDE_QUOTES = re.compile(
    rf"""(?P<nothing>\\\n) | \\(?P<quoted>["`\\$]) | (?P<quote>") | {_SUBSTITUTION} | {_VARIABLE}
    | (?P<single>[^"`\\$]+|.)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = "\0"


def read_word(source: str, start: int, skip_substitution: Callable[[int], int]) -> Word:
    """The word that begins at `start`. `skip_substitution` is told where one begins, and says where it ends."""
    at, known, in_quotes = start, True, False
    text: list[str] = []
    bare: list[str] = []  # the same, with a NUL for each quoted character
    pattern: list[str] = []
    while found := (_INSIDE_QUOTES if in_quotes else _OUTSIDE_QUOTES).match(source, at):
        kind = str(found.lastgroup)
        piece, at = found[kind], found.end()
        if kind == "nothing":
            continue
        if kind == "quote":
            known = known and piece == '"'
            piece, in_quotes = "", not in_quotes
        elif kind in ("substitution", "process"):
            at = skip_substitution(found.start())
            piece, known = source[found.start() : at], False
        elif kind == "escapes":  # not every shell has $'…', so the decoded text is only a guess
            piece, known = re.sub(r"\\(x[\da-fA-F]{1,2}|[0-7]{1,3}|.)", _unescape, piece), False
        elif kind == "variable":
            known = False
        text.append(piece)
        bare.append(piece if kind == "plain" else _QUOTED * max(len(piece), 1))
        pattern.append(piece if kind == "plain" else glob.escape(piece))
    unquoted = "".join(bare)
    has_brackets = "]" in unquoted.partition("[")[2]
    as_glob = "".join(pattern) if has_brackets or "*" in unquoted or "?" in unquoted else None
    in_home = unquoted == "~" or unquoted.startswith("~/")
    braced = unquoted.partition("{")[2].rpartition("}")[0]
    has_braces = "," in braced or ".." in braced
    names_folder = re.search(r"^~|[=:]~|^=[^=]", unquoted[in_home:])  # `~bob`, `a=~`, or zsh's `=program`
    if in_quotes or has_brackets or has_braces or names_folder or (as_glob and _depends_on_shell(as_glob)):
        known = False
    return Word("".join(text), start, at, known, as_glob, in_home, has_braces)


def _depends_on_shell(pattern: str) -> bool:
    """Only some shells search folders for `**`, and only some let `.*` match `..`."""
    return "**" in pattern or any(
        part[:1] == "." and fnmatchcase("..", part) and part != ".." for part in pattern.split("/")
    )


def _unescape(escape: re.Match[str]) -> str:
    code = escape[1]
    if code[0] in "01234567" or len(code) > 1:
        return chr(int(code[1:], 16) if code[0] == "x" else int(code, 8))
    return {"n": "\n", "t": "\t"}.get(code, code)
