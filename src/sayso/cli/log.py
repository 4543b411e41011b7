"""`sayso log`: prints what a run proposed, who decided what, and what ran."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from sayso.cli.command_line import CommandLine
from sayso.cli.filters import filtered, with_whole_ids
from sayso.cli.history import Cursor, Limit, more, no_runs, reader
from sayso.export.entries import call_entry
from sayso.ledger.search import RunFilter
from sayso.records import Call, Page, Pause, Run, Thread
from sayso.runtime import Runtime
from sayso.terminal import wording
from sayso.terminal.text import label, literal, moment, one_line, short, spell, trail


@filtered
async def log(
    cli: CommandLine,
    wanted: RunFilter,
    run: Annotated[
        str | None, typer.Argument(metavar="RUN", help="A run's id, or its first characters.")
    ] = None,
    limit: Limit = 10,
    cursor: Cursor = None,
) -> None:
    """Show a run's calls in order: what was proposed, why it paused, who decided what, and what ran.

    Without RUN, it shows the runs that meet the filters, newest first.
    """
    async with reader(cli) as runtime:
        wanted = await with_whole_ids(runtime, wanted, run)
        page = await runtime.runs(**vars(wanted), limit=limit, cursor=cursor)
        logs = [await _log_of(runtime, found) for found in page]
    text = "\n\n\n".join(text for _, text in logs) + more(page)
    cli.emit(Page((item for items, _ in logs for item in items), page.next), text or no_runs(wanted))


async def _log_of(runtime: Runtime, found: Run) -> tuple[list[dict[str, Any]], str]:
    """The run's calls for --json, and its log as text."""
    calls = await runtime.calls(found.id)
    asked: dict[str, list[Pause]] = {}
    for pause in await runtime.pauses(found.id, status=None):
        asked.setdefault(pause.call.id, []).append(pause)
    thread = await runtime.thread(found.thread)
    items = [call_entry(call, asked.get(call.id, [])) for call in calls]
    lines = [
        line
        for number, call in enumerate(calls, 1)
        for line in _call_lines(number, call, asked.get(call.id, []))
    ]
    return items, "\n".join([*_opening(found, thread), *lines, "", _ending(found)])


def _opening(run: Run, thread: Thread) -> Iterator[str]:
    yield f"Run {run.id} of {one_line(run.agent)}, on thread {run.thread}"
    yield f"Started {moment(run.created_at)}" + (f" by {run.started_by}" if run.started_by else "")
    yield wording.erasure(thread) if thread.forgotten else f"Input: {literal(run.input, 1_000)}"


def _call_lines(number: int, call: Call, pauses: list[Pause]) -> Iterator[str]:
    yield ""
    yield f"{number}. {trail(call.path)} proposed {_spelt(call, call.proposed.name, call.proposed.args)}"
    for pause in pauses:
        yield f"   pause {short(pause.id)}, {pause.status}"
        yield from (f"   why: {one_line(reason.message)}" for reason in pause.reasons if reason.message)
        if pause.facts:
            yield f"   facts: {literal(pause.facts)}"
        yield from (f"   {wording.reveal(each)}" for each in pause.reveals)
        for vote in pause.decisions:
            if not vote.carried:
                yield f"   {moment(vote.at)}  {wording.vote(vote, pause)}"
    verb = "started" if call.status in ("unknown", "answered") else "ran"
    ran = f"{verb} {_spelt(call, call.name, call.args)}" if call.started_at else label(call.name)
    yield f"   {ran} {wording.outcome(call)}"
    if call.late:
        yield f"   reported late: {literal(call.late, wording.RESULT_SHOWN)}"


def _spelt(call: Call, name: str, args: dict[str, Any]) -> str:
    return f"{label(name)} (erased)" if call.forgotten else spell(name, args)


def _ending(run: Run) -> str:
    used = f", having used {wording.usage(run.usage)}" if run.usage.replies else ""
    state = run.status.capitalize() + used
    if run.status == "done" and run.output is not None:
        return f"{state}: {literal(run.output, 1_000)}"
    if run.status == "aborted" and run.aborted_by and run.ended_at:
        note = f" Note: {literal(run.abort_note)}" if run.abort_note else ""
        return f"{state}. {run.aborted_by} aborted it on {moment(run.ended_at)}.{note}"
    return f"{state}: {one_line(run.error.message)}" if run.error else f"{state}."
