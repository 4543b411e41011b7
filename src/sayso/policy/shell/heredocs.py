"""Finds the long bodies of here-documents, so that tree-sitter need not parse a file that a line only writes."""

import re

from sayso import limits

DELIMITER = r"""\\?[\w.-]+|'[\w. -]+'|"[\w. -]+\""""
"""The ways to write a delimiter that all shells agree on."""
_OPENING = re.compile(rf"(?<!<)<<(-?)[ \t]*({DELIMITER})")
_LONG = 1_000


def last_row(source: str, start: int, delimiter: str, drops_tabs: bool) -> re.Match[str] | None:
    """The row that ends the body which begins at `start`."""
    tabs = r"\t*" if drops_tabs else ""
    return re.compile(rf"^{tabs}{re.escape(delimiter)}$\n?", re.MULTILINE).search(source, start)


def long_bodies(source: str) -> dict[tuple[int, int], int]:
    """The start and end of each long body with no substitution in it, and where its `<<` stands.

    This is a guess, since a `<<` may be in quotes. The caller has to confirm each body.
    """
    bodies, at = {}, 0
    for _ in range(limits.LINE_COMMANDS):
        opening = _OPENING.search(source, at)
        if not opening or not (start := source.find("\n", opening.end()) + 1):
            break
        delimiter = opening[2].strip("\\'\"")
        if not (last := last_row(source, start, delimiter, bool(opening[1]))):
            break
        at = last.start()
        if at - start > _LONG and (delimiter != opening[2] or not re.search(r"\$[({\[]", source[start:at])):
            bodies[start, at] = opening.start()
    return bodies
