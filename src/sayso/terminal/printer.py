"""Prints a run as it happens: its text as it is written, its calls as they end, and a spinner in between."""

import json

from rich.console import Console
from rich.text import Text

from sayso.records import Call, Event, Message, Run
from sayso.terminal import wording
from sayso.terminal.text import label, one_line, prose, spell, trail

_ARGUMENT_SHOWN = 100
_MARKS = {"done": ("✓", "green"), "answered": ("✓", "green"), "unknown": ("?", "yellow")}
_UNSETTLED = ("waiting", "approved", "running")


def plain_console(*, stderr: bool = False) -> Console:
    """A console that prints text as it is, with no markup, emoji codes, highlighting or wrapping."""
    return Console(
        stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True, force_jupyter=False
    )


class RunPrinter:
    """The answer goes to `out`, and the steps towards it to `aside`. Text streams only if both are one console."""

    def __init__(self, out: Console, aside: Console) -> None:
        self._out, self._aside = out, aside
        self._spinner = aside.status("")
        self._running: dict[str, str] = {}
        self._ended: set[str] = set()
        self._streamed = ""
        self._last_said = ""

    def __enter__(self) -> None:
        self._spin()

    def __exit__(self, *exception: object) -> None:
        self._spinner.stop()
        self._end_line()

    def show(self, event: Event) -> None:
        if event.type == "text":
            if event.parent is None and self._out is self._aside and event.text:
                self._spinner.stop()
                if event.first and self._streamed:
                    self._end_line()
                    self._aside.print("  Another reply begins.", style="dim")
                self._streamed += event.text
                self._out.print(prose(event.text), end="")
            return
        if event.type == "message":
            self._message(event.message)
        elif event.type == "call" and event.status == "running":
            self._running[event.call.id] = label(event.call.name)
        elif event.type == "call" and event.status not in _UNSETTLED:
            self._call(event.call)
        if not self._streamed:
            self._spin()

    def answer(self, run: Run) -> None:
        """Print the output of a run that is done, unless it has just been streamed."""
        streamed = run.output == self._last_said and self._out is self._aside
        if run.output is not None and not streamed:
            text = (
                run.output
                if isinstance(run.output, str)
                else json.dumps(run.output, ensure_ascii=False, indent=2)
            )
            self._out.print(prose(text))
        if run.passed is False:
            self._aside.print("The critic did not pass this answer.", style="yellow")

    def _message(self, message: Message) -> None:
        if message.detail.get("cut_off"):
            self._end_line()
        elif message.role == "critic":
            self._end_line()
            score = f"Critic, score {message.detail.get('score')}: {one_line(message.content, 300)}"
            self._aside.print(f"  {score}", style="dim")
        elif step := message.detail.get("step"):
            if message.role == "user" and message.parent is None:
                self._end_line()
                self._aside.print(f"  Step {step}: {one_line(message.content, 300)}", style="dim")
        elif message.role == "assistant" and message.parent is None:
            if not self._streamed and message.content and (message.tool_calls or self._out is self._aside):
                self._aside.print(prose(message.content))
                self._last_said = message.content
            self._end_line()

    def _call(self, call: Call) -> None:
        self._running.pop(call.id, None)
        if call.id in self._ended or call.kind == "model" or call.status in _UNSETTLED:
            return
        if call.ended_at:
            self._ended.add(call.id)
        self._end_line()
        mark = _MARKS.get(call.status, ("✗", "red"))
        where = f"{trail(call.path[1:])}: " if call.path[1:] else ""
        what = f" {where}{spell(call.name, call.args, _ARGUMENT_SHOWN)} {wording.outcome(call)}"
        self._aside.print(Text.assemble("  ", mark, (what, "dim")))

    def _spin(self) -> None:
        if self._aside.is_interactive:
            doing = f"Running {', '.join(self._running.values())}" if self._running else "Thinking"
            self._spinner.update(Text(f"{doing}…", "dim"))
            self._spinner.start()

    def _end_line(self) -> None:
        if self._streamed:
            self._out.print()
            self._last_said, self._streamed = self._streamed, ""
