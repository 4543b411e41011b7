"""Finds the servers and tools that a client switches off outside their own entries, often in other files.

These name a server. The client knows the gateway by another name, so they would stop applying unless the
gateway's policy took them over.
"""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, Field, ValidationError

from sayso.cli.adoption.clients import ClientFile, parse
from sayso.cli.adoption.entries import ClientEntry, read_entry
from sayso.errors import ConfigError
from sayso.hooks.clients import CLAUDE_CODE, CODEX
from sayso.policy.table import keyword
from sayso.records import ToolInfo


class _ServerMatch(BaseModel):
    """An item of Claude Code's lists of allowed and denied servers."""

    serverName: str | None = None
    serverCommand: list[str] | None = None
    serverUrl: str = ""

    def matches(self, name: str, entry: ClientEntry) -> bool:
        by_url = bool(entry.url) and fnmatchcase(entry.url, self.serverUrl)
        return by_url or self.serverName == name or self.serverCommand == [entry.command, *entry.args]


class _Rule(BaseModel):
    """A rule of Gemini's policy files."""

    mcpName: str | None = None
    toolName: str | list[str] = "*"
    decision: Annotated[str, BeforeValidator(keyword)] = "allow"
    argsPattern: str | None = None


def _at(*places: str) -> Any:
    """A list that is empty unless the file has it at one of these dotted paths."""
    return Field([], validation_alias=AliasChoices(*(AliasPath(*each.split(".")) for each in places)))


class _Settings(BaseModel):
    """The keys of a settings file that restrict servers or tools, whichever client it is of."""

    disabledMcpServers: list[str] = []
    disabledMcpjsonServers: list[str] = []
    allowedMcpServers: list[_ServerMatch] | None = None
    deniedMcpServers: list[_ServerMatch] = []
    allowed_names: list[str] = _at("mcp.allowed", "allowMCPServers")
    excluded_names: list[str] = _at("mcp.excluded", "excludeMCPServers")
    excluded_tools: list[str] = _at("tools.exclude", "excludeTools")
    deny: list[str] = _at("permissions.deny")
    ask: list[str] = _at("permissions.ask")
    rule: list[_Rule] = []
    mcp_servers: dict[str, Any] = {}
    """Codex merges the entries that a server has in the user's file and in the project's."""

    def disables(self, name: str, entry: ClientEntry) -> bool:
        off = [*self.disabledMcpServers, *self.disabledMcpjsonServers, *self.excluded_names]
        allowed = self.allowedMcpServers
        return (
            name.casefold() in map(str.casefold, off)
            or (bool(self.allowed_names) and name not in self.allowed_names)
            or any(each.matches(name, entry) for each in self.deniedMcpServers)
            or (allowed is not None and not any(each.matches(name, entry) for each in allowed))
        )

    def patterns(self) -> Iterator[tuple[str, str]]:
        """Globs of tools, each with "ask" or "deny". A denial that depends on arguments becomes an ask."""
        yield from (("deny", each) for each in self.excluded_tools)
        for then, permissions in (("deny", self.deny), ("ask", self.ask)):
            for each in permissions:
                if of_cursor := re.fullmatch(r"Mcp\((.*)\)", each):
                    yield then, of_cursor[1]
                elif each.startswith(("mcp__", "*")):
                    tool, with_arguments, _ = each.partition("(")
                    yield "ask" if with_arguments else then, tool
        for rule in self.rule:
            for tool in [rule.toolName] if isinstance(rule.toolName, str) else rule.toolName:
                if rule.decision != "allow":
                    always = rule.decision == "deny" and not rule.argsPattern
                    yield "deny" if always else "ask", f"{rule.mcpName}:{tool}" if rule.mcpName else tool


class Restrictions:
    """All that the client's files say. A file that cannot be read raises `ConfigError`: it may hold a denial."""

    def __init__(self, source: ClientFile) -> None:
        self._settings: list[tuple[Path, _Settings]] = []
        for file in dict.fromkeys([source.path, *filter(os.path.isfile, _files(source))]):
            try:
                self._settings += [(file, _Settings.model_validate(each)) for each in _parts(file, source)]
            except ValidationError as error:
                first = error.errors()[0]
                place = ".".join(map(str, first["loc"])) or "its content"
                raise ConfigError(f"{file}: {place} {first['msg'].removeprefix('Input ')}.") from None
        self._patterns = [pattern for _, each in self._settings for pattern in each.patterns()]

    def check(self, name: str, entry: ClientEntry) -> None:
        """Raise `ConfigError` if the server is switched off."""
        for file, settings in self._settings:
            if settings.disables(name, entry):
                raise ConfigError(f"It is switched off in {file}.")
            read_entry(settings.mcp_servers.get(name, {}))

    def verdict(self, server: str, entry: ClientEntry, info: ToolInfo) -> str:
        """The strictest that is said of the tool under any name. If nothing is, only a read-only one is allowed."""
        tool = info.name
        plain_server, plain_tool = (re.sub(r"[^\w-]", "_", each, flags=re.ASCII) for each in (server, tool))
        names = [tool, f"{server}:{tool}", f"{server}__{tool}", f"mcp_{server}_{tool}"]
        names += [f"mcp__{plain_server}", f"mcp__{plain_server}__{plain_tool}", f"mcp__{server}__{tool}"]
        said = {then for then, glob in self._patterns if any(fnmatchcase(name, glob) for name in names)}
        for each in (entry, *(read_entry(it.mcp_servers.get(server, {})) for _, it in self._settings)):
            said.update(each.verdicts(tool))
        if "deny" in said:
            return "deny"
        return "allow" if info.annotations.get("readOnlyHint") is True and not said else "ask"

    def allowlists(self) -> list[Path]:
        """The files that list the only servers which may run. The gateway has to be added to them."""
        return [file for file, each in self._settings if each.allowed_names or each.allowedMcpServers]


def _files(source: ClientFile) -> list[Path]:
    """Where the client keeps further settings: the user's, the project's and the administrator's."""
    home, project, mac = Path.home(), source.folder, Path("/Library/Application Support")
    copilot = Path(os.getenv("COPILOT_HOME") or home / ".copilot")
    of_copilot = [
        copilot / "settings.json",
        copilot / "config.json",
        project / ".github/copilot/settings.json",
    ]
    return {
        "claude-code": [
            Path(os.getenv("CLAUDE_CONFIG_DIR") or home) / ".claude.json",
            CLAUDE_CODE.settings_file(None),
            CLAUDE_CODE.settings_file(project),
            project / ".claude/settings.local.json",
            Path("/etc/claude-code/managed-settings.json"),
            mac / "ClaudeCode/managed-settings.json",
            *(of_copilot if source.path.name == ".mcp.json" else ()),  # which Copilot reads too
        ],
        "copilot": [source.path.with_name("settings.json"), *of_copilot],
        "codex": [CODEX.user_folder() / "config.toml", project / ".codex/config.toml"],
        "cursor": [home / ".cursor/cli-config.json", project / ".cursor/cli.json"],
        "gemini": [
            home / ".gemini/settings.json",
            home / ".gemini/mcp-server-enablement.json",
            *sorted(home.glob(".gemini/policies/*.toml")),
            project / ".gemini/settings.json",
            Path("/etc/gemini-cli/settings.json"),
            *sorted(Path("/etc/gemini-cli/policies").glob("*.toml")),
            mac / "GeminiCli/settings.json",
        ],
    }.get(source.client, [])


def _parts(file: Path, source: ClientFile) -> list[Any]:
    """The objects of a file that have the shape of `_Settings`."""
    match whole := parse(file):
        case dict() if file.name == "mcp-server-enablement.json":
            return [{"disabledMcpServers": [name for name in whole if whole[name] != {"enabled": True}]}]
        case {"projects": dict(projects)} if source.client == "claude-code":
            # A gateway that is listed for every folder would also serve a project that switched a server off.
            return [each for name, each in projects.items() if source.project in (None, Path(name))]
    return [whole]
