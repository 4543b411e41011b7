"""`sayso ledger`: move the ledger to PostgreSQL, and delete old threads."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from typing import Annotated

import typer

from sayso.cli.command_line import CommandLine
from sayso.cli.options import duration
from sayso.config import Config
from sayso.errors import Invalid, NotFound, quoted
from sayso.ledger import Ledger, pruning
from sayso.ledger import copy as copying
from sayso.ledger.database import connect
from sayso.terminal.text import counted

app = typer.Typer(help="Copy or prune the ledger.")


@app.command()
async def copy(
    cli: CommandLine,
    target: Annotated[str, typer.Argument(metavar="URL", help="An empty database, as postgresql://….")],
    origin: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD=NEW", help="Give runs another origin. Those of sayso.toml need none."),
    ] = None,
) -> None:
    """Copy a SQLite ledger to PostgreSQL, with its open pauses and queued runs.

    The file becomes read-only, so that no call can be approved in both. Stop whatever uses it first.
    """
    renamed = dict(map(_pair, origin or ()))
    if connect(target).file:
        raise Invalid("The target has to be a PostgreSQL database, as in postgresql://USER@HOST/DATABASE.")
    if not connect(cli.db).file:
        raise Invalid("This ledger is in PostgreSQL already. Name the file with --db, or use pg_dump.")
    # The origin of a file's agents is worked out from where the ledger is.
    old, new = cli.config.origin, Config(cli.config.file, db=target).origin
    async with _existing(cli.db) as source:
        await source.read(partial(copying.check_origins, names=renamed))
        async with Ledger.open(target) as into:
            copied = await copying.copy(
                source, into, {old: new, f"gateway:{old}": f"gateway:{new}"} | renamed
            )
    lines = [
        f"Copied {counted(copied.threads, 'thread')}, {counted(copied.runs, 'run')} and "
        f"{counted(copied.open_pauses, 'open pause')} to {into.database.name}.",
        f"{source.database.name} is read-only now. Set SAYSO_DB to the new ledger.",
        *(
            f"For {counted(runs, 'unfinished run')}, start a Runtime with origin={quoted(name)}."
            for name, runs in copied.unfinished.items()
            if name not in (new, f"gateway:{new}")
        ),
    ]
    cli.emit(asdict(copied), "\n".join(lines))


@app.command()
async def prune(
    cli: CommandLine,
    older_than: Annotated[
        str, typer.Option(metavar="DURATION", help="How long ago a thread's last run ended, as in 90d.")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
) -> None:
    """Delete old threads for good, with their calls and decisions. A thread with an unfinished run stays."""
    before = datetime.now(UTC) - duration(older_than, "--older-than")
    async with _existing(cli.db) as ledger:
        count = await pruning.prune(ledger, before, dry_run=dry_run)
    cli.emit(
        {"threads": count, "before": before.isoformat(), "dry_run": dry_run},
        f"{'Would delete' if dry_run else 'Deleted'} {counted(count, 'thread')} "
        f"that ended before {before:%Y-%m-%d %H:%M} UTC.",
    )


@asynccontextmanager
async def _existing(db: str) -> AsyncIterator[Ledger]:
    if (file := connect(db).file) and not file.exists():
        raise NotFound(f"There is no ledger at {file}. Name one with --db.")
    async with Ledger.open(db) as ledger:
        yield ledger


def _pair(text: str) -> tuple[str, str]:
    old, _, new = text.partition("=")
    if not (old and new):
        raise Invalid(f"--origin: write {quoted(text)} as OLD=NEW.", fields={"origin": "must be OLD=NEW"})
    return old, new
