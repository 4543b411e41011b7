"""The commands `stats` and `suggest`, which look back over what people decided."""

from collections.abc import Iterator
from typing import Annotated

import typer

from sayso.backtest import read_history, suggestions
from sayso.cli.command_line import CommandLine
from sayso.cli.filters import moment_of
from sayso.cli.history import OfAgent
from sayso.records import Page, StatsRow
from sayso.terminal.text import duration, one_line, table

_COLUMNS = ("PAUSES", "OPEN", "EXPIRED", "APPROVED", "EDITED", "REJECTED", "ANSWERED", "MEDIAN", "90TH")
_KEEP_ASKING = '+[gateway.policy]\n+default = "ask"\n'
"""A gateway's first policy has to say this, or every other tool would be allowed with it."""


async def stats(
    cli: CommandLine,
    agent: OfAgent = None,
    since: Annotated[
        str | None,
        typer.Option("--since", metavar="WHEN", help="Only pauses since then, as in 7d or 2026-03-01."),
    ] = None,
) -> None:
    """Count pauses by tool, rule and reviewer, with how they were decided and how long that took."""
    async with cli.bare_runtime() as runtime:
        found = await runtime.stats(agent=agent, since=moment_of(since))
    rows = [("", *_COLUMNS), tuple(_cells(found.total))]
    for title, listed in (("TOOL", found.by_tool), ("RULE", found.by_rule), ("REVIEWER", found.by_reviewer)):
        blank = ("",) * len(_COLUMNS)
        rows += [("", *blank), (title, *blank), *(tuple(_cells(row)) for row in listed)] if listed else []
    cli.emit(found, table(rows) if found.total.pauses else "There are no pauses to count.")


def _cells(row: StatsRow) -> Iterator[str]:
    yield one_line(row.name, 48)
    yield from (f"{count:,}" for count in (row.pauses, row.open, row.expired))
    for count in (row.approved, row.edited, row.rejected, row.answered):
        yield f"{count:,} ({count / row.decided:.0%})" if count else "0"
    yield from ("" if each is None else duration(each) for each in (row.median_seconds, row.p90_seconds))


async def suggest(
    cli: CommandLine,
    agent: OfAgent = None,
    least: Annotated[
        int,
        typer.Option(
            "--min-decisions", metavar="N", min=1, help="How many past decisions have to agree on a change."
        ),
    ] = 20,
) -> None:
    """Propose changes to policies from past decisions, each as a diff. Nothing is changed."""
    found, tables = [], cli.config.policy_tables
    async with cli.bare_runtime() as runtime:
        for name in tables if agent is None else [agent]:
            policy = cli.config.policy(name)
            proposed = await suggestions.suggest(read_history(runtime, name), policy, least, tables[name])
            start = _KEEP_ASKING if cli.config.has_implied_policy(name) else ""
            found += [{"agent": name, **each.to_json(), "diff": start + each.diff} for each in proposed]
    texts = [f"{each['agent']}: {one_line(each['message'])}\n{each['diff']}".strip() for each in found]
    nothing = f"There is nothing to suggest: on no tool do {least:,} decisions agree on a change."
    cli.emit(Page(found), "\n\n".join(texts) or nothing)
