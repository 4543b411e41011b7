"""The patterns in a rule's `paths`, such as "src/**", and where on the disk a path really leads."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from sayso import limits
from sayso.errors import quoted
from sayso.policy.sequences import sequence_matches

WILDCARD = re.compile(r"[*?\[]")

_Names = tuple[str, ...]
_Split = tuple[_Names, _Names]


def in_home(path: str) -> str:
    """The path with a leading `~` replaced, unless that names a user who does not exist."""
    return os.path.expanduser(path)  # noqa: PTH111 (pathlib raises for such a user, and drops a last slash)


def check_path_pattern(pattern: str) -> None:
    """Raise `ValueError` for a pattern that would silently match nothing."""
    if (
        not pattern
        or "\0" in pattern
        or re.search(r"[*?\[].*/\.\.(/|$)|\{.*,.*\}|\$\w|^~[^/]", pattern[: limits.PATH_SIZE])
    ):
        raise ValueError(
            f"{quoted(pattern)} is not a pattern of paths. It may start with ~/ and hold *, ?, […] and **, "
            "but no variable, no {a,b} and no .. after a wildcard."
        )


class Disk:
    """The look-ups on the disk for one call. They are cached, and raise `ValueError` past a limit."""

    def __init__(self) -> None:
        self._left = limits.PATH_LOOKUPS
        self.real = cache(self._real)
        self.destinations = cache(self._destinations)
        self._spellings = cache(self._find_spellings)
        self._roots = cache(self._find_roots)

    def covers(self, pattern: str, project: Path, path: Path) -> bool:
        """The narrow reading, for allowing: the place that `path` leads to is in the pattern."""
        (root, rest), _ = self._roots(pattern, project)
        return _below(root, rest, path.parts)

    def catches(self, pattern: str, project: Path, path: Path) -> bool:
        """The wide reading, for asking and denying: with or without following links, in any letter case."""
        _, wide = self._roots(pattern, project)
        return any(_below(root, rest, each) for each in self._spellings(path) for root, rest in wide)

    def expand(self, glob: str, folder: Path) -> list[str]:
        """The paths that a shell in `folder` would put in the place of a glob."""
        found = [""]
        for place, part in enumerate(glob.split("/")):
            stems = [stem + "/" for stem in found] if place else found
            if WILDCARD.search(part):
                found = [stem + name for stem in stems for name in self._names(folder / stem, part)]
            else:
                found = [stem + part for stem in stems]
        return sorted(path for path in found if self.exists(folder / path))

    def exists(self, path: Path) -> bool:
        self._count(1)
        return os.path.lexists(path)

    def _names(self, folder: Path, glob: str) -> Iterator[str]:
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    self._count(1)
                    if fnmatchcase(entry.name, glob) and (glob[0] == "." or entry.name[0] != "."):
                        yield entry.name
        except OSError:  # a shell passes over what it cannot list, too
            return

    def _destinations(self, path: Path) -> set[Path]:
        """Where a path leads. After a link, `..` depends on whether a program tidies the path first."""
        return {self.real(path), self.real(_tidy(path))}

    def _find_spellings(self, path: Path) -> set[_Names]:
        return {_folded(each.parts) for each in (_tidy(path), *self.destinations(path))}

    def _real(self, path: Path) -> Path:
        if len(str(path)) > limits.PATH_SIZE:
            raise ValueError(f"the path {quoted(path)} is over the limit of {limits.PATH_SIZE:,} characters")
        self._count(1 + len(path.parts) // 10)
        return Path(os.path.realpath(path))

    def _find_roots(self, pattern: str, project: Path) -> tuple[_Split, set[_Split]]:
        """The pattern split at its first wildcard: in the narrow reading, and in each wide one."""
        parts = Path(pattern + "**" if pattern.endswith("/") and pattern != "/" else pattern).parts
        fixed = next((place for place, part in enumerate(parts) if WILDCARD.search(part)), len(parts))
        start = Path(in_home(str(Path(*parts[:fixed]))))
        real = self.real(project / start)
        # A link in the project that leads out of it must not take an allow rule along.
        narrow = real if start.is_absolute() else _tidy(self.real(project) / start)
        wide = {
            (_folded(root.parts), _folded(parts[fixed:])) for root in (narrow, real, _tidy(project / start))
        }
        return (narrow.parts, parts[fixed:]), wide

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
