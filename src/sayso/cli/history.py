"""The commands `inbox`, `runs`, `log` and `forget`. They import little, so that they start quickly."""

import atexit
import gc
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sayso.cli.command_line import CommandLine
from sayso.cli.options import By, RunId, ThreadId
from sayso.records import Call, Page, Pause, PauseOrder, ReasonKind, Run, RunStatus
from sayso.terminal import wording
from sayso.terminal.text import label, literal, moment, one_line, relative, short, spell, table, trail

if TYPE_CHECKING:
    from sayso.runtime import Runtime

OfAgent = Annotated[str | None, typer.Option("--agent", metavar="NAME", help="Only this agent's.")]
OfThread = Annotated[str | None, typer.Option("--thread", metavar="ID", help="Only this conversation's.")]
Limit = Annotated[int, typer.Option("--limit", metavar="N", help="How many to list.")]
Cursor = Annotated[
    str | None, typer.Option("--cursor", metavar="CURSOR", help="Go on where a list left off.")
]


async def inbox(
    cli: CommandLine,
    pause: Annotated[
        str | None, typer.Argument(metavar="PAUSE", help="Show this pause's whole card.")
    ] = None,
    agent: OfAgent = None,
    thread: OfThread = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Only calls to this tool or worker.")
    ] = None,
    reason: Annotated[
        ReasonKind | None,
        typer.Option("--reason", metavar="KIND", help="Only those paused for this kind of reason."),
    ] = None,
    sort: Annotated[
        PauseOrder, typer.Option("--sort", metavar="ORDER", help="oldest, newest or deadline.")
    ] = "oldest",
    limit: Limit = 50,
    cursor: Cursor = None,
) -> None:
    """List the open pauses, oldest first."""
    async with _reader(cli) as runtime:
        if pause is not None:
            _show_card(cli, await runtime.pause(await runtime.find("pause", pause)))
            return
        thread = None if thread is None else await runtime.find("thread", thread)
        page = await runtime.pauses(
            agent=agent, thread=thread, name=name, reason=reason, sort=sort, limit=limit, cursor=cursor
        )
    listed = "\n\n".join("\n".join(_pause_lines(each)) for each in page)
    cli.emit(page, listed + _more(page) or "Nothing is waiting.")


async def runs(
    cli: CommandLine,
    status: Annotated[
        RunStatus | None, typer.Option("--status", metavar="STATUS", help="Only those with this status.")
    ] = None,
    agent: OfAgent = None,
    thread: OfThread = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> None:
    """List runs, newest first."""
    async with _reader(cli) as runtime:
        thread = None if thread is None else await runtime.find("thread", thread)
        page = await runtime.runs(status=status, agent=agent, thread=thread, limit=limit, cursor=cursor)
    rows = [("RUN", "THREAD", "AGENT", "STATUS", "STARTED", "INPUT")] + [
        (
            short(run.id),
            short(run.thread),
            one_line(run.agent),
            run.status,
            relative(run.created_at),
            literal(run.input, 50),
        )
        for run in page
    ]
    cli.emit(page, table(rows) + _more(page) if page else "There are no runs.")


async def log(cli: CommandLine, run: RunId) -> None:
    """Show a run's calls in order: what was proposed, why it paused, who decided what, and what ran."""
    async with _reader(cli) as runtime:
        found = await runtime.run(await runtime.find("run", run))
        calls = await runtime.calls(found.id)
        asked: dict[str, list[Pause]] = {}
        for pause in await runtime.pauses(found.id, status=None):
            asked.setdefault(pause.call.id, []).append(pause)
    items = [
        call.to_json()
        | {"pauses": [each.model_dump(mode="json", exclude={"call"}) for each in asked.get(call.id, [])]}
        for call in calls
    ]
    lines = [
        line
        for number, call in enumerate(calls, 1)
        for line in _call_lines(number, call, asked.get(call.id, []))
    ]
    cli.emit(Page(items), "\n".join([*_opening(found), *lines, "", _ending(found)]))


async def forget(
    cli: CommandLine,
    thread: ThreadId,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Do not ask first. Only a terminal is asked.")
    ] = False,
    by: By = None,
) -> None:
    """Erase a conversation, aborting what is unfinished. Who decided what kind of thing, and when, stays."""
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


def _reader(cli: CommandLine) -> "Runtime":
    # A quarter of such a short process would go to collecting garbage: while it imports, and as it exits.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    return cli.bare_runtime()


def _show_card(cli: CommandLine, pause: Pause) -> None:
    from sayso.terminal.cards import show_card
    from sayso.terminal.printer import plain_console

    if cli.json:
        cli.emit(pause)
    else:
        show_card(plain_console(), pause)


def _more(page: Page[Any]) -> str:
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


def _opening(run: Run) -> Iterator[str]:
    yield f"Run {run.id} of {one_line(run.agent)}, on thread {run.thread}"
    yield f"Started {moment(run.created_at)}" + (f" by {run.started_by}" if run.started_by else "")
    yield f"Input: {literal(run.input, 1_000)}"


def _call_lines(number: int, call: Call, pauses: list[Pause]) -> Iterator[str]:
    yield ""
    yield f"{number}. {trail(call.path)} proposed {spell(call.proposed.name, call.proposed.args)}"
    for pause in pauses:
        yield f"   pause {short(pause.id)}, {pause.status}"
        yield from (f"   why: {one_line(reason.message)}" for reason in pause.reasons)
        if pause.facts:
            yield f"   facts: {literal(pause.facts)}"
        yield from (f"   {moment(vote.at)}  {wording.vote(vote, pause)}" for vote in pause.decisions)
    verb = "started" if call.status in ("unknown", "answered") else "ran"
    ran = f"{verb} {spell(call.name, call.args)}" if call.started_at else label(call.name)
    yield f"   {ran} {wording.outcome(call)}"
    if call.late:
        yield f"   reported late: {literal(call.late, wording.RESULT_SHOWN)}"


def _ending(run: Run) -> str:
    used = f", having used {wording.usage(run.usage)}" if run.usage.replies else ""
    state = run.status.capitalize() + used
    if run.status == "done" and run.output is not None:
        return f"{state}: {literal(run.output, 1_000)}"
    if run.status == "aborted" and run.aborted_by:
        return f"{state}. {run.aborted_by} aborted it."
    return f"{state}: {one_line(run.error.message)}" if run.error else f"{state}."
