"""`sayso backtest`: try an agent's policy on recorded runs."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, BinaryIO

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from sayso.agents.agent import Agent
from sayso.backtest import BacktestReport, read_history, read_transcripts
from sayso.backtest import backtest as replay
from sayso.backtest.report import Example
from sayso.cli.command_line import CommandLine
from sayso.errors import Invalid, NotFound, quoted
from sayso.ledger import secrets
from sayso.masking.records import hide_record
from sayso.masking.secrets import Secrets
from sayso.policy import Policy
from sayso.runtime import Runtime, ledger_of
from sayso.terminal.text import literal, one_line, padded, widest

_SHOWN = 10


async def backtest(
    cli: CommandLine,
    agent: Annotated[str, typer.Option("--agent", metavar="NAME", help="The agent whose policy to try.")],
    file: Annotated[
        str | None,
        typer.Argument(
            metavar="FILE",
            help='JSON Lines of {"messages": […]} in OpenAI chat format, or - for stdin. '
            "Default: the agent's runs in the ledger.",
        ),
    ] = None,
) -> None:
    """Try a policy on recorded runs.

    Counts what it would have paused and denied. No model is asked, and no tool or facts function runs.
    """
    policy = cli.config.policy(agent)
    workers: dict[tuple[str, ...], Policy] = {}
    stored: dict[str, Secrets] = {}
    console = Console(stderr=True)
    columns = TextColumn("{task.fields[runs]:,} runs"), BarColumn(), TaskProgressColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("", total=None, runs=0)
        if file is None:
            team = cli.config.agent(agent) if agent in cli.config.names else None
            workers = dict(_workers(team)) if isinstance(team, Agent) else {}
            async with Runtime(db=cli.db, advance="none") as runtime:  # the policy needs the real values
                recordings = read_history(runtime, agent)
                report = await replay(
                    recordings, policy, workers, lambda runs: progress.update(task, runs=runs)
                )
                stored = await _stored_secrets(runtime, report)
        else:
            with nullcontext(sys.stdin.buffer) if file == "-" else _open(file) as stream:
                size = 0 if file == "-" else Path(file).expanduser().stat().st_size

                def show(runs: int) -> None:
                    progress.update(task, runs=runs, total=size or None, completed=size and stream.tell())

                name = "stdin" if file == "-" else file
                report = await replay(read_transcripts(stream, name, policy.prices), policy, on_run=show)
    if not report.runs:
        where = f"The ledger has no runs of {quoted(agent)}" if file is None else f"{name} holds no runs"
        raise NotFound(f"{where}, so there is nothing to try. Name a file of recorded runs.")
    settings = [each.sensitive for each in (policy, *workers.values()) if each.sensitive]
    for example in (*report.examples, *report.let_through_examples):
        if settings or example.where in stored:
            _mask(example, secrets.with_settings(stored.get(example.where), settings))
    cli.emit(report.to_json(), "\n".join(_lines(report)))


async def _stored_secrets(runtime: Runtime, report: BacktestReport) -> dict[str, Secrets]:
    """The secrets of each example's thread, under the example's `where`. They hold what other calls had, too."""
    found = {}
    for where in {example.where for example in (*report.examples, *report.let_through_examples)}:
        run = await runtime.run(where.removeprefix("run "))
        if known := await ledger_of(runtime).read(partial(secrets.of_thread, thread=run.thread)):
            found[where] = known
    return found


def _mask(example: Example, known: Secrets) -> None:
    known = known.knowing(example.args)
    example.args = known.hide(example.args)
    example.reasons = tuple(hide_record(reason, known) for reason in example.reasons)


def _open(file: str) -> BinaryIO:
    try:
        return Path(file).expanduser().open("rb")
    except OSError as error:
        raise Invalid(f"{file} cannot be read: {error.strerror}. Name a file of recorded runs.") from None


def _workers(agent: Agent, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Policy]]:
    for worker in agent.workers:
        yield (*path, worker.name), worker.policy
        yield from _workers(worker, (*path, worker.name))


def _lines(report: BacktestReport) -> Iterator[str]:
    yield f"Runs    {report.runs:7,}"
    yield f"Calls   {report.calls:7,}"
    share = report.runs_paused / report.runs
    yield f"Pauses  {report.pauses:7,}  in {report.runs_paused:,} of the runs ({share:.0%})"
    yield f"Denied  {report.denied:7,}"
    if report.objections.total():
        counts = (
            f"{report.let_through[each]:,} of {count:,} {each}" for each, count in report.objections.items()
        )
        yield f"\nCalls that people objected to, and this policy would let through: {', '.join(counts)}"
        for each in report.let_through_examples:
            yield f"  {each.where}: {one_line(f'{each.name}({literal(each.args)})', 80)}"
    if report.model_pauses:
        yield f"\nPauses before a model request, once the budget was spent: {report.model_pauses:,}"
    if report.over_max_steps:
        yield f"\nRuns that would have failed at max_steps: {report.over_max_steps:,}"
    if report.by_reason:
        yield "\nPauses by reason"
        yield from (f"  {kind:8} {count:7,}" for kind, count in report.by_reason.most_common())
    if report.by_tool:
        width = widest(["By tool", *(f"  {one_line(name, 80)}" for name in report.by_tool)])
        yield f"\n{'By tool':{width}} {'calls':>7} {'pauses':>7} {'denied':>7}"
        for name, row in report.by_tool.items():
            yield f"  {padded(one_line(name, 80), width - 2)} {row.calls:7,} {row.pauses:7,} {row.denied:7,}"
    if report.examples:
        yield "\nExamples"
        yield from _examples(report)
    if report.not_evaluated:
        yield "\nNot evaluated"
        yield from (f"  {gap.message}: {gap.count:,}" for gap in report.not_evaluated)
    if report.unmatched:
        yield f"\nNo recorded call matches: {', '.join(report.unmatched)}"


def _examples(report: BacktestReport) -> Iterator[str]:
    """One for each tool and cause, the rarest causes first, as those are the least expected."""
    firsts: dict[tuple[tuple[str, ...], str], Example] = {}
    for example in report.examples:
        firsts.setdefault(((example.then, *(each.kind for each in example.reasons)), example.name), example)
    often = Counter(cause for cause, _ in firsts)
    for key in sorted(firsts, key=lambda key: often[key[0]])[:_SHOWN]:
        example = firsts[key]
        yield f"  {example.where}: {one_line(f'{example.name}({literal(example.args)})', 80)}"
        for reason in example.reasons:
            yield f"    {'denied' if example.then == 'deny' else reason.kind}: {one_line(reason.message, 200)}"
