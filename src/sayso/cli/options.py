"""The arguments and options that several commands take."""

import json
from datetime import timedelta
from typing import Annotated, Any

import typer

from sayso.errors import Invalid, NotFound, quoted
from sayso.policy.durations import as_duration
from sayso.tools.decimals import read_number

PauseId = Annotated[str, typer.Argument(metavar="PAUSE", help="A pause's id, or its first characters.")]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or its first characters.")]
ThreadId = Annotated[str, typer.Argument(metavar="THREAD", help="A thread's id, or its first characters.")]
OpenConsole = Annotated[bool, typer.Option("--open", help="Bring up the console when a call pauses.")]
By = Annotated[
    str | None,
    typer.Option("--by", metavar="NAME", help="Your name, for the record. Default: your login name."),
]
Groups = Annotated[
    list[str] | None,
    typer.Option("--group", metavar="NAME", help="A group that you are in. Can be repeated."),
]
Note = Annotated[
    str | None,
    typer.Option("--note", metavar="TEXT", help="A note for the record. The model does not see it."),
]
AsJson = Annotated[bool, typer.Option("--as-json", help="Read TEXT as a JSON value.")]


def from_json(text: str, what: str) -> Any:
    try:
        return json.loads(text, parse_float=read_number)
    except (ValueError, RecursionError) as error:
        problem = f"is not valid JSON: {error}"
        raise Invalid(f"{what} {problem}.", fields={what: problem}) from None


def duration(text: str, option: str) -> timedelta:
    try:
        return as_duration(text)
    except ValueError as error:
        field = option.removeprefix("--").replace("-", "_")
        raise Invalid(f"{option}: {error}", fields={field: str(error)}) from None


def pairs(given: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in given:
        key, equals, text = pair.partition("=")
        if not equals or not (key := key.strip()):
            raise typer.BadParameter(f"{quoted(pair)} should be NAME=VALUE, as in a=5.")
        if key in found:
            raise typer.BadParameter(f"{quoted(key)} is given twice.")
        found[key] = text
    return found


def require_ledger(db: str) -> None:
    """Refuse a file that does not exist. Opening it would make an empty ledger, and a mistyped path would go unseen."""
    from sayso.ledger.database import connect

    if (file := connect(db).file) and not file.exists():
        raise NotFound(f"There is no ledger at {file}. Name one with --db.")
