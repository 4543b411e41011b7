"""Starts a client's servers to list their tools, and writes the settings that put a gateway in front of them."""

import asyncio
import glob
import re
from pathlib import Path
from typing import Any

import tomlkit

from sayso.cli.adoption.clients import ClientFile
from sayso.cli.adoption.entries import AdoptedServer, read_entry
from sayso.cli.adoption.restrictions import Restrictions
from sayso.config.section import Section
from sayso.errors import ConfigError
from sayso.gateway import Gateway
from sayso.records import ToolInfo
from sayso.tools.mcp import McpServer

_SLACK_SECONDS = 60
"""What a client has to wait on top of a server's own time: the gateway's start, or its hold of a paused call."""
_POLICY = """
# Move names between allow, ask and deny. Denied tools are hidden, and a tool in no list asks.
# The tools under allow are those that their server calls read-only. That is its own claim: check each one.
"""
_ONLY = (
    "The client used only these tools. Any other of the same server is denied, also one that it gets later."
)


async def adopt(
    source: ClientFile, restrictions: Restrictions, file: Path
) -> tuple[list[AdoptedServer], dict[str, str]]:
    """The servers that a gateway with its settings in `file` can have, and why each other one is left out."""
    names: set[str] = set()

    async def start(label: str, written: Any) -> AdoptedServer | str:
        name = re.sub(r"[^A-Za-z0-9_-]+", "-", label).strip("-") or "server"
        while name in names:
            name += "_"
        names.add(name)
        try:
            entry = read_entry(written)
            restrictions.check(label, entry)
            server = AdoptedServer(label, name, entry, source, file.resolve().parent)
            for tool in await _list_tools(server, file):
                server.verdicts[tool.name] = restrictions.verdict(label, entry, tool)
        except ConfigError as error:
            return error.message
        return server

    results = await asyncio.gather(*(start(label, written) for label, written in source.servers.items()))
    left_out = {
        label: why for label, why in zip(source.servers, results, strict=True) if isinstance(why, str)
    }
    servers = [each for each in results if isinstance(each, AdoptedServer)]
    for place, server in enumerate(servers):
        if any(server.verdicts.keys() & earlier.verdicts for earlier in servers[:place]):
            server.table["prefix"] = prefix = f"{server.name}_"
            server.verdicts = {prefix + name: then for name, then in server.verdicts.items()}
    for label, project in source.elsewhere.items():
        if label not in source.servers:
            left_out[label] = f"It belongs to the project {project}. Run `sayso init` there."
    return servers, left_out


async def _list_tools(server: AdoptedServer, file: Path) -> list[ToolInfo]:
    settings = Section(file, server.table, f"mcp.{server.name}").value
    settings["cwd"] = file.resolve().parent / Path(settings.get("cwd", "")).expanduser()
    # As a gateway lists them: a server can have more tools for a client that answers its requests.
    return await Gateway([McpServer(server.name, **settings)]).tools()


def sayso_toml(servers: list[AdoptedServer]) -> str:
    """The tables of a `sayso.toml` for these servers."""
    policy: dict[str, Any] = {"default": "ask"}
    for then in ("allow", "ask", "deny"):
        policy[then] = tomlkit.array().multiline(True)
        for each in servers:
            names = (name for name, verdict in each.verdicts.items() if verdict == then)
            policy[then].extend(f"{each.name}:{glob.escape(name)}".replace("${", "$${") for name in names)
    gateway: dict[str, Any] = {"servers": [each.name for each in servers]}
    for each in servers:
        if (allowlist := each.entry.allowlist) is not None:
            only = gateway.setdefault("only", tomlkit.table().add(tomlkit.comment(_ONLY)))
            only[each.name] = [each.table.get("prefix", "") + name for name in allowlist]
    tables = {"mcp": {each.name: each.table for each in servers}, "gateway": gateway}
    return tomlkit.dumps(tables) + _POLICY + tomlkit.dumps({"gateway": {"policy": policy}})


def client_settings(
    source: ClientFile, servers: list[AdoptedServer], entry: dict[str, Any]
) -> dict[str, Any]:
    """What takes the servers' place in the client's file. `entry` has the gateway's command, args and env."""
    variables = {name: spelt for each in servers for name, spelt in each.variables.items()}
    # A client that gave up sooner than its servers do would cut their calls short.
    call = _SLACK_SECONDS + round(max(each.table.get("timeout", McpServer.timeout) for each in servers))
    start = _SLACK_SECONDS + round(max(each.table.get("start_timeout", 0) for each in servers))
    by_client: dict[str, dict[str, Any]] = {
        "codex": {"env_vars": list(variables), "startup_timeout_sec": start, "tool_timeout_sec": call},
        "copilot": {"type": "local", "tools": ["*"], "timeout": call * 1000},
        "gemini": {"timeout": call * 1000},
        "vscode": {"type": "stdio"},
    }
    entry = entry | by_client.get(source.client, {})
    if source.client != "codex":
        entry["env"] = entry["env"] | variables
    settings: dict[str, Any] = {"sayso": {key: value for key, value in entry.items() if value}}
    for key in reversed(source.keys):
        settings = {key: settings}
    return settings
