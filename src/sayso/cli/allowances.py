"""The commands that list and withdraw what reviewers have allowed for the rest of a thread."""

from typing import Annotated

import typer

from sayso.cli.command_line import CommandLine
from sayso.cli.options import ThreadId
from sayso.records import Thread
from sayso.terminal.text import label, literal, table, trail


async def allowances(cli: CommandLine, thread: ThreadId) -> None:
    """List the tools and commands that run unasked in a thread, because a reviewer allowed them."""
    async with cli.bare_runtime() as runtime:
        _show(cli, await runtime.thread(await runtime.find("thread", thread)))


async def withdraw(
    cli: CommandLine,
    thread: ThreadId,
    tool: Annotated[
        str | None, typer.Argument(metavar="TOOL", help="Take back only what was allowed for this tool.")
    ] = None,
    command: Annotated[
        str | None,
        typer.Option("--command", metavar="PATTERN", help="Take back only this pattern of commands."),
    ] = None,
) -> None:
    """Take back what reviewers always allowed in a thread, so that those calls pause again."""
    async with cli.bare_runtime() as runtime:
        _show(cli, await runtime.withdraw(await runtime.find("thread", thread), tool, command=command))


def _show(cli: CommandLine, thread: Thread) -> None:
    allowed = [(tool, "any call") for tool in thread.remembered]
    allowed += [(each.tool, literal(each.pattern)) for each in thread.allowed_commands]
    rows = [(trail(tool[:-1]), label(tool[-1]), what) for tool, what in allowed]
    cli.emit(
        thread, table([("AGENT", "TOOL", "ALLOWED"), *rows]) if rows else "This thread has no allowances."
    )
