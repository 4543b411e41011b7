"""Matches a rule's `commands` and `paths` against the parts of a call.

An allow rule reads its patterns narrowly and an ask or deny rule widely, so that doubt leads to the stricter
verdict. A pattern that starts with `!` is an exception, and is read the other way.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sayso import limits
from sayso.errors import quoted
from sayso.policy.commands import catches, covers, pattern_words, search_text
from sayso.policy.findings import Finding
from sayso.policy.operands import expanded, paths_in
from sayso.policy.parts import CallCommand, CallParts
from sayso.policy.patches import patched_files
from sayso.policy.rule import Rule, has_patterns
from sayso.policy.shell.line import Word

_WORD_SIZE = limits.PATH_SIZE // 2
"""The longest word that is taken for a path, which leaves room for its folder."""


def match_rule(rule: Rule, parts: CallParts) -> Finding | None:
    """`None` if the call has nothing that the rule is about. Raises `ValueError` if that cannot be told."""
    if not has_patterns(rule):
        return Finding(rule)
    matcher = _Matcher(rule, parts)
    if rule.commands:
        return matcher.line(rule.argument or "command")
    if rule.argument or not parts.has_line("command"):
        return matcher.files()
    # A line of shell can name a file too, but `paths` alone never allows a command.
    if rule.then == "allow":
        return None
    line, files = matcher.line("command"), matcher.files()
    return files if files and files.hits else line


def split_exceptions(patterns: Sequence[str]) -> tuple[list[str], list[str]]:
    return [each for each in patterns if each[0] != "!"], [each[1:] for each in patterns if each[0] == "!"]


class _Matcher:
    def __init__(self, rule: Rule, parts: CallParts) -> None:
        self.rule, self.parts, self.disk = rule, parts, parts.disk
        self.commands, self.excepted_commands = split_exceptions(rule.commands or ["*"])
        self.paths, self.excepted_paths = split_exceptions(rule.paths)

    def files(self) -> Finding | None:
        finding = Finding(self.rule, ("files", self.rule.argument))
        for part, paths in self.parts.files(self.rule.argument):
            if paths is None:
                finding.unreadable.append(replace(part, why="the glob may reach into any folder"))
                continue
            if self.rule.then == "allow":
                telling = next((path for path in paths if not self.allows_path(path)), None)
            else:
                telling = next(filter(self.catches_path, paths), None)
            if telling and (real := self.disk.real(telling)) != self.parts.cwd / part.text:
                part = replace(part, why=f"it leads to {quoted(real)}")
            is_hit = (telling is None) == (self.rule.then == "allow")
            (finding.hits if is_hit else finding.missed).append(part)
        return finding if finding.hits or finding.missed or finding.unreadable else None

    def line(self, argument: str) -> Finding | None:
        if not self.parts.has_line(argument):
            return None
        commands, unreadable = self.parts.line(argument)
        finding = Finding(self.rule, ("commands", argument), unreadable=unreadable)
        for each in commands:
            if self.rule.then != "allow":
                self.catch_command(each, finding)
            elif not each.command.is_script_file:
                pattern = next((one for one in self.commands if covers(one, each.command.words)), None)
                why = each.command.obstacle or (pattern and self.objection(each, pattern))
                (finding.hits if pattern and not why else finding.missed).append(replace(each.part, why=why))
        return finding if commands or unreadable else None

    def objection(self, each: CallCommand, pattern: str) -> str | None:
        """Why a command that fits an allowed pattern is not allowed all the same."""
        command = each.command
        if not self.paths:
            if any(word.glob for word in command.words):
                return "the files that its glob stands for are not known"
            return self.exception_to(command.words)
        spelt_out = {place for place, word in enumerate(pattern_words(pattern)) if not word.glob}
        for folder in each.folders:
            if folder is None:
                return "the folder that it runs in is not known"
            words = list(expanded(command.words, folder, self.disk))
            if any(word.text[:1] == "-" for word in set(words) - set(command.words)):
                return "its glob matches a file that would be read as an option"
            if not covers(pattern, words):
                return "its glob stands for other words than the pattern has"
            if why := self.exception_to(words):
                return why
            skipped = {0, *spelt_out, search_text(words)}
            named = [word for place, word in enumerate(words) if place not in skipped]
            if any(len(word.text) > _WORD_SIZE for word in named):
                return "one of its words is too long to check as a path"
            paths = list(paths_in([*named, *command.reads], folder, self.disk))
            # A command may use its folder without naming it, as `grep -r` does.
            if not paths or not self.allows_path(folder, ["**"]):
                paths.insert(0, folder)
            for path in paths:
                if not self.allows_path(path):
                    return f"it reaches {quoted(self.disk.real(path))}"
        return None

    def exception_to(self, words: Sequence[Word]) -> str | None:
        excepted = next((pattern for pattern in self.excepted_commands if catches(pattern, words)), None)
        return excepted and f"the rule makes an exception of {quoted(excepted)}"

    def catch_command(self, each: CallCommand, finding: Finding) -> None:
        command, part = each.command, replace(each.part, why=None)
        is_sure = any(catches(one, command.words) for one in self.commands)
        may_match = is_sure or any(catches(one, command.words, guessing=True) for one in self.commands)
        if not command.obstacle and any(covers(pattern, command.words) for pattern in self.excepted_commands):
            may_match = False
        if may_match and self.paths:
            path = next(filter(self.catches_path, self.named_paths(each)), None)
            may_match = path is not None
            part = replace(part, why=f"it reaches {quoted(self.disk.real(path))}") if path else part
        if may_match and is_sure:
            finding.hits.append(part)
        elif not command.is_script_file:
            finding.missed.append(part)
        if may_match and not is_sure:
            finding.possible.append(replace(part, why="one of its words is not known until the line runs"))

    def named_paths(self, each: CallCommand) -> list[Path]:
        """Every path that the command may use, as far as its words tell."""
        command, paths = each.command, []
        mentioned = [*command.words[1:], *command.reads, *command.writes, *command.values]
        for folder in filter(None, each.folders):
            words = [word for word in expanded(mentioned, folder, self.disk) if len(word.text) <= _WORD_SIZE]
            paths += list(paths_in(words, folder, self.disk)) or [folder]
            if command.program in ("apply_patch", "applypatch", "patch", "git"):
                for text in (*command.input, *command.words):
                    with suppress(ValueError):  # most words are no patch
                        paths += [folder / path for *_, file in patched_files(text.text) for path in file]
        return paths

    def allows_path(self, path: Path, also: Sequence[str] = ()) -> bool:
        is_covered = self.disk.covers((*self.paths, *also), path)
        return is_covered and not self.disk.catches(self.excepted_paths, path)

    def catches_path(self, path: Path) -> bool:
        return self.disk.catches(self.paths, path) and not self.disk.covers(self.excepted_paths, path)
