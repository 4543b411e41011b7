"""`sayso ledger`: verify, seal, back up and restore the ledger, move it to PostgreSQL, and delete old threads."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from sayso.cli.command_line import CommandLine, Exit
from sayso.cli.options import By, duration, require_ledger
from sayso.config import Config
from sayso.errors import Invalid, quoted
from sayso.ledger import (
    Ledger,
    Tx,
    chain,
    pruning,
    recovery,
    seal_key,
    sealing,
    seals,
    sqlite_files,
    tables,
    verification,
)
from sayso.ledger import copy as copying
from sayso.ledger import restore as restoring
from sayso.ledger.backup import back_up
from sayso.ledger.database import connect
from sayso.runtime import defaults
from sayso.terminal import proof
from sayso.terminal.text import counted

app = typer.Typer(help="Look after the ledger, which is the database in which sayso keeps everything.")


@app.command()
async def verify(
    cli: CommandLine,
    against: Annotated[
        Path | None, typer.Option(metavar="SEAL", help="A file that `sayso ledger seal` printed earlier.")
    ] = None,
    signer: Annotated[
        str | None, typer.Option(metavar="KEY", help="The public key that has to have signed the seal.")
    ] = None,
    strict: Annotated[
        bool,
        typer.Option("--strict", help="Also exit with 1 if a thread was erased or pruned since the seal."),
    ] = False,
) -> None:
    """Check that nothing on record was changed, added or removed. Exits with 1 if something was.

    Someone who can write to the database could also cover their tracks. To find that too, give a seal
    that you made earlier with --against.
    """
    if against is None and (strict or signer is not None):
        raise Invalid(
            f"{'--strict' if strict else '--signer'} is about a seal. Name the seal with --against."
        )
    sealed = seals.read(against.expanduser()) if against else None
    is_trusted = sealed is not None and seal_key.has_signed(sealed, signer)
    async with _existing(cli.db) as ledger:
        result = await ledger.read(partial(verification.verify, against=sealed))
    cli.emit(proof.as_json(result, sealed, is_trusted), proof.describe(result, sealed, is_trusted))
    if result.found or (strict and result.removals):
        raise typer.Exit(Exit.FAILED)


@app.command()
async def seal(
    cli: CommandLine,
    key: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="An Ed25519 private key in PEM. Default: $SAYSO_SEAL_KEY, else one that is made for this user.",
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Seal a ledger that does not verify.")] = False,
    by: By = None,
) -> None:
    """Print a signed fingerprint of the ledger, called a seal.

    The ledger is verified first. Keep the seal where the ledger's users cannot write.
    """
    name = defaults.reviewer(by).name
    async with _existing(cli.db) as ledger:
        file = key.expanduser() if key else seal_key.location()
        if file == seal_key.default_file() and not file.exists():
            seal_key.create(file)
            cli.note(
                f"Made the key {file}, which signs your seals. Keep it from whoever can write to the ledger."
            )
        made = await sealing.seal(ledger, seal_key.read(file), name, force=force)
    cli.emit(made.model_dump(), made.model_dump_json(indent=2))


@app.command()
async def entries(
    cli: CommandLine,
    thread: Annotated[
        str | None,
        typer.Argument(
            metavar="[THREAD]",
            help="A thread's id, or its first characters. Default: the entries about the whole ledger.",
        ),
    ] = None,
) -> None:
    """List what was written to a thread's record, and when."""

    def read(tx: Tx) -> list[dict[str, Any]]:
        listed = list(chain.entries(tx, thread or chain.LEDGER))  # a pruned thread is found by its whole id
        return (
            listed if listed or not thread else list(chain.entries(tx, tx.complete(tables.threads, thread)))
        )

    async with _existing(cli.db) as ledger:
        found = await ledger.read(read)
    cli.emit({"items": found}, "\n".join(map(proof.describe_entry, found)) or "The chain has no entries.")


@app.command()
async def backup(
    cli: CommandLine, file: Annotated[Path, typer.Argument(metavar="FILE", help="A new file to write.")]
) -> None:
    """Write the whole ledger to one file that only you can read. The ledger may be in use."""
    await back_up(cli.db, file := file.expanduser())
    cli.emit({"file": str(file)}, f"Backed up {connect(cli.db).name} to {file}.")


@app.command()
async def restore(
    cli: CommandLine,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A backup, from this release or an older one.")
    ],
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace the ledger that is there, and keep a backup of it.")
    ] = False,
    by: By = None,
) -> None:
    """Restore a backup. A person decides each call that may have run since, and no run goes on by itself.

    Stop whatever uses the ledger first.
    """
    done = await restoring.restore(file.expanduser(), cli.db, by=defaults.reviewer(by).name, replace=replace)
    lines = [f"Restored {connect(cli.db).name} from {file}."]
    if done.kept:
        lines.append(f"The ledger that it replaced is kept in {done.kept}.")
    cli.emit(
        asdict(done.recovered) | {"kept": done.kept and str(done.kept)},
        "\n".join([*lines, *_left_to_do(cli, done.recovered)]),
    )


@app.command()
async def recover(cli: CommandLine, by: By = None) -> None:
    """Keep calls from running twice after a rollback.

    Run it after a restore with other tools, or a failover that lost commits, before anything else uses the
    ledger. As after `restore`, a person then decides each call that may have run already.
    """
    if file := connect(cli.db).file:
        sqlite_files.refuse_if_damaged(file, thorough=True)
    async with _existing(cli.db) as ledger:
        recovered = await ledger.write(partial(recovery.recover, by=defaults.reviewer(by).name))
    cli.emit(asdict(recovered), "\n".join(_left_to_do(cli, recovered)))


def _left_to_do(cli: CommandLine, recovered: recovery.Recovered) -> list[str]:
    lines = ["No run goes on until a person says so. Check what your tools did after the backup."]
    if recovered.pauses:
        lines.append(f"Decide {counted(recovered.pauses, 'pause')}: {cli.command('inbox')}")
    if recovered.stopped:
        lines.append(f"Resume or abort {counted(len(recovered.stopped), 'stopped run')}:")
        lines += [f"  {cli.command(f'resume {run}')}" for run in recovered.stopped]
    return [*lines, "If you revoked a token or forgot a thread after the backup, do that again."]


@app.command()
async def copy(
    cli: CommandLine,
    target: Annotated[str, typer.Argument(metavar="URL", help="An empty database, as postgresql://….")],
    origin: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OLD=NEW",
            help="Relabel the runs of a Python program whose `origin` changes. sayso.toml does not need this.",
        ),
    ] = None,
) -> None:
    """Move a SQLite ledger to PostgreSQL.

    Open pauses and queued runs come along. The file becomes read-only, so that no call can be approved in both.
    Stop whatever uses it first.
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
        str,
        typer.Option(
            metavar="DURATION", help="Delete threads whose last run ended this long ago, as in 90d."
        ),
    ],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count the threads, and delete nothing.")
    ] = False,
    by: By = None,
) -> None:
    """Delete old threads for good, with their calls and decisions. A thread with an unfinished run stays."""
    before = datetime.now(UTC) - duration(older_than, "--older-than")
    async with _existing(cli.db) as ledger:
        count = await pruning.prune(ledger, before, by=defaults.reviewer(by).name, dry_run=dry_run)
    cli.emit(
        {"threads": count, "before": before.isoformat(), "dry_run": dry_run},
        f"{'Would delete' if dry_run else 'Deleted'} {counted(count, 'thread')} "
        f"that ended before {before:%Y-%m-%d %H:%M} UTC.",
    )


@asynccontextmanager
async def _existing(db: str) -> AsyncIterator[Ledger]:
    require_ledger(db)
    async with Ledger.open(db) as ledger:
        yield ledger


def _pair(text: str) -> tuple[str, str]:
    old, _, new = text.partition("=")
    if not (old and new):
        raise Invalid(f"--origin: write {quoted(text)} as OLD=NEW.", fields={"origin": "must be OLD=NEW"})
    return old, new
