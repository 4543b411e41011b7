"""`sayso export`: writes calls or runs to a file, straight from the ledger."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, BinaryIO, cast, get_args

import typer

from sayso.cli.command_line import CommandLine
from sayso.cli.filters import filtered, with_whole_ids
from sayso.cli.options import require_ledger
from sayso.errors import SaysoError, quoted
from sayso.export import files
from sayso.export.entries import Entries, Subject
from sayso.ledger import search
from sayso.runtime import ledger_of
from sayso.terminal.text import counted


@filtered
async def export(
    cli: CommandLine,
    of: Annotated[Subject, typer.Argument(metavar="WHAT", help="calls or runs.")] = "calls",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Where to save it. Default: stdout.")
    ] = None,
    format: Annotated[
        files.Format | None,
        typer.Option(
            "--format",
            metavar="FORMAT",
            case_sensitive=False,
            help="jsonl, csv or xlsx. Default: as FILE ends, or jsonl on stdout.",
        ),
    ] = None,
    run: Annotated[str | None, typer.Option("--run", metavar="ID", help="Only this run.")] = None,
    *,
    wanted: search.RunFilter,
) -> None:
    """Export the runs that match, or all of their calls with who decided what, oldest first."""
    format = format or _format_of(output)
    if output is None and cli.json:
        raise typer.BadParameter("with --json, stdout gets a summary. Name a file with --output.")
    if output is None and format != "jsonl" and sys.stdout.isatty():
        # Only JSON Lines escapes all that could steer a terminal.
        raise typer.BadParameter(f"{format} is not for a terminal. Name a file with --output.")
    require_ledger(cli.db)
    async with cli.bare_runtime() as runtime:
        ledger, wanted = ledger_of(runtime), await with_whole_ids(runtime, wanted, run)
        find_runs = partial(search.find, ledger, wanted, newest_first=False)
        entries = Entries(ledger, of, find_runs)
        try:
            with _opened(output) as file:
                async for piece in files.write(entries, format):
                    file.write(piece)
        except BrokenPipeError:  # its reader, such as `head`, has had enough
            raise
        except OSError as error:
            cause = (
                f"{error.strerror or error}. Check the folder, and the room in it and in the temporary folder"
            )
            raise SaysoError(f"Cannot write {output or 'the export'}: {cause}.", code="not_written") from None
    if output:
        summary = f"Exported {counted(entries.count, of.removesuffix('s'))} to {output}."
        cli.emit({"file": str(output), "format": format, of: entries.count}, summary)


def _format_of(output: Path | None) -> files.Format:
    ending = output.suffix.lower().removeprefix(".") if output else "jsonl"
    if ending not in get_args(files.Format):
        raise typer.BadParameter(
            f"{quoted(str(output))} does not end in .jsonl, .csv or .xlsx. Add --format."
        )
    return cast(files.Format, ending)


@contextmanager
def _opened(output: Path | None) -> Iterator[BinaryIO]:
    """A file gets its name only once it is whole, so a failed export neither looks complete nor spoils an older one."""
    if output is None:
        yield sys.stdout.buffer
        sys.stdout.flush()
        return
    target = output.expanduser()
    if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
        with target.open("wb") as file:
            yield file
        return
    target = target.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
