"""`sayso serve`: runs the console, the API and a runner in one process."""

import sys
from typing import Annotated

import typer

from sayso.cli.command_line import CommandLine
from sayso.cli.runner import Concurrency, LogFormat, LogLevel, check_ledger_file


async def serve(
    cli: CommandLine,
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Where to listen. Default: 127.0.0.1.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65_535, metavar="N", help="Default: 8000. 0 takes any free port.")
    ] = None,
    open_browser: Annotated[bool, typer.Option("--open", help="Open the console, signed in.")] = False,
    no_runner: Annotated[
        bool, typer.Option("--no-runner", help="Only take requests, and leave runs to `sayso runner`.")
    ] = False,
    concurrency: Concurrency = None,
    log_format: LogFormat = None,
    log_level: LogLevel = "info",
) -> None:
    """Serve the console and the API on one port, and print a link that signs the owner in."""
    from sayso.notify import address
    from sayso.runtime import ledger_of, logs
    from sayso.server import serving
    from sayso.server.credentials import given_token
    from sayso.server.settings import Settings

    config = cli.config
    with config.naming_errors("server"):
        settings = Settings.read(config.server)
    with config.naming_errors("server.oidc"):
        oidc = settings.oidc.build() if settings.oidc else None
    chosen = {"host": host or settings.host, "port": settings.port if port is None else port}

    def announce(url: str, token: str) -> None:
        link = address.sign_in_link(url, token)
        if open_browser:
            address.open_in_browser(link)
        if given_token() and not sys.stdout.isatty():
            link = f"{url}/"  # whoever set the token has it, and this output may be a log
        cli.emit({"url": url, "link": link}, f"Console  {link}\nAPI      {url}/docs")
        logs.logger.info(
            "Serving the ledger %s.", ledger_of(runtime).database.name, extra={"event": "started"}
        )

    logs.configure(log_format, log_level)
    check_ledger_file(cli)
    runtime = config.runtime(advance="none" if no_runner else "all")
    runtime.concurrency = concurrency or runtime.concurrency
    await serving.serve(
        runtime, settings.model_copy(update=chosen), oidc=oidc, gateway=config.gateway, on_ready=announce
    )
