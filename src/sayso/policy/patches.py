"""Lists the files that a patch touches, in the format of Codex's `apply_patch` or as a unified diff."""

import re
from collections.abc import Iterator

from sayso.errors import quoted

_STARTS_AS_PATCH = re.compile(r"\s*(?:\*\*\* Begin Patch|diff |--- |Index: |From ).*\n")
_CODEX_FILE = re.compile(r"\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.*\S)")
_CODEX_MARK = re.compile(r"\*\*\* (?:Begin Patch|End Patch|End of File)\s*")
_DIFF_FILE = re.compile(r"(?:\+\+\+|---|Index:|(?:rename|copy) (?:from|to|old|new)) ([^\t\r]+)")
_GIT_HEADER = "diff --git "
_HUNK = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+")

PatchedFile = tuple[int, int, tuple[str, ...]]
"""Where a file's name starts and ends in the patch, and each path that it may mean."""


def looks_like_patch(text: str) -> bool:
    return _STARTS_AS_PATCH.match(text) is not None


def patched_files(patch: str) -> list[PatchedFile]:
    """Every file that is changed, made, removed or moved. Raises `ValueError` if that cannot be told."""
    rows = list(re.finditer(r".+", patch))
    is_codex = any(row[0].strip() == "*** Begin Patch" for row in rows[:2])
    files = list(_codex_files(rows) if is_codex else _diff_files(rows))
    if not files:
        raise ValueError("the patch names no file")
    return files


def _codex_files(rows: list[re.Match[str]]) -> Iterator[PatchedFile]:
    for row in rows:
        if name := _CODEX_FILE.match(row[0]):
            yield row.start() + name.start(1), row.start() + name.end(1), (name[1],)
        elif row[0].startswith(("***", "diff ")) and not _CODEX_MARK.fullmatch(row[0]):
            raise _unclear(row[0])


def _diff_files(rows: list[re.Match[str]]) -> Iterator[PatchedFile]:
    old_rows_left = 0
    for place, row in enumerate(rows):
        text = row[0]
        opens_pair = [each[0][:4] for each in rows[place : place + 2]] == ["--- ", "+++ "]
        if hunk := _HUNK.match(text):
            old_rows_left = int(hunk[1] or 1)
        elif old_rows_left and text[0] in " -" and not opens_pair:
            old_rows_left -= 1  # a removed "-- comment" looks like a header
        elif text.startswith(_GIT_HEADER):
            names = text.removeprefix(_GIT_HEADER).rstrip("\r")
            start = row.start() + len(_GIT_HEADER)
            yield start, start + len(names), _both_names(names)
        elif name := _DIFF_FILE.match(text.lstrip()):  # `patch` accepts a diff that is indented
            if name[1] != "/dev/null":
                start = row.start() + text.index(name[1], name.start(1))
                paths = _meanings(name[1], has_prefix=not text.startswith(("rename", "copy")))
                yield start, start + len(name[1]), paths
        elif re.match(r"\s*(?:\*\*\* |diff --git )|(?:new file mode|new mode|index \S+) 120000", text):
            raise _unclear(text)  # another format, or a link


def _both_names(names: str) -> tuple[str, ...]:
    """The old and the new name in git's header. If they hold spaces, they can be told apart only if alike."""
    old, new = names[: len(names) // 2], names[len(names) // 2 + 1 :]
    both = [old, new] if old[1:] == new[1:] else names.split(" ")
    if len(both) != 2:
        raise _unclear(_GIT_HEADER + names)
    return (*_meanings(both[0]), *_meanings(both[1]))


def _meanings(name: str, has_prefix: bool = True) -> tuple[str, ...]:
    """A name without git's `a/` or `b/` may lose its first folder or keep it, depending on the tool."""
    if name.startswith('"'):
        raise _unclear(name)
    shorter = name.partition("/")[2] if has_prefix else ""
    whole = (shorter,) if shorter and name.startswith(("a/", "b/")) else (name, shorter or name)
    return (*whole, *(each.split(" ")[0] for each in whole))  # `patch` takes what follows a space as a date


def _unclear(row: str) -> ValueError:
    return ValueError(f"the effect of the patch's line {quoted(row)} is not clear")
