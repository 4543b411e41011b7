"""Works out which paths the words of a command stand for, and in which folders the command may run."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from sayso.policy.paths import Disk, in_home
from sayso.policy.shell.line import Command, Line, Word

_MOVES = ("cd", "chdir", "pushd", "popd", "source", ".")
_MOST_FOLDERS = 16


def expanded(words: Sequence[Word], folder: Path, disk: Disk) -> Iterator[Word]:
    """The words, with each `{a,b}` spelt out and the files in the place of each glob that matches any."""
    for whole in words:
        texts = disk.alternatives(whole.text) if whole.has_braces else ()
        for word in [replace(whole, text=text, glob=whole.glob and text) for text in texts] or [whole]:
            found = disk.expand(_value(word, word.glob), folder) if word.glob else []
            yield from [Word(each, word.start, word.end, word.known) for each in found] or [word]


def paths_in(words: Sequence[Word], folder: Path, disk: Disk) -> Iterator[Path]:
    """Whatever in these words a command might take as a path, as in `x`, `--file=x` and `-fx`."""
    for text in dict.fromkeys(map(_value, words)):
        if value := text.partition("=")[2]:
            yield folder / in_home(value)
        if not (option := re.match(r"-[A-Za-z0-9]*", text)):
            yield folder / text
            continue
        for start in (0, *range(2, min(option.end() + 1, len(text)))):
            rest = text[start:]
            if ".." in rest or (start and "/" in rest) or disk.exists(folder / rest):
                yield folder / rest


def folders_of(line: Line, source: str, start: Path, disk: Disk) -> Iterator[list[Path | None]]:
    """For each command, the folders that it may run in. A `cd` may fail, unless `&&` leads on from it."""
    anywhere: list[Path | None] = [start]
    if line.has_loop and any(command.program in _MOVES for command in line.commands):
        anywhere.append(None)
    folders = anywhere
    joints = _joints(line.commands, source)
    for command, before, after in zip(line.commands, joints, joints[1:], strict=False):
        yield folders
        if command.program in _MOVES:
            reached = _moved(command, folders, disk)
            anywhere = _capped([*anywhere, *reached])
            has_moved = after == "&&" and before in ("", ";", "&&") and command.words[0].text == "cd"
            folders = _capped(reached) if has_moved else anywhere
        elif after not in ("&&", "|"):
            folders = anywhere


def _moved(command: Command, folders: Sequence[Path | None], disk: Disk) -> list[Path | None]:
    """Where a `cd` or its like leads from each of the folders, if it succeeds."""
    targets = [word for word in command.words[1:] if word.text not in ("-L", "-P", "--")]
    is_known = [each.known and not each.glob and each.text[:1] not in "-+" for each in targets] == [True]
    is_known = is_known and command.program in ("cd", "pushd") and None not in folders
    reached: list[Path | None] = [] if is_known else [None]
    try:
        for folder in filter(None, folders):
            target = folder / (_value(targets[0]) if targets else in_home("~"))
            reached += [Path(os.path.normpath(target)), disk.real(target)]
    except ValueError:  # the same path fails again where a rule looks at the `cd` itself
        reached.append(None)
    return reached


def _joints(commands: Sequence[Command], source: str) -> list[str | None]:
    """The text before each command and after the last, such as `&&`. It is `None` where one holds the other."""
    ends = accumulate((command.end for command in commands), max, initial=0)
    starts = [*(command.start for command in commands), len(source)]
    return [
        source[end:start].strip() if end <= start else None for end, start in zip(ends, starts, strict=True)
    ]


def _capped(folders: Sequence[Path | None]) -> list[Path | None]:
    distinct = list(dict.fromkeys(folders))
    return distinct if len(distinct) <= _MOST_FOLDERS else [*distinct[:_MOST_FOLDERS], None]


def _value(word: Word, glob: str | None = None) -> str:
    """A word or its glob as the shell fills it in. For an unknown one, the guess goes by this process's variables."""
    text = glob or word.text
    text = text if word.known else os.path.expandvars(text)
    return in_home(text) if word.in_home or not word.known else text
