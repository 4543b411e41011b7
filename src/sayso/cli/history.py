"""The commands `inbox`, `runs` and `forget`. They import little, so that they start quickly."""

import atexit
import gc
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sayso.cli.command_line import CommandLine
from sayso.cli.filters import filtered, with_whole_ids
from sayso.cli.options import By, ThreadId
from sayso.ledger.search import RunFilter
from sayso.records import Page, Pause, PauseOrder, ReasonKind
from sayso.terminal import wording
from sayso.terminal.text import literal, one_line, relative, short, table, trail

if TYPE_CHECKING:
    from sayso.runtime import Runtime

OfAgent = Annotated[str | None, typer.Option("--agent", metavar="NAME", help="Only this agent's.")]
OfThread = Annotated[str | None, typer.Option("--thread", metavar="ID", help="Only this conversation's.")]
Limit = Annotated[int, typer.Option("--limit", metavar="N", help="How many to list.")]
Cursor = Annotated[
    str | None,
    typer.Option(
        "--cursor", metavar="CURSOR", help="Show the next page. The previous page prints this value."
    ),
]


async def inbox(
    cli: CommandLine,
    pause: Annotated[str | None, typer.Argument(metavar="PAUSE", help="Show this one pause in full.")] = None,
    agent: OfAgent = None,
    thread: OfThread = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Only calls to this tool or worker.")
    ] = None,
    reason: Annotated[
        ReasonKind | None,
        typer.Option(
            "--reason",
            metavar="KIND",
            help="Only those paused for this kind of reason, such as action or cost.",
        ),
    ] = None,
    sort: Annotated[
        PauseOrder, typer.Option("--sort", metavar="ORDER", help="oldest, newest or deadline.")
    ] = "oldest",
    limit: Limit = 50,
    cursor: Cursor = None,
) -> None:
    """List the pauses, which are the calls that wait for a decision, oldest first."""
    async with reader(cli) as runtime:
        if pause is not None:
            _show_card(cli, await runtime.pause(await runtime.find("pause", pause)))
            return
        thread = None if thread is None else await runtime.find("thread", thread)
        page = await runtime.pauses(
            agent=agent, thread=thread, name=name, reason=reason, sort=sort, limit=limit, cursor=cursor
        )
    listed = "\n\n".join("\n".join(_pause_lines(each)) for each in page)
    cli.emit(page, listed + more(page) or "Nothing is waiting.")


@filtered
async def runs(cli: CommandLine, wanted: RunFilter, limit: Limit = 50, cursor: Cursor = None) -> None:
    """List runs, newest first. A run has to meet every filter that is given."""
    async with reader(cli) as runtime:
        page = await runtime.runs(**vars(await with_whole_ids(runtime, wanted)), limit=limit, cursor=cursor)
    rows = [("RUN", "THREAD", "AGENT", "STATUS", "DECISIONS", "STARTED", "INPUT")] + [
        (
            short(run.id),
            short(run.thread),
            one_line(run.agent),
            run.status,
            ",".join(run.decision_types) or "-",
            relative(run.created_at),
            literal(run.input, 50),
        )
        for run in page
    ]
    cli.emit(page, table(rows) + more(page) if page else no_runs(wanted))


def no_runs(wanted: RunFilter) -> str:
    if wanted.search:
        return "No run matches. --search finds only whole words."
    return "There are no runs." if wanted == RunFilter() else "No run matches."


async def forget(
    cli: CommandLine,
    thread: ThreadId,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Do not ask for confirmation. A script is never asked.")
    ] = False,
    by: By = None,
) -> None:
    """Erase a conversation's content, and abort its unfinished runs. The record keeps who decided, and when."""
    from sayso.terminal.keyboard import Left, Terminal, at_terminal
    from sayso.terminal.printer import plain_console

    async with cli.bare_runtime() as runtime:
        found = await runtime.thread(await runtime.find("thread", thread))
        if at_terminal() and not (yes or cli.json):
            keyboard = Terminal(plain_console())
            keyboard.discard()
            print(f"Erase thread {short(found.id)}, {literal(found.title)}, for good?")
            try:
                if await keyboard.key({"y": "yes", "n": "no"}) == "n":
                    raise typer.Abort
            except Left:
                raise typer.Abort from None
        await runtime.forget(found.id, by=by)
        cli.emit(await runtime.thread(found.id), f"Thread {short(found.id)} is forgotten.")


def reader(cli: CommandLine) -> "Runtime":
    # This spares a short process the last collection of garbage. A command that loads the user's code needs it,
    # to close the files that the code has left open.
    atexit.register(gc.freeze)
    return cli.bare_runtime()


def _show_card(cli: CommandLine, pause: Pause) -> None:
    from sayso.terminal.cards import show_card
    from sayso.terminal.printer import plain_console

    if cli.json:
        cli.emit(pause)
    else:
        show_card(plain_console(), pause)


def more(page: Page[Any]) -> str:
    return f"\n\nThere are more: add --cursor {page.next}" if page.next else ""


def _pause_lines(pause: Pause) -> Iterator[str]:
    yield f"{short(pause.id)}  {trail(pause.call.path)} · run {short(pause.run)} · {relative(pause.created_at)}"
    if pause.facts:
        yield f"  facts: {literal(pause.facts)}"
    yield f"  {wording.subject(pause)}"
    yield from (f"  {one_line(reason.message)}" for reason in pause.reasons)
    if needs := wording.needs(pause):
        yield f"  Needs {needs}."
    yield from (f"  {wording.vote(vote, pause)}" for vote in pause.decisions)
    if deadline := wording.deadline(pause):
        yield f"  Expires {deadline}."
