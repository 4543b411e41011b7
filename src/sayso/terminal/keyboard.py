"""Where answers come from: a terminal, key by key, or a pipe or a notebook, line by line."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Protocol

from prompt_toolkit import PromptSession
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.input import create_input
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import create_output
from rich.console import Console
from rich.text import Text

from sayso.terminal.text import one_line


class Left(Exception):
    """The person pressed Ctrl-C, or the input ended."""


class Keyboard(Protocol):
    live: bool
    """A person is at it, so a prompt can be withdrawn and an editor opened."""

    def discard(self) -> None:
        """Drop what was typed before now, so that it cannot answer a question that nobody has seen."""

    async def key(self, choices: Mapping[str, str]) -> str:
        """One of the keys of `choices`, which maps each to its word."""

    async def line(self, prompt: str, prefill: str = "", *, recall: bool = False) -> str:
        """A line of text. With `recall`, the arrow keys bring back earlier such lines."""


def at_terminal() -> bool:
    return bool(sys.stdin and sys.stdout and sys.stdin.isatty() and sys.stdout.isatty())


def _menu(choices: Mapping[str, str]) -> Text:
    return Text("  ").join(
        Text.assemble((f"[{key}]", "bold cyan"), f" {word}") for key, word in choices.items()
    )


class Terminal:
    live = True

    def __init__(self, console: Console) -> None:
        self._console = console
        self._input, self._output = create_input(), create_output()
        # Nothing here depends on the cursor's row, and a terminal that does not report it delays each prompt.
        self._output.enable_cpr = False  # type: ignore[attr-defined]
        self._history = InMemoryHistory()
        self._mid_line = False
        """A prompt was withdrawn while the person was typing, so their next keys may be the rest of that line."""

    def discard(self) -> None:
        clear_typeahead(self._input)
        with self._input.raw_mode():
            while self._input.read_keys():
                pass
            self._input.flush_keys()

    async def key(self, choices: Mapping[str, str]) -> str:
        if self._mid_line:
            await self.line("Press Enter to decide this one. ")
        ready = asyncio.Event()
        with self._input.raw_mode(), self._input.attach(ready.set):
            self._console.print(_menu(choices) + " ", end="")
            answer = ""
            try:
                while answer not in choices:
                    await ready.wait()
                    ready.clear()
                    keys = [press.key for press in self._input.read_keys()]
                    if self._input.closed or Keys.ControlC in keys or Keys.ControlD in keys:
                        raise Left
                    # Keys that arrive together were pasted, and choose nothing.
                    pressed = [key for key in keys if key not in (Keys.ControlM, Keys.ControlJ)]
                    answer = pressed[0].lower() if len(pressed) == 1 else ""
            finally:
                self._console.print(f"> {choices[answer]}" if answer in choices else "", style="bold")
        return answer

    async def line(self, prompt: str, prefill: str = "", *, recall: bool = False) -> str:
        session: PromptSession[str] = PromptSession(
            [("bold", prompt)],
            input=self._input,
            output=self._output,
            history=self._history if recall else None,
            enable_open_in_editor=True,
            interrupt_exception=Left,
            eof_exception=Left,
        )
        self._mid_line = True
        answer = await session.prompt_async(default=prefill, handle_sigint=False, set_exception_handler=False)
        self._mid_line = False
        return answer


class Lines:
    """`read` gives the next line, and raises `EOFError` at the end. An empty line keeps what is prefilled."""

    live = False

    def __init__(self, console: Console, read: Callable[[], Awaitable[str]], *, echo: bool) -> None:
        self._console, self._read, self._echo = console, read, echo

    def discard(self) -> None:
        """Whoever pipes keys in means them for the cards to come."""

    async def key(self, choices: Mapping[str, str]) -> str:
        words = {word: key for key, word in choices.items()} | {key: key for key in choices}
        while True:
            self._console.print(_menu(choices))
            if (answer := (await self.line("> ")).strip().lower()) in words:
                return words[answer]
            self._console.print("That is not one of the choices.")

    async def line(self, prompt: str, prefill: str = "", *, recall: bool = False) -> str:
        self._console.print(f"{prompt}[{one_line(prefill, 200)}] " if prefill else prompt, end="")
        with suppress(EOFError):
            answer = await self._read()
            if self._echo:
                self._console.print(one_line(answer))
            return answer or prefill
        self._console.print()
        raise Left
