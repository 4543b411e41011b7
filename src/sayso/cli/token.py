"""`sayso token`: creates, lists and revokes the tokens that sign people and programs in."""

from functools import partial
from typing import Annotated

import typer

from sayso.cli.command_line import CommandLine
from sayso.cli.options import duration
from sayso.errors import quoted
from sayso.ledger import Ledger, tokens
from sayso.records import Page
from sayso.server.identity import ROLES, Identity
from sayso.terminal.text import moment, table

app = typer.Typer(help="Manage the tokens that sign people and programs in to the console and the API.")


@app.command("create")
async def create(
    cli: CommandLine,
    name: Annotated[str, typer.Argument(metavar="NAME", help="Who holds it. This name goes on record.")],
    role: Annotated[
        list[str] | None,
        typer.Option(metavar="ROLE", help=f"Any of {', '.join(ROLES)}. Default: start and review."),
    ] = None,
    group: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A group that a rule's `reviewers` can name.")
    ] = None,
    expires_after: Annotated[
        str | None, typer.Option(metavar="DURATION", help='Such as "30d". Default: never.')
    ] = None,
) -> None:
    """Create a token and print it, this once. Repeat --role and --group, or separate them with commas."""
    who = Identity(name, _split(role or ["start", "review"]), _split(group or []))
    roles = [
        each for each in who.roles if "admin" not in who.roles or each in ("admin", "delegate", "auditor")
    ]
    lifetime = None if expires_after is None else duration(expires_after, "--expires-after")
    async with Ledger.open(cli.db) as ledger:
        token, secret = await ledger.write(lambda tx: tokens.add(tx, who.name, roles, who.groups, lifetime))
        others = await ledger.read(partial(tokens.other_spellings, name=who.name))
    cli.emit(token.to_json() | {"token": secret}, secret)
    cli.note(f"This signs in {who.name} ({', '.join(roles)}). Only its hash is kept, so copy it now.")
    if others:
        cli.note(
            f"Warning: this ledger already knows {' and '.join(map(quoted, others))}. Owners of runs are compared "
            f"exactly, so {quoted(who.name)} does not own what was started under another spelling, although both "
            f"count as one person when they decide. If you meant {quoted(others[0])}, run "
            f"`{cli.command(f'token revoke {token.id}')}` and create the token again with that name."
        )


@app.command("list")
async def list_tokens(cli: CommandLine) -> None:
    """List the tokens that work."""
    async with Ledger.open(cli.db) as ledger:
        found = await ledger.read(tokens.live)
    cli.emit(Page(found), _table(found) if found else "No tokens. `sayso token create NAME` makes one.")


@app.command("revoke")
async def revoke(
    cli: CommandLine,
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A name, for all its tokens, or one token's id.")
    ],
) -> None:
    """Revoke tokens. They stop working at once, on every server."""
    async with Ledger.open(cli.db) as ledger:
        revoked = await ledger.write(partial(tokens.revoke, which=name))
    cli.emit(Page(revoked), "\n".join(f"Revoked the token {each.id} of {each.name}." for each in revoked))


def _split(values: list[str]) -> list[str]:
    return [part for value in values for part in value.split(",")]


def _table(found: list[tokens.Token]) -> str:
    rows = [["ID", "NAME", "ROLES", "GROUPS", "CREATED", "EXPIRES"]]
    for each in found:
        created, expires = moment(each.created_at), moment(each.expires_at) if each.expires_at else "never"
        rows.append(
            [each.id, each.name, ",".join(each.roles), ",".join(each.groups) or "-", created, expires]
        )
    return table(rows)
