"""Splits a call into the parts that rules match: the commands of its line of shell, or the files that it names."""

import re
import shlex
from bisect import bisect
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import accumulate
from pathlib import Path
from urllib.parse import unquote

from sayso import limits
from sayso.policy.commands import patterns_for
from sayso.policy.operands import folders_of
from sayso.policy.patches import looks_like_patch, patched_files
from sayso.policy.paths import WILDCARD, Disk, in_home
from sayso.policy.shell.line import Command
from sayso.policy.verdict import Candidate

# The names that Claude Code, Codex, Gemini CLI and the MCP filesystem server use.
_PATH_ARGUMENTS = ("file_path", "path", "paths", "notebook_path", "absolute_path", "dir_path")
FOLDER_ARGUMENTS = ("dir_path", "workdir", "cwd", "directory")
_PATCH_TOOL = "apply_patch"
_SEARCH_TOOLS = {
    "Glob": "pattern", "glob": "pattern", "read_many_files": "include", "Grep": None, "LS": None,
    "grep_search": None, "search_file_content": None, "grep_files": None, "list_directory": None,
}  # fmt: skip
"""The tools that use the current folder if they are given none, each with its argument that holds globs."""
_ARGV_SHELL = re.compile(r"(?:/usr)?(?:/bin/)?(?:ba|z)?sh -l?c")


@dataclass(frozen=True)
class Part:
    """One command or one path, and where it stands in the call's arguments."""

    argument: str
    index: int | None
    """Which item of the argument it is in, if that is a list."""
    start: int
    end: int
    text: str
    why: str | None = field(default=None, compare=False)
    """What a person could not tell from the text, such as where a link leads."""
    patterns: tuple[str, ...] = field(default=(), compare=False)
    """For a command, the patterns that a reviewer might allow it with."""


@dataclass(frozen=True)
class CallCommand:
    part: Part
    command: Command
    folders: Sequence[Path | None]
    """Each folder that it may run in, as a `cd` before it may fail. `None` is one that is not known."""


class CallParts:
    """The parts of one call. A method raises `ValueError` if the arguments are not what it expects."""

    def __init__(self, call: Candidate, project: Path) -> None:
        self.call, self.cwd, self.disk = call, project / (call.cwd or ""), Disk(project)
        self.line = cache(self._read_line)

    def has_line(self, argument: str) -> bool:
        is_patch = self.call.name == _PATCH_TOOL and argument == "command"
        return self.call.args.get(argument) is not None and not is_patch

    def files(self, named: str | None) -> list[tuple[Part, list[Path] | None]]:
        """Each file in the named argument, or in the usual ones, with the paths that it may mean if that is known."""
        tool = self.call.name
        if named:
            return list(self._files_in(named))
        is_switch = not isinstance(self.call.args.get("diff"), str)  # many tools have a switch of that name
        arguments = [each for each in _file_arguments(tool) if not (each == "diff" and is_switch)]
        files: list[tuple[Part, list[Path] | None]] = [
            file for each in arguments for file in self._files_in(each)
        ]
        if tool not in _SEARCH_TOOLS:
            return files
        files = files or [(Part("path", None, 0, 0, str(self.cwd)), [self.cwd])]
        folders = [folder for _, meanings in files for folder in meanings or ()]
        globs = self._texts(argument) if (argument := _SEARCH_TOOLS[tool]) else []
        return [(part, self._searched(part.text, folders)) for part in globs] or files

    def _files_in(self, argument: str) -> Iterator[tuple[Part, list[Path]]]:
        is_patch = argument in _patch_arguments(self.call.name)
        may_be_patch = not re.search("path|file|dir|source|destination", argument)
        for part in self._texts(argument):
            if not (is_patch or (may_be_patch and looks_like_patch(part.text))):
                yield part, _meanings(self.cwd, part.text)
            elif part.text != self.call.name:  # it is in ["apply_patch", "*** Begin Patch…"]
                for start, end, paths in patched_files(part.text):
                    meanings = [each for path in paths for each in _meanings(self._folder(), path)]
                    yield replace(part, start=start, end=end, text=part.text[start:end]), meanings

    def _texts(self, argument: str) -> list[Part]:
        value = self.call.args.get(argument)
        is_list = isinstance(value, list | tuple)
        texts = value if isinstance(value, list | tuple) else [] if value is None else [value]
        if not all(isinstance(text, str) for text in texts):
            raise ValueError(f"the argument {argument} is not text or a list of texts")
        return [
            Part(argument, index if is_list else None, 0, len(text), text) for index, text in enumerate(texts)
        ]

    def _folder(self) -> Path:
        """The folder that a command or a patch starts in."""
        named = {part.text for argument in FOLDER_ARGUMENTS for part in self._texts(argument) if part.text}
        if len(named) > 1:
            raise ValueError("the call names more than one folder to run in")
        return self.cwd / in_home(named.pop()) if named else self.cwd

    def _searched(self, glob: str, folders: Sequence[Path]) -> list[Path] | None:
        """The folder where a search tool's glob starts, and what it matches short of a `**`."""
        fixed = re.split(r"[*?\[{(\\]", glob, maxsplit=1)[0]
        if re.search(r"\.\.|\\|[{,(|][/~.]?[,}]|[{,(|][/~]|\[\.", glob[len(fixed) :]):
            return None
        start = fixed if fixed == glob else fixed[: fixed.rfind("/") + 1]
        found = [each for folder in folders for each in _meanings(folder, start)]
        if WILDCARD.search(before := in_home(glob.partition("**")[0])):
            found += [folder / each for folder in folders for each in self.disk.expand(before, folder)]
        return found

    def _read_line(self, argument: str) -> tuple[list[CallCommand], list[Part]]:
        """The commands in an argument that is a line of shell or a list of words, and its unreadable part."""
        from sayso.policy.shell.reader import read_line  # here, so that other policies never load tree-sitter

        items = self._texts(argument)
        is_argv = not isinstance(self.call.args[argument], str)
        if len(items) == 3 and _ARGV_SHELL.fullmatch(f"{items[0].text} {items[1].text}"):
            items, is_argv = items[2:], False
        texts = [_as_word(item.text) if is_argv else item.text for item in items]
        source = " ".join(texts)
        ends = list(accumulate(len(text) + 1 for text in texts))

        def part(start: int, end: int, why: str | None, command: Command | None = None) -> Part:
            item = items[min(bisect(ends, start), len(items) - 1)]
            text, patterns = (command.text, patterns_for(command)) if command else (source[start:end], ())
            start, end = (item.start, item.end) if is_argv else (start, end)
            return Part(argument, item.index, start, end, text, why, patterns)

        line = read_line(source)
        commands = [
            CallCommand(part(each.start, each.end, each.obstacle, each), each, folders)
            for each, folders in zip(
                line.commands, folders_of(line, source, self._folder(), self.disk), strict=True
            )
            if each.words or each.obstacle
        ]
        return commands, [part(*line.unreadable)] if line.unreadable else []


def has_files(tool: str, arguments: Collection[str]) -> bool:
    """Whether a rule's `paths` can find a file in a call with these arguments, without being told where."""
    return tool in _SEARCH_TOOLS or any(name in arguments for name in ("command", *_file_arguments(tool)))


def _file_arguments(tool: str) -> tuple[str, ...]:
    """The arguments in which a rule's `paths` look for files, unless the rule names one."""
    of_a_move = ("source", "destination") if "file" in tool.lower() else ()
    return (*_PATH_ARGUMENTS, *of_a_move, *_patch_arguments(tool))


def _patch_arguments(tool: str) -> tuple[str, ...]:
    return ("patch", "diff", "command", "input") if tool == _PATCH_TOOL else ("patch", "diff")


def _meanings(folder: Path, path: str) -> list[Path]:
    """A path as it is written, and as a tool reads it that trims it, drops an `@` or takes it for a URL."""
    if len(path) > limits.PATH_SIZE:
        raise ValueError(f"a path is over the limit of {limits.PATH_SIZE:,} characters")
    cleaned = unquote(re.sub("^(?:@/*|file://(?:localhost)?)", "", path.strip()))
    return [folder / in_home(each) for each in dict.fromkeys([path, path.strip(), cleaned])]


def _as_word(text: str) -> str:
    """An item of a list of words, quoted for a shell. Without quotes, `a=b` could be an assignment."""
    return f"'{text}'" if "=" in text and shlex.quote(text) == text else shlex.quote(text)
