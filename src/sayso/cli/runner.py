"""`sayso runner`: a process that advances runs and serves no API."""

import asyncio
import logging
import signal
from contextlib import ExitStack
from typing import Annotated

import typer

from sayso.cli.command_line import CommandLine
from sayso.errors import ConfigError
from sayso.gate.external_agent import ExternalAgent
from sayso.ledger import database, sqlite_files
from sayso.runtime import agents_of, ledger_of, logs
from sayso.runtime.probes import probes

logger = logging.getLogger("sayso")

Concurrency = Annotated[
    int | None,
    typer.Option(min=1, max=100_000, metavar="N", help="How many runs to work on at once. Default: 256."),
]
LogFormat = Annotated[logs.Format | None, typer.Option(help="Default: text in a terminal, else json.")]
LogLevel = Annotated[logs.Level, typer.Option(help="Log messages of this level and above.")]

_STOPS = (signal.SIGTERM, signal.SIGINT)


async def runner(
    cli: CommandLine,
    concurrency: Concurrency = None,
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65_535, metavar="N", help="Answer /healthz and /readyz on this port."),
    ] = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address for --port.")] = "127.0.0.1",
    log_format: LogFormat = None,
    log_level: LogLevel = "info",
) -> None:
    """Carry on the runs of the agents in sayso.toml, until stopped. Start as many runners as you need.

    SIGTERM or Ctrl-C lets running tools finish and hands the runs on. A second one does not wait.
    """
    runtime = cli.config.runtime()
    if all(isinstance(each, ExternalAgent) for each in agents_of(runtime)):
        raise ConfigError(f"{cli.file} has no agents that sayso runs, so a runner would have nothing to do.")
    runtime.concurrency = concurrency or runtime.concurrency
    logs.configure(log_format, log_level)
    check_ledger_file(cli)
    stopped = _on_stop()
    with ExitStack() as stack:
        if port:
            stack.enter_context(probes(runtime, host, port))
        async with runtime:
            ledger_of(runtime).relay.listen_as_runner()
            stack.enter_context(logs.changes(ledger_of(runtime)))
            logger.info(
                "Advancing up to %d runs of %s (origin %s) in %s.",
                runtime.concurrency,
                ", ".join(cli.config.names),
                runtime.origin,
                ledger_of(runtime).database.name,
                extra={"event": "started"},
            )
            await stopped.wait()
            logger.info("Stopping, once the running tools have finished.", extra={"event": "draining"})
    logger.info("Stopped.", extra={"event": "stopped"})
    cli.emit({"status": "stopped"})


def _on_stop() -> asyncio.Event:
    """An event that the first SIGTERM or Ctrl-C sets. A second one ends the process."""
    stopped, loop = asyncio.Event(), asyncio.get_running_loop()

    def stop(*_: object) -> None:
        for each in _STOPS:
            signal.signal(each, signal.SIG_DFL)
        loop.call_soon_threadsafe(stopped.set)

    for each in _STOPS:
        signal.signal(each, stop)
    return stopped


def check_ledger_file(cli: CommandLine) -> None:
    """Refuse a damaged SQLite ledger. That reads all of it, which only a process that stays up can afford."""
    if file := database.connect(cli.db).file:
        sqlite_files.refuse_if_damaged(file)
