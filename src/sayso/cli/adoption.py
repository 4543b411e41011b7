"""From the `mcpServers` JSON of an MCP client to the settings of a gateway in front of those servers."""

import asyncio
import glob
import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomlkit

from sayso.config.section import FILE_SIZE, Section
from sayso.errors import ConfigError, quoted
from sayso.records import ToolInfo
from sayso.tools.mcp import McpServer

_URLS = ("url", "serverUrl", "httpUrl")
_REMOTE = ("url", "headers")
_LOCAL = ("command", "args", "cwd", "env")
_VARIABLE = re.compile(r"(?<!\$)\$\{(?:env:)?(\w+)(?::-[^}]*)?\}")
_POLICY = """
# Move names between allow, ask and deny. Denied tools are hidden, and a tool in no list asks.
# The tools under allow are those that their server calls read-only. That is its own claim: check each one.
"""


@dataclass
class Found:
    """One server of the client's."""

    label: str
    entry: Any
    """Its name and settings in the client's file."""
    name: str
    table: dict[str, Any]
    """Its `[mcp.NAME]`."""
    tools: list[ToolInfo] = field(default_factory=list)
    problem: str | None = None
    """Why it is left out."""

    def verdicts(self) -> dict[str, str]:
        prefix = self.table.get("prefix", "")
        return {prefix + each.name: self._verdict(each) for each in self.tools}

    def variables(self) -> dict[str, str]:
        """Those that its settings read, each spelt as its client fills it in."""
        settings = json.dumps([self.entry.get(key) for key in _URLS + _REMOTE + _LOCAL], ensure_ascii=False)
        return {each[1]: each[0] for each in _VARIABLE.finditer(settings)}

    def _verdict(self, tool: ToolInfo) -> str:
        """The client knows the gateway by another name, so it would no longer hide a tool that is switched off."""
        off = [*self.entry.get("disabledTools", ()), *self.entry.get("excludeTools", ())]
        if tool.name in off or tool.name not in self.entry.get("includeTools", [tool.name]):
            return "deny"
        return "allow" if tool.annotations.get("readOnlyHint") is True else "ask"


async def discover(entries: dict[str, Any], source: Path, file: Path) -> list[Found]:
    """Start each server of `source`, as it would be started from `file`, and list its tools."""
    found: list[Found] = []
    for name, entry in entries.items():
        plain = re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-") or "server"
        while plain in (each.name for each in found):
            plain += "_"
        problem = _obstacle(entry)
        table = {} if problem else _table(entry, source, file)
        found.append(Found(name, entry, plain, table, problem=problem))
    await asyncio.gather(*(_list_tools(each, file) for each in found if not each.problem))
    taken: set[str] = set()
    for each in found:
        if taken & each.verdicts().keys():
            each.table["prefix"] = f"{each.name}_"
        taken |= each.verdicts().keys()
    return found


def settings(found: list[Found]) -> str:
    """The text of a `sayso.toml` for these servers."""
    policy: dict[str, Any] = {"default": "ask"}
    for then in ("allow", "ask", "deny"):
        policy[then] = tomlkit.array().multiline(True)
        for each in found:
            names = (name for name, verdict in each.verdicts().items() if verdict == then)
            policy[then].extend(f"{each.name}:{glob.escape(name)}" for name in names)
    tables = {
        "mcp": {each.name: each.table for each in found},
        "gateway": {"servers": [each.name for each in found]},
    }
    return tomlkit.dumps(tables) + _POLICY + tomlkit.dumps({"gateway": {"policy": policy}})


def read(source: Path) -> tuple[str, dict[str, Any]]:
    """The key under which this client lists its servers, and those servers."""
    try:
        with source.open("rb") as stream:
            data = stream.read(FILE_SIZE + 1)
        if len(data) > FILE_SIZE:
            raise ConfigError(f"{source}: is over the limit of {FILE_SIZE:,} bytes.")
        whole = json.loads(data)
    except OSError as error:
        raise ConfigError(f"{source}: cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(
            f"{source}: is not plain JSON, with no comments or trailing commas: {error}."
        ) from None
    match whole:
        case {"mcpServers": dict(entries)} if entries:
            return "mcpServers", entries
        case {"servers": dict(entries)} | {"mcp": {"servers": dict(entries)}} if entries:
            return "servers", entries
    raise ConfigError(
        f'{source}: names no servers. It should hold {{"mcpServers": {{"NAME": {{"command": …}}}}}}.'
    )


def _obstacle(entry: Any) -> str | None:
    if not isinstance(entry, dict):
        return "It should be an object with a command or a url."
    if entry.get("disabled") is True or entry.get("enabled") is False:
        return "It is disabled."
    if str(entry.get("type")).lower() == "sse":
        return "It uses the retired SSE transport. Give the url of its streamable HTTP endpoint."
    if re.search(r"sayso(\.exe)?\W+gateway", f"{entry.get('command')} {entry.get('args')}"):
        return "It is a sayso gateway already."
    for key in ("disabledTools", "excludeTools", "includeTools"):
        if not isinstance(entry.get(key, []), list):
            return f"Its {key} should be a list of names."
    if entry.get("envFile"):
        return "Only its client reads its envFile. Name those variables in env instead."
    if variable := re.search(r"\$\{(input:[^}]*|workspaceFolder|userHome)\}", json.dumps(entry)):
        return f"Only its client can fill in {quoted(variable[0])}. Write the value or ${{VARIABLE}} in its place."
    return None


def _table(entry: dict[str, Any], source: Path, file: Path) -> dict[str, Any]:
    def text(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: text(item) for key, item in value.items() if item is not None}
        if isinstance(value, list):
            return [text(item) for item in value]
        return value.replace("${env:", "${") if isinstance(value, str) else json.dumps(value)

    entry = entry | {"url": next(filter(None, map(entry.get, _URLS)), None)}
    keys = _REMOTE if entry["url"] else _LOCAL
    table: dict[str, Any] = text({key: entry[key] for key in keys if entry.get(key)})
    # A server starts in the folder of sayso.toml, and its relative paths have to mean what they did.
    home = source.resolve().parent
    words = [
        table.get("command"),
        table.get("cwd"),
        *(table["args"] if isinstance(table.get("args"), list) else ()),
    ]
    relative = (each for each in words if isinstance(each, str) and each and not Path(each).is_absolute())
    if home != file.resolve().parent and any(os.path.lexists(home / each) for each in relative):
        table["cwd"] = str(home / str(table.get("cwd", "")))
    return table


async def _list_tools(found: Found, file: Path) -> None:
    try:
        given = Section(file, found.table, f"mcp.{found.name}").value
        given["cwd"] = file.resolve().parent / Path(str(given.get("cwd", ""))).expanduser()
        async with McpServer(found.name, **given).connect() as connection:
            found.tools = [each.info for each in connection.tools.values()]
    except ConfigError as error:
        found.problem = error.message
