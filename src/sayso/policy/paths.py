"""The patterns in a rule's `paths`, such as "src/**", and where on the disk a path really leads."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from sayso import limits
from sayso.errors import quoted
from sayso.policy.sequences import sequence_matches

WILDCARD = re.compile(r"[*?\[]")

_Names = tuple[str, ...]


def in_home(path: str) -> str:
    """The path with a leading `~` replaced, unless that names a user who does not exist."""
    return os.path.expanduser(path)  # noqa: PTH111 (pathlib raises for such a user, and drops a last slash)


def check_path_pattern(pattern: str) -> None:
    """Raise `ValueError` for a pattern that would silently match nothing."""
    unsupported = re.search(r"\0|[*?\[].*/\.\.(/|$)|\{.*,.*\}|\$\w|^~[^/]", pattern[: limits.PATH_SIZE])
    if unsupported or not pattern:
        raise ValueError(
            f"{quoted(pattern)} is not a pattern of paths. It may start with ~/ and hold *, ?, […] and **, "
            "but no variable, no {a,b} and no .. after a wildcard."
        )


class Disk:
    """The look-ups on the disk for one call. They are cached, and raise `ValueError` past a limit."""

    def __init__(self, project: Path) -> None:
        self.project, self._left = project, limits.PATH_LOOKUPS
        self.real, self._places, self._roots = cache(self._real), cache(self._find_places), cache(self._split)

    def covers(self, patterns: Sequence[str], path: Path) -> bool:
        """The narrow reading, for allowing: each place that `path` may lead to is in one of the patterns."""
        wanted = [self._roots(pattern)[0] for pattern in patterns]
        return all(any(_below(*each, place) for each in wanted) for place in self._places(path)[0])

    def catches(self, patterns: Sequence[str], path: Path) -> bool:
        """The wide reading, for asking and denying: with or without following links, in any letter case."""
        wanted = [each for pattern in patterns for each in self._roots(pattern)[1]]
        return any(_below(*each, place) for each in wanted for place in self._places(path)[1])

    def expand(self, glob: str, folder: Path) -> list[str]:
        """The paths that a shell in `folder` would put in the place of a glob."""
        found = [""]
        for place, part in enumerate(glob.split("/")):
            stems = [stem + "/" for stem in found] if place else found
            found = [stem + name for stem in stems for name in self._names(folder / stem, part)]
        return sorted(path for path in found if self.exists(folder / path))

    def alternatives(self, text: str) -> Iterator[str]:
        """The texts that a shell makes of one with `{a,b}` in it."""
        texts = [text]
        while texts:
            text = texts.pop()
            if braces := re.search(r"\{([^{},]*,[^{}]*)\}", text):
                self._count((braces[1].count(",") + 1) * (1 + len(text) // 1000))
                texts += [
                    text[: braces.start()] + each + text[braces.end() :] for each in braces[1].split(",")
                ]
            else:
                yield text

    def exists(self, path: Path) -> bool:
        self._count(1)
        return os.path.lexists(path)

    def _names(self, folder: Path, glob: str) -> Iterator[str]:
        if not WILDCARD.search(glob):
            yield glob
            return
        with suppress(OSError), os.scandir(folder) as entries:  # a shell passes over what it cannot list, too
            for entry in entries:
                self._count(1)
                if fnmatchcase(entry.name, glob) and (glob[0] == "." or entry.name[0] != "."):
                    yield entry.name

    def _find_places(self, path: Path) -> tuple[set[_Names], set[_Names]]:
        """Where a path leads, in the narrow reading and in the wide one."""
        # After a link, `..` depends on whether a program tidies the path first.
        real = {self.real(path).parts, self.real(_tidy(path)).parts}
        return real, set(map(_folded, {*real, _tidy(path).parts}))

    def _real(self, path: Path) -> Path:
        if len(str(path)) > limits.PATH_SIZE:
            raise ValueError(f"the path {quoted(path)} is over the limit of {limits.PATH_SIZE:,} characters")
        self._count(1 + len(path.parts) // 10)
        return Path(os.path.realpath(path))

    def _split(self, pattern: str) -> tuple[tuple[_Names, _Names], set[tuple[_Names, _Names]]]:
        """The pattern split at its first wildcard: in the narrow reading, and in each wide one."""
        parts = Path(pattern + "**" if pattern.endswith("/") and pattern != "/" else pattern).parts
        fixed = next((place for place, part in enumerate(parts) if WILDCARD.search(part)), len(parts))
        start = Path(in_home(str(Path(*parts[:fixed]))))
        real = self.real(self.project / start)
        # A link in the project that leads out of it must not take an allow rule along.
        narrow = real if start.is_absolute() else _tidy(self.real(self.project) / start)
        rest, roots = parts[fixed:], (narrow, real, _tidy(self.project / start))
        return (narrow.parts, rest), {(_folded(root.parts), _folded(rest)) for root in roots}

    def _count(self, lookups: int) -> None:
        self._left -= lookups
        if self._left < 0:
            raise ValueError(f"its paths and globs are over the limit of {limits.PATH_LOOKUPS:,} look-ups")


def _below(root: _Names, rest: _Names, path: _Names) -> bool:
    if path[: len(root)] != root or any(part not in path and not WILDCARD.search(part) for part in rest):
        return False
    pattern = [None if part == "**" else part for part in rest]
    return sequence_matches(pattern, path[len(root) :], lambda wanted, name: fnmatchcase(name, wanted))


def _tidy(path: Path) -> Path:
    return Path(re.sub("^//", "/", os.path.normpath(path)))


def _folded(parts: _Names) -> _Names:
    return tuple(part.casefold() for part in parts)
