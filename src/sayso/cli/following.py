"""Follows a run for a command until it pauses or ends, and then tells the user how it stands."""

import asyncio
import shlex
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Literal

from sayso.cli.command_line import CommandLine, Exit
from sayso.errors import SaysoError
from sayso.ledger import Tx
from sayso.records import Call, Pause, Reviewer, Run
from sayso.runtime import Runtime, defaults, ledger_of
from sayso.terminal import wording
from sayso.terminal.keyboard import Keyboard, Terminal, at_terminal
from sayso.terminal.printer import RunPrinter, plain_console
from sayso.terminal.prompter import Prompter
from sayso.terminal.text import short, visible

EXITS = {"done": Exit.DONE, "failed": Exit.FAILED, "paused": Exit.PAUSED, "aborted": Exit.ABORTED}

_HINTS = {"approve": "", "retry": "", "edit": " NAME=VALUE", "reject": " -m TEXT", "respond": " TEXT"}
"""What follows the pause's id in each command that decides it."""


def reviewer(by: str | None, groups: list[str] | None = None) -> Reviewer:
    return Reviewer(defaults.user() if by is None else by, groups or ())


@asynccontextmanager
async def with_agent_of(
    cli: CommandLine, kind: Literal["run", "pause"], prefix: str
) -> AsyncIterator[tuple[Runtime, str]]:
    """A Runtime with the agent of a run or a pause, and its whole id. Without the agent, it can still decide."""
    async with cli.bare_runtime() as runtime, AsyncExitStack() as stack:
        id = await runtime.find(kind, prefix)
        agent = (await runtime.run(id if kind == "run" else (await runtime.pause(id)).run)).agent
        try:
            if agent in cli.config.names:
                runtime = await stack.enter_async_context(cli.runtime_of(agent))
        except SaysoError as error:
            cli.note(f"The agent cannot be loaded here. {error.message}")
        yield runtime, id


async def now(runtime: Runtime) -> int:
    """The `seq` of the latest event, so that a follower shows only what happens from here on."""
    return await ledger_of(runtime).read(Tx.last_event)


class Follower:
    """Shows a run as it goes. It prompts for decisions if it has a `keyboard`, which it has in a terminal."""

    def __init__(self, cli: CommandLine, runtime: Runtime, by: Reviewer, *, transcript: bool = False) -> None:
        self._cli, self._runtime, self._by = cli, runtime, by
        self.out = plain_console()
        self._status_out = self.out if transcript or self.out.is_terminal else plain_console(stderr=True)
        self.keyboard: Keyboard | None = Terminal(self.out) if at_terminal() and not cli.json else None

    def introduce(self, agent: str, model: str | None) -> None:
        """Say so if the agent uses the offline model, which nobody should take for a language model."""
        offline = any(each.offline for each in self._runtime.agents if each.name == agent)
        if offline and model is None and not self._cli.json:
            self._status_out.print(
                "Offline model: fixed rules, not a language model. --model picks a real one.", style="dim"
            )

    async def follow(self, run_id: str, after: int = 0) -> Run:
        """Stay with the run for as long as it can go on here, and report how it then stands."""
        printer = RunPrinter(self.out, self._status_out)
        try:
            if not self._cli.json:
                prompter = Prompter(self._runtime, self.out, self.keyboard, self._by, printer)
                run = await prompter.follow(run_id, after)
            elif await self._runtime.owns(run_id):
                run = await self._runtime.wait(run_id)
            else:
                run = await self._runtime.run(run_id)
        except asyncio.CancelledError:
            resume = self._cli.command(f"resume {short(run_id)}")
            self._cli.note(f"Interrupted. A tool that is running finishes first. To carry on: {resume}")
            raise
        self._cli.emit(run)
        if not self._cli.json:
            self._report(run, printer, await self._calls_left(run))
        return run

    async def _calls_left(self, run: Run) -> list[Call]:
        """The calls of a run that another process has to carry on."""
        return [] if run.status in EXITS else await self._runtime.calls(run=run.id)

    def _report(self, run: Run, printer: RunPrinter, calls: list[Call]) -> None:
        name, resume = f"Run {short(run.id)}", self._cli.command(f"resume {short(run.id)}")
        if run.status == "done":
            printer.answer(run)
        elif run.status == "aborted":
            self._status_out.print(
                visible(f"{name} was aborted by {run.aborted_by or 'nobody in particular'}.")
            )
        elif run.error and run.status == "failed":
            self._cli.note(f"{name} failed: {run.error.message}\nOnce that is put right: {resume}")
        elif run.status == "paused":
            lines = [line for pause in run.pauses[:1] for line in self._next_commands(pause)]
            self.out.print(visible("\n  ".join([f"{name} is paused. To pick it up: {resume}, or", *lines])))
        elif callers := [line for call in calls if call.external and (line := wording.caller(call))]:
            self.out.print(f"Recorded. {callers[0]}")
        elif any(call.external for call in calls):
            self.out.print("Recorded. Its caller has taken it up.")
        else:
            self.out.print(
                f"Recorded. {name} is left for a process that has its agent, {visible(run.agent)}: a server, a "
                f"runner, or `sayso resume {short(run.id)}` with the settings that started it."
            )

    def _next_commands(self, pause: Pause) -> list[str]:
        ways = [f"{each} {short(pause.id)}{rest}" for each, rest in _HINTS.items() if each in pause.choices]
        who = f" --by NAME --group {shlex.quote(pause.reviewers[0])}" if pause.reviewers else ""
        return [self._cli.command(way + who) for way in ways] + [
            self._cli.command(f"abort {short(pause.run)}")
        ]


def exit_for(run: Run) -> Exit:
    return EXITS.get(run.status, Exit.LEFT)
