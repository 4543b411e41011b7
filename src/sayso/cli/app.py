"""The table of commands, and the one place where an error becomes a message and an exit status.

A command is a function, sync or async, or a `typer.Typer` of them. Its first parameter is the `CommandLine`
and the rest are Typer's. It raises `SaysoError` to refuse, and may return an exit status.
"""

import asyncio
import gc
import inspect
import io
import logging
import re
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from pkgutil import resolve_name
from typing import Annotated, Any, NoReturn

import typer
from typer._click.exceptions import ClickException, UsageError
from typer.core import TyperGroup

from sayso.cli.command_line import CommandLine, Exit
from sayso.errors import SaysoError, quoted, suggest
from sayso.tracing import sdk

# A command's module is imported only when it is used, so that none pays for the imports of another.
SECTIONS = {
    "Run": {
        "chat": ("running:chat", "Talk to an agent in the terminal."),
        "run": ("running:run", "Give an agent one input."),
        "abort": ("running:abort", "Stop a run."),
        "resume": ("running:resume", "Carry a run on after a pause, a crash or a failure."),
    },
    "Decide": {
        "inbox": ("history:inbox", "List the calls that wait for a decision."),
        "approve": ("deciding:approve", "Run a paused call."),
        "edit": ("deciding:edit", "Change a paused call, then run it."),
        "reject": ("deciding:reject", "Refuse a paused call, and let the agent go on."),
        "respond": ("deciding:respond", "Give a paused call's result yourself."),
        "retry": ("deciding:retry", "Run a call again that never reported back."),
        "allowances": ("allowances:allowances", "List what reviewers always allow in a conversation."),
        "withdraw": ("allowances:withdraw", 'Take back an "always allow".'),
    },
    "Look back": {
        "runs": ("history:runs", "List runs, newest first."),
        "log": ("log:log", "Show what a run proposed, who decided and what ran."),
        "export": ("export:export", "Save calls or runs as JSON Lines, CSV or XLSX."),
        "stats": ("insights:stats", "Count pauses and decisions by tool, rule and reviewer."),
        "suggest": ("insights:suggest", "Propose changes to a policy from past decisions."),
        "forget": ("history:forget", "Erase a conversation."),
    },
    "Set up": {
        "init": ("init:init", "Write a starter sayso.toml."),
        "check": ("check:check", "Verify sayso.toml and explain its policies."),
        "hook": ("hook:app", "Put a coding agent's tools under a policy."),
        "backtest": ("backtest:backtest", "Try a policy on recorded runs."),
    },
    "Operate": {
        "serve": ("serve:serve", "Serve the console and the API."),
        "token": ("token:app", "Manage access tokens."),
        "gateway": ("gateway:gateway", "Put a policy in front of MCP servers."),
        "runner": ("runner:runner", "Carry runs on in the background."),
        "ledger": ("ledger:app", "Verify, back up, move or clean up the database."),
    },
}
COMMANDS = {name: home for section in SECTIONS.values() for name, (home, _) in section.items()}
_NOT_AN_OPTION = "\0"
"""Put before a text such as "-5+3" while the options are parsed. No real argument can hold it."""
SETTINGS: dict[str, Any] = {"add_completion": False, "rich_markup_mode": None}


ConfigOption = Annotated[
    str | None,
    typer.Option(
        "--config", metavar="FILE", help="The settings file. Default: $SAYSO_CONFIG, else ./sayso.toml."
    ),
]
DbOption = Annotated[
    str | None,
    typer.Option(
        "--db",
        metavar="URL",
        help="The ledger (sayso's database), as a file or a URL. Default: $SAYSO_DB, else as configured.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value, and never prompt.")]


def _shared(
    context: typer.Context, config: ConfigOption = None, db: DbOption = None, json: JsonOption = False
) -> None:
    context.obj.set_options(config=config, db=db, json=json)


def _callback(command: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a command for Typer, which needs a sync function with the shared options among its parameters."""
    _, *own = inspect.signature(command, eval_str=True).parameters.values()
    shared = inspect.signature(_shared).parameters.values()

    @wraps(command)
    def callback(**given: Any) -> Any:
        for name, value in given.items():
            if isinstance(value, str):
                given[name] = value.removeprefix(_NOT_AN_OPTION)
        options = {each.name: given.pop(f"_{each.name}") for each in shared}
        _shared(**options)
        result = command(options["context"].obj, **given)
        return asyncio.run(result) if inspect.iscoroutine(result) else result

    hidden = (each.replace(name=f"_{each.name}") for each in shared)
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *hidden)]
    callback.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    callback.__annotations__ = {each.name: each.annotation for each in parameters}
    return callback


class Commands(TyperGroup):
    """Lists the commands by section, and imports only the one that is run."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            ctx.fail(f"There is no command {quoted(cmd_name)}.{suggest(cmd_name, COMMANDS)}")
        found = resolve_name(f"sayso.cli.{COMMANDS[cmd_name]}")
        gc.freeze()  # imports make many objects that live for good, so collecting them only costs time
        app = typer.Typer(name=cmd_name, **SETTINGS)
        if not isinstance(found, typer.Typer):
            app.command(cmd_name)(_callback(found))
            return typer.main.get_command(app)
        app.callback(help=found.info.help)(_shared)
        for each in found.registered_commands:
            assert each.callback
            app.command(each.name, help=each.help)(_callback(each.callback))
        return typer.main.get_group(app)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if name in ("run", "respond"):
            rest = [_NOT_AN_OPTION + each if re.match(r"-[\d.( ]", each) else each for each in rest]
        return name, command, rest

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:8}", summary) for name, (_, summary) in section.items()])


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("sayso", version("sayso"))
        raise typer.Exit


app = typer.Typer(cls=Commands, context_settings={"token_normalize_func": str.lower}, **SETTINGS)


@app.callback(
    invoke_without_command=True, epilog='Try it, with no key: sayso run calculator "2-10*5" --interrupt'
)
def _root(
    context: typer.Context,
    config: ConfigOption = None,
    db: DbOption = None,
    json: JsonOption = False,
    version: Annotated[
        bool,
        typer.Option("--version", is_eager=True, callback=_print_version, help="Show the version and exit."),
    ] = False,
) -> None:
    """Run AI agents, and have the say over what they do."""
    _shared(context, config, db, json)
    if context.invoked_subcommand is None:
        if json:
            context.fail("Missing command.")
        print(context.get_help())


_GARBAGE_THRESHOLD = 50_000
"""How many new objects there may be before Python looks for garbage. At its own 700, that takes a third of a start."""


def main(args: Sequence[str] | None = None) -> NoReturn:
    """Run one command, and exit with its status."""
    gc.set_threshold(_GARBAGE_THRESHOLD)
    args = sys.argv[1:] if args is None else list(args)
    cli = CommandLine()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Without a handler, the MCP SDK prints a traceback for each stray line on a server's stdout.
    logging.getLogger("mcp").addHandler(logging.NullHandler())
    try:
        with sdk.for_a_command():
            status = typer.main.get_command(app).main(
                args, "sayso", standalone_mode=False, obj=cli, help_option_names=["-h", "--help"]
            )
    except ClickException as error:
        # The parser gave up, perhaps before it came to --json.
        cli.set_options(json="--json" in args[: args.index("--") if "--" in args else None])
        where = error.ctx.command_path if isinstance(error, UsageError) and error.ctx else "sayso"
        cli.fail(SaysoError(f"{error.format_message()} See `{where} --help`.", code="usage"))
        status = Exit.USAGE
    except SaysoError as error:
        cli.fail(error)
        status = Exit.FAILED
    except typer.Abort:
        status = Exit.INTERRUPTED
    except Exception as error:
        if cli.json:
            cli.fail(SaysoError(f"{type(error).__name__}: {error}", code="internal"))
        raise
    if status == Exit.INTERRUPTED and cli.json:
        cli.fail(SaysoError("Interrupted.", code="interrupted"))
    sys.exit(status)
