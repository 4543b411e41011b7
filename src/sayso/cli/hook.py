"""`sayso hook`: installs and removes the hook that puts a coding agent's tools under a policy."""

import getpass
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from sayso.cli.command_line import CommandLine
from sayso.cli.options import OpenConsole, duration
from sayso.errors import ConfigError, Invalid, quoted, suggest
from sayso.hooks import installing, storage
from sayso.hooks.clients import CLIENTS, CODEX, GEMINI, Client
from sayso.hooks.connection import saved_at
from sayso.hooks.options import HookError, Options
from sayso.hooks.settings_file import SettingsFile
from sayso.hooks.status import hooks_of
from sayso.ledger.database import connect
from sayso.limits import bare_token, check_name, checked_token

LONGEST_WAIT = 7 * 86_400
"""Seconds. A client whose timer overflows, at 24 days, would run the tool at once."""

app = typer.Typer(help="Put the tools of Claude Code, Codex or Gemini CLI under a policy.")

ClientName = Annotated[str, typer.Argument(metavar="CLIENT", help="claude-code, codex or gemini.")]
ForUser = Annotated[bool, typer.Option("--user", help="For every project, and not only this folder.")]


@app.command()
def install(
    cli: CommandLine,
    name: ClientName,
    agent: Annotated[
        str, typer.Option(metavar="NAME", help="The name under which sayso.toml has its policy.")
    ],
    user: ForUser = False,
    wait: Annotated[
        str,
        typer.Option(
            metavar="DURATION", help="How long a call waits for a decision. Default: 1h.", show_default=False
        ),
    ] = "1h",
    open_console: OpenConsole = False,
    url: Annotated[
        str | None,
        typer.Option(
            "--url",
            metavar="URL",
            help="Use a shared server. You are asked for a token with the role caller, or it is read from stdin.",
        ),
    ] = None,
) -> None:
    """Add the hook to a coding agent's settings.

    If sayso.toml does not have the agent yet, this also adds it, with a starter policy.
    """
    client = _client(name)
    check_name(agent, "--agent")
    if os.name != "posix":
        raise ConfigError("The hook needs Linux or macOS. On Windows, run the client and sayso in WSL.")
    if (seconds := duration(wait, "--wait").total_seconds()) > LONGEST_WAIT:
        raise Invalid("--wait: should be at most 7d.", fields={"wait": "should be at most 7d"})
    if url is not None and open_console:
        raise typer.BadParameter("--open is for the local server, so it does not go with --url.")
    settings = SettingsFile(client.settings_file(None if user else Path.cwd()))
    options = Options(client.name, agent=agent, wait=str(seconds), show="yes" if open_console else "")
    if url is None:
        options.config, options.db = str(cli.file.resolve()), _ledger_file(cli)
    else:
        options.remote = storage.digest(str(settings.path))
    installing.add_hook(settings, options)

    lines = []
    if url is not None:
        installing.save_remote(options, url.strip(), _read_token(cli))
        lines.append(f"The server's address and the token are in {saved_at(options)}.")
    elif installing.add_agent(cli.file, agent):
        lines.append(
            f"Added the agent {agent} to {cli.file}. It reads and searches {cli.file.resolve().parent} unasked, "
            "and asks for the rest."
        )
    if changed := settings.text != settings.original:
        installing.save(settings.path, settings.text)

    hooks = hooks_of(client, Path.cwd())
    lines += [line for each in hooks for line in each.lines()]
    if len(hooks) > 1:
        lines.append("With a hook for the project and one for the user, a call may be asked about twice.")
    if client is GEMINI:
        lines.append(
            "A hook cannot answer Gemini CLI's own prompts. To be asked only once, start it with --yolo."
        )
    if changed:
        trust = " It has to trust the hook anew after every change." if client is CODEX else ""
        lines.append(f"Restart {client.title} if it is running.{trust}")
    if url is None:
        lines.append(f"To decide its calls: {cli.command('serve --open')}, or {cli.command('inbox')}")
    [own] = [each for each in hooks if each.file == str(settings.path)]
    cli.emit(own.to_json() | {"changed": changed}, "\n".join(lines))


@app.command()
def uninstall(
    cli: CommandLine,
    name: ClientName,
    user: ForUser = False,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only if it is this agent's hook.")
    ] = None,
) -> None:
    """Take the hook out of the client's settings. The policy and the ledger stay."""
    client = _client(name)
    settings = SettingsFile(client.settings_file(None if user else Path.cwd()))
    removed, remotes = installing.remove_hook(settings), set()
    for entry in removed:
        with suppress(ValueError, HookError):  # a command that was changed by hand is removed all the same
            options = entry.command()[1]
            if agent not in (None, options.agent):
                raise ConfigError(
                    f"The hook in {settings.path} is that of {quoted(options.agent)}, so it stays."
                )
            if options.remote:
                remotes.add(saved_at(options))
    if removed:
        installing.save(settings.path, settings.text)
    for file in remotes:
        Path(file).unlink(missing_ok=True)
    lines = [
        f"Removed the hook from {settings.path}." if removed else f"{settings.path} has no hook of sayso."
    ]
    lines += [line for each in hooks_of(client, Path.cwd()) if each.installed for line in each.lines()]
    cli.emit({"client": client.name, "file": str(settings.path), "changed": bool(removed)}, "\n".join(lines))


def _client(name: str) -> Client:
    if not (client := CLIENTS.get(name.strip().lower())):
        hint = suggest(name, CLIENTS)
        raise typer.BadParameter(f"{quoted(name)} is not one of {', '.join(CLIENTS)}.{hint}")
    return client


def _ledger_file(cli: CommandLine) -> str:
    """The file that --db or SAYSO_DB names. A URL may hold a password, so it never goes into a client's settings."""
    if not cli.given_db:
        return ""
    if file := connect(cli.given_db).file:
        return str(file.resolve())
    cli.note("The hook will use this ledger only if the client is started with it in SAYSO_DB.")
    return ""


def _read_token(cli: CommandLine) -> str:
    if not sys.stdin.isatty():
        lines = (line.decode(errors="replace") for line in sys.stdin.buffer)
        return checked_token(next(filter(bare_token, lines), ""), "The token on stdin")
    if cli.json:
        raise typer.BadParameter("with --json, the token has to come from a pipe.")
    return checked_token(getpass.getpass("A token with only the role caller: "), "That token")
