"""`sayso init`."""

import json
import os
import re
import secrets
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import Annotated, Any

import typer

from sayso.cli.command_line import CommandLine
from sayso.config import ledger_beside
from sayso.errors import ConfigError, Conflict

STARTER = """\
# The offline model is made of rules, knows only arithmetic and needs no key.
# For a real one, write its provider and name: model = "anthropic:claude-sonnet-5-5"
model = { import = "sayso.examples.calculator:model" }

[agents.calculator]
prompt = "Work out the answer with your tools, one operation at a time."
# Any typed function is a tool: "shop:refund" is refund in shop.py, beside this file.
tools = [
    "sayso.examples.calculator:add",
    "sayso.examples.calculator:sub",
    "sayso.examples.calculator:mult",
    "sayso.examples.calculator:div",
]

[agents.calculator.policy]
# These wait for a person. There are also deny and allow lists, and a default for all the rest.
ask = ["div"]

[[agents.calculator.policy.rules]]
tool = "mult"
when = "args.a > 1000 || args.b > 1000"
then = "ask"
reason = "A factor is over 1,000"

# To give an agent the tools of an MCP server, add "mcp:files" to its tools and:
# [mcp.files]
# command = "npx"
# args = ["-y", "@modelcontextprotocol/server-filesystem", "."]
"""

_DESKTOP = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY", "XDG_DATA_HOME", "XDG_RUNTIME_DIR")
"""What it takes to find the console and open a browser. Clients pass on almost no environment."""

FromOption = Annotated[
    Path | None,
    typer.Option(
        "--from",
        metavar="FILE",
        help="An MCP client's JSON settings. Its servers are started, to list their tools.",
    ),
]


async def init(cli: CommandLine, source: FromOption = None) -> None:
    """Write a starter sayso.toml or, with --from, a gateway for the MCP servers that you already use."""
    if os.path.lexists(cli.file):
        raise Conflict(
            f"{cli.file} already exists, and is left as it is. To write another, add --config NAME.toml.",
            code="exists",
        )
    if not cli.file.parent.is_dir():
        raise ConfigError(f"There is no folder {cli.file.parent} to write {cli.file.name} in.")
    if source:
        await _adopt(cli, source.expanduser())
        return
    _write(cli.file, STARTER, 0o666)
    where = "" if cli.file == Path("sayso.toml") else f" --config {shlex.quote(str(cli.file))}"
    cli.emit(
        {"file": str(cli.file.resolve())},
        f'Wrote {cli.file}. Try it, with no key:\n\n  sayso run calculator "84/2+1"{where}',
    )


async def _adopt(cli: CommandLine, source: Path) -> None:
    from sayso.cli import adoption

    key, entries = adoption.read(source)
    found = await adoption.discover(entries, source, cli.file)
    usable = [each for each in found if not each.problem]
    left_out = {each.label: each.problem for each in found if each.problem}
    reasons = [f"Left out {name}: {problem}" for name, problem in left_out.items()]
    if not usable:
        raise ConfigError(
            "\n".join([f"{source}: none of its servers can be used, so nothing was written.", *reasons])
        )
    settings = adoption.settings(usable)
    _write(cli.file, settings, 0o600)  # env and headers often hold keys

    variables = {name: spelt for each in usable for name, spelt in each.variables().items()}
    snippet = {key: {"sayso": _client_entry(cli, variables)}}
    lines = [
        line
        for each in usable
        for line in (each.name, *(f"  {then:5}  {name}" for name, then in each.verdicts().items()))
    ]
    lines += [
        *reasons,
        "",
        f"Wrote {cli.file}. Read its policy: a tool is allowed only on its server's word that it is read-only.",
    ]
    if any(each.table.keys() & {"env", "headers"} for each in usable):
        lines.append("It holds copies of env and headers, so keep it out of version control.")
    lines += [
        f"In {source}, put this in place of {', '.join(each.label for each in usable)}, and restart the client.",
        "A server that stays listed there is not behind the gateway.",
        "",
        json.dumps(snippet, indent=2, ensure_ascii=False),
    ]
    tools = {each.name: each.verdicts() for each in usable}
    cli.emit(
        {"file": str(cli.file.resolve()), "servers": tools, "left_out": left_out, "client": snippet},
        "\n".join(lines),
    )


def _client_entry(cli: CommandLine, variables: dict[str, str]) -> dict[str, Any]:
    """With absolute paths, since a client starts the gateway in some other folder and with a bare PATH."""
    script = shutil.which("sayso", path=sysconfig.get_path("scripts"))
    command, *args = [script] if script else [sys.executable, "-P", "-m", "sayso"]
    args += ["gateway", "--config", str(cli.file.resolve()), "--open"]
    if (db := cli.config.db) != str(ledger_beside(cli.file)):
        local = Path(db.removeprefix("sqlite:///")).expanduser()
        args += ["--db", db if db.startswith("postgres") else str(local.resolve())]
    environment = {name: os.environ[name] for name in _DESKTOP if name in os.environ} | variables
    return {"command": command, "args": args} | ({"env": environment} if environment else {})


def _head(file: Path) -> str:
    origin = re.sub(r"[^A-Za-z0-9_-]+", "-", f"{file.resolve().parent.name}-{secrets.token_hex(3)}")
    return (
        "# `sayso check` verifies this file and explains its policies. ${NAME} reads the environment.\n\n"
        f'# Tells the runs of this project from those of others in a shared ledger.\norigin = "{origin}"\n\n'
    )


def _write(file: Path, text: str, mode: int) -> None:
    try:
        with os.fdopen(
            os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "w", encoding="utf-8"
        ) as stream:
            stream.write(_head(file) + text)
    except OSError as error:
        raise ConfigError(f"Cannot write {file}: {error.strerror}.") from None
