"""`sayso gateway`, which an MCP client starts in place of the servers behind it."""

import signal
import sys
from functools import partial
from typing import Annotated

import typer

from sayso.cli.command_line import CommandLine
from sayso.cli.options import OpenConsole
from sayso.errors import ConfigError
from sayso.gateway.console import PauseOpener
from sayso.limits import check_name
from sayso.notify.address import console_link
from sayso.runtime import Runtime, ledger_of


async def gateway(
    cli: CommandLine,
    open_console: OpenConsole = False,
    caller: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Who is calling, for the record. Default: the client and the user."
        ),
    ] = None,
    thread: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help='Name the conversation that its calls belong to. An "always allow" lasts for that one.',
        ),
    ] = None,
) -> None:
    """Be an MCP server on stdin and stdout, with the policy of [gateway] in front of its servers.

    An MCP client starts this command. For streamable HTTP, `sayso serve` has the same gateway at /mcp.
    """
    if cli.json:
        raise typer.BadParameter("the gateway speaks MCP on stdout, so it has no --json.")
    for option, name in (("--caller", caller), ("--thread", thread)):
        if name is not None:
            check_name(name, option)
    config = cli.config
    if config.gateway is None:
        raise ConfigError(
            f"There is no [gateway] table in {cli.file.resolve()}. Name the file with --config, or write one "
            "from your client's settings with `sayso init --from FILE`."
        )
    # A cancelled read of stdin would wait for the next line. SIGTERM lets running tools finish, and then exits.
    signal.signal(signal.SIGINT, lambda *_: signal.raise_signal(signal.SIGTERM))
    if sys.stdin.isatty():
        cli.note("This speaks MCP on stdin and stdout, and is for an MCP client to start. Ctrl-D stops it.")
    async with Runtime(db=config.db, notify=config.notify, advance="none") as runtime:
        ledger = ledger_of(runtime)
        opener = PauseOpener(ledger, cli.file.resolve(), config.db) if open_console else None
        with config.naming_errors("gateway"):
            await config.gateway.stdio(
                runtime, caller=caller, thread=thread, link=partial(console_link, ledger), on_pause=opener
            )
