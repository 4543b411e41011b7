"""Draws a command as a command, and a change to a file as a diff. Every line of either is kept, as it is."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from rich.text import Text

from sayso.policy.parts import FOLDER_ARGUMENTS
from sayso.policy.patches import looks_like_patch
from sayso.records import Pause
from sayso.terminal.text import label, literal, visible

_PATHS = ("file_path", "path", "notebook_path")
_PAIRS = (("old_string", "new_string"), ("oldText", "newText"))
_COLOURS = {"+": "green", "-": "red", "@": "cyan", "*": "bold"}
_MOST_COMPARED = 1_000
"""Lines. Longer texts are shown as all removed and all added, since comparing them can be slow."""


def code_views(pause: Pause) -> dict[str, list[Text]]:
    """The lines that stand for each argument that is code. An old text's diff also stands for its new text."""
    name, args = pause.shown.name, pause.shown.args
    parts = [part for reason in pause.reasons for part in reason.detail.get("parts", ())]
    commands = {"command", *(part["argument"] for part in parts if part["patterns"])}
    views = _edits(args)
    for key, value in args.items():
        marks = [(part["start"], part["end"]) for part in parts if part["argument"] == key]
        if key == "edits" and isinstance(value, list) and value and all(map(_edits, value)):
            views[key] = [line for number, edit in enumerate(value, 1) for line in _one_edit(number, edit)]
        elif not isinstance(value, str) or key in views:
            continue
        elif name == "apply_patch" or (key not in commands and looks_like_patch(value)):
            views[key] = [_heading(key), *(_framed(line, line[:1]) for line in value.split("\n"))]
        elif key in commands:
            views[key] = [*([] if key == "command" else [_heading(key)]), *_command(value, marks)]
        elif key in ("content", "new_source") and any(path in args for path in _PATHS):
            views[key] = [_heading(key), *(_framed(f"+{line}", "+") for line in value.split("\n"))]
    return views


def folder(pause: Pause) -> str | None:
    """Where the call runs. Its own arguments may name another folder than its caller's."""
    cwd = pause.call.external and pause.call.external.cwd
    named = [
        f"{key} {literal(pause.shown.args[key])}" for key in FOLDER_ARGUMENTS if pause.shown.args.get(key)
    ]
    return ", from ".join([*named, literal(cwd)]) if cwd else None


def _command(text: str, marks: Sequence[tuple[int, int]]) -> Iterator[Text]:
    cuts = sorted({0, len(text), *(edge for mark in marks for edge in mark)})
    whole = Text()
    for start, end in pairwise(cuts):
        is_marked = any(first <= start < last for first, last in marks)
        whole.append(visible(text[start:end]), "bold reverse" if is_marked else "bold")
    for number, line in enumerate(whole.split("\n", allow_blank=True)):
        yield Text.assemble(("  ┆ " if number else "  $ ", "dim"), line)


def _edits(args: Any) -> dict[str, list[Text]]:
    views: dict[str, list[Text]] = {}
    for old, new in _PAIRS if isinstance(args, dict) else ():
        if isinstance(args.get(old), str) and isinstance(args.get(new), str):
            views |= {old: [Text(f"{old} → {new}:", "cyan"), *_diff(args[old], args[new])], new: []}
    return views


def _one_edit(number: int, edit: Mapping[str, Any]) -> Iterator[Text]:
    views = _edits(edit)
    yield Text(f"edits #{number}", "cyan")
    for key, value in edit.items():
        yield from views[key] if key in views else [_heading(key) + f" {literal(value)}"]


def _diff(before: str, after: str) -> Iterator[Text]:
    old, new = (text.split("\n") if text else [] for text in (before, after))
    steps: Sequence[tuple[str, int, int, int, int]] = [("replace", 0, len(old), 0, len(new))]
    if len(old) + len(new) <= _MOST_COMPARED:
        steps = difflib.SequenceMatcher(None, old, new).get_opcodes()
    for step, old_start, old_end, new_start, new_end in steps:
        sign = " " if step == "equal" else "-"
        yield from (_framed(sign + line, sign) for line in old[old_start:old_end])
        if step != "equal":
            yield from (_framed(f"+{line}", "+") for line in new[new_start:new_end])


def _heading(key: str) -> Text:
    return Text.assemble((label(key), "cyan"), ":")


def _framed(line: str, sign: str) -> Text:
    kept = line.rstrip(" ")
    ending = "·" * (len(line) - len(kept)) if sign in ("+", "-") else line[len(kept) :]
    return Text.assemble(("  ┆ ", "dim"), (visible(kept), _COLOURS.get(sign, "")), (ending, "dim"))
