"""Editing a paused call: field by field, typed, and with the change shown before it runs."""

import asyncio
import difflib
import os
import shlex
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from rich.console import Console

from sayso.errors import Forbidden, Invalid
from sayso.records import Action, Edit, Pause
from sayso.terminal import values, wording
from sayso.terminal.cards import plan_steps
from sayso.terminal.keyboard import Keyboard
from sayso.terminal.text import label, one_line, visible
from sayso.tools.decimals import keep_digits

LONG = 200
"""Characters past which a value is not put on a prompt."""

Preview = Callable[[Edit], Awaitable[Action]]
"""`Runtime.preview`, for one pause and one person."""


class Editor:
    def __init__(self, console: Console, keyboard: Keyboard, pause: Pause, preview: Preview) -> None:
        self._console, self._keyboard, self._pause, self._preview = console, keyboard, pause, preview

    async def edit(self) -> Edit | None:
        """The edit, once the person has seen and confirmed it, or `None` if they think better of it."""
        shown = draft = self._pause.shown
        while True:
            name = await self._worker(draft.name)
            schema = {each.name: each.args_schema for each in self._pause.workers}.get(
                name, self._pause.schema
            )
            draft = Action(name=name, args=await self._arguments(draft.args, schema))
            choices = {"e": "edit again", "b": "back"}
            try:
                draft = await self._preview(Edit(args=draft.args, name=name))
            except (Forbidden, Invalid) as error:
                draft = Action(name=name, args=keep_digits(draft.args, schema))
                self._console.print(visible(error.message), style="red")
            else:
                if not any(wording.changes(shown, draft)):
                    self._console.print("Nothing was changed.", style="dim")
                    return None
                self._keyboard.discard()
                show_changes(self._console, shown, draft)
                choices = {"c": "continue with this", **choices}
            match await self._keyboard.key(choices):
                case "c":
                    return Edit(args=draft.args, name=None if name == shown.name else name, exact=True)
                case "b":
                    return None

    async def _worker(self, current: str) -> str:
        workers = self._pause.workers
        if len(workers) < 2:
            return current
        for number, each in enumerate(workers, 1):
            self._console.print(
                f"  {number}. {label(each.name)}  {one_line(each.description, 100)}", style="dim"
            )
        names = {key: each.name for number, each in enumerate(workers, 1) for key in (str(number), each.name)}
        while (answer := (await self._keyboard.line("worker: ", current)).strip()) not in names:
            self._console.print("Give a worker's name or number.", style="red")
        return names[answer]

    async def _arguments(self, args: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
        edited = dict(args)
        for key in args | schema.get("properties", {}):
            if key == "steps" and plan_steps(self._pause):
                edited[key] = await self._steps(args[key])
                continue
            before = values.typed(args[key], schema, key) if key in args else ""
            if self._fits(before):
                after = await self._keyboard.line(f"{label(key)}: ", before)
            else:
                before = values.typed(args[key], schema, key, indent=2)
                after = await self._long(
                    label(key), before, ".txt" if isinstance(args[key], str) else ".json"
                )
            if after != before:
                edited[key] = values.parse(after, schema, key)
        return edited

    async def _steps(self, steps: list[str]) -> list[str]:
        self._console.print(
            'A step that is only "-" is dropped. An empty new step ends the list.', style="dim"
        )
        edited: list[str] = []
        for step in steps:
            name = f"step {len(edited) + 1}"
            plain = one_line(step) == step
            answer = await (
                self._keyboard.line(f"{name}: ", step) if plain else self._long(name, step, ".txt")
            )
            if answer.strip() not in ("", "-"):
                edited.append(answer)
        while (answer := await self._keyboard.line(f"step {len(edited) + 1}: ")).strip():
            edited.append(answer)
        return edited

    def _fits(self, text: str) -> bool:
        return not self._keyboard.live or (len(text) <= LONG and one_line(text) == text)

    async def _long(self, name: str, text: str, suffix: str) -> str:
        self._console.print(f"{name}: {one_line(text, 60)}")
        editor = {"e": "open in $EDITOR"} if self._keyboard.live else {}
        while (key := await self._keyboard.key({"k": "keep", **editor, "t": "type a new value"})) == "e":
            try:
                return await _in_editor(text, suffix)
            except (OSError, ValueError) as error:
                self._console.print(one_line(f"The editor failed: {error}. Check $EDITOR."), style="red")
        return text if key == "k" else await self._keyboard.line(f"{name}: ")


def show_changes(console: Console, before: Action, after: Action) -> None:
    texts = {
        key: (old, new)
        for key, old in before.args.items()
        if isinstance(old, str) and isinstance(new := after.args.get(key), str) and "\n" in old + new
    }
    rest = Action(name=before.name, args=before.args | {key: new for key, (_, new) in texts.items()})
    for change in wording.changes(rest, after):
        console.print(f"  {change}", style="green")
    for key, (old, new) in texts.items():
        lines = list(difflib.unified_diff(old.split("\n"), new.split("\n"), n=2, lineterm=""))
        for line in [f"{label(key)}:", *lines[2:]] if lines else []:
            console.print(f"  {visible(line)}", style={"+": "green", "-": "red"}.get(line[0], "dim"))


async def _in_editor(text: str, suffix: str) -> str:
    command = shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, f"value{suffix}")
        file.write_bytes(text.encode())
        editor = await asyncio.create_subprocess_exec(*command, file)
        try:
            status = await editor.wait()
        except asyncio.CancelledError:
            editor.terminate()
            await editor.wait()
            raise
        if status:
            raise ValueError(f"{command[0]} exited with status {status}")
        edited = file.read_bytes().decode()
    # Editors end the last line, whether or not the value did.
    return edited if text.endswith("\n") else edited.removesuffix("\n")
