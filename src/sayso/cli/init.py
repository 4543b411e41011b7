"""`sayso init`: writes a first `sayso.toml`, either a starter or a gateway for the servers of an MCP client."""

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
from sayso.errors import ConfigError, Conflict
from sayso.runtime import defaults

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
        help="An MCP client's settings. Its servers are started, to list their tools.",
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
    ledgers, moved = _change_of_ledger(cli)
    lines = [*moved, f'Wrote {cli.file}. Try it, with no key:\n\n  sayso run calculator "84/2+1"{where}']
    cli.emit({"file": str(cli.file.resolve()), **ledgers}, "\n".join(lines))


async def _adopt(cli: CommandLine, path: Path) -> None:
    import tomlkit

    from sayso.cli.adoption.clients import read_client_file
    from sayso.cli.adoption.gateway_settings import adopt, client_settings, sayso_toml
    from sayso.cli.adoption.restrictions import Restrictions

    source = read_client_file(path)
    restrictions = Restrictions(source)
    servers, left_out = await adopt(source, restrictions, cli.file)
    reasons = [f"Left out {name}: {problem}" for name, problem in left_out.items()]
    if not servers:
        raise ConfigError(
            "\n".join([f"{path}: none of its servers can be used, so nothing was written.", *reasons])
        )
    _write(cli.file, sayso_toml(servers), 0o600)  # env and headers often hold keys

    snippet = client_settings(source, servers, _gateway_command(cli))
    ledgers, moved = _change_of_ledger(cli)
    lines = [
        line
        for each in servers
        for line in (each.name, *(f"  {then:5}  {name}" for name, then in each.verdicts.items()))
    ]
    lines += [
        *reasons,
        "",
        f"Wrote {cli.file}. Read its policy: a tool is allowed only on its server's word that it is read-only.",
    ]
    if any(each.table.keys() & {"env", "headers"} for each in servers):
        lines.append("It holds copies of env and headers, so keep it out of version control.")
    if source.client in ("claude-desktop", "cursor", "vscode", "other"):
        lines.append("What you switched off in the client's own window is not in its file. Deny that too.")
    if source.project is None and any("command" in each.table for each in servers):
        lines.append(f"A server with no cwd of its own starts in {source.folder}, wherever the client is.")
    lines += [
        *moved,
        f"In {path}, put this in place of {', '.join(each.label for each in servers)}, and restart the client.",
        "A server that stays listed there is not behind the gateway.",
        *(f"Add sayso to the allowed servers in {file} too." for file in restrictions.allowlists()),
        "",
        tomlkit.dumps(snippet)
        if source.client == "codex"
        else json.dumps(snippet, indent=2, ensure_ascii=False),
    ]
    tools = {each.name: each.verdicts for each in servers}
    cli.emit(
        {
            "file": str(cli.file.resolve()),
            "servers": tools,
            "left_out": left_out,
            "client": snippet,
            **ledgers,
        },
        "\n".join(lines),
    )


def _gateway_command(cli: CommandLine) -> dict[str, Any]:
    """Its paths are absolute, since a client starts the gateway in some other folder and with a bare PATH."""
    script = shutil.which("sayso", path=sysconfig.get_path("scripts"))
    command, *args = [script] if script else [sys.executable, "-P", "-m", "sayso"]
    args += ["gateway", "--config", str(cli.file.resolve()), "--open"]
    if db := cli.given_db:
        local = Path(db.removeprefix("sqlite:///")).expanduser()
        args += ["--db", db if db.startswith("postgres") else str(local.resolve())]
    environment = {name: os.environ[name] for name in _DESKTOP if name in os.environ}
    return {"command": command, "args": args, "env": environment}


def _change_of_ledger(cli: CommandLine) -> tuple[dict[str, str], list[str]]:
    """The JSON fields and the lines that tell of the new file's own ledger, unless --db or SAYSO_DB overrides it."""
    if cli.given_db:
        return {}, []
    new = str(defaults.ledger_beside(cli.file))
    fields, lines = {"ledger": new}, [f"Commands that read {cli.file} use the ledger {new}."]
    if Path(old := defaults.ledger()).is_file() and old != new:
        fields["previous_ledger"] = old
        lines.append(f"Earlier runs and pauses stay in the other one: sayso inbox --db {shlex.quote(old)}")
    return fields, lines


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
