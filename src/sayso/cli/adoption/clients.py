"""Reads the settings file of an MCP client, and works out which client and which project it belongs to."""

import json
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import jsonc

from sayso.errors import ConfigError
from sayso.limits import odd_character, read_settings

ClientKind = Literal[
    "claude-code", "claude-desktop", "codex", "copilot", "cursor", "gemini", "vscode", "other"
]

FILE_SIZE = 100_000_000
"""The most bytes in a client's file. Claude Code keeps its history in the one that lists its servers."""

_BY_FOLDER: dict[str, ClientKind] = {
    ".codex": "codex",
    ".copilot": "copilot",
    ".cursor": "cursor",
    ".gemini": "gemini",
    ".github": "copilot",
    ".vscode": "vscode",
}
_BY_NAME: dict[str, ClientKind] = {
    ".claude.json": "claude-code",
    ".mcp.json": "claude-code",
    "claude_desktop_config.json": "claude-desktop",
    "mcp-config.json": "copilot",
    "settings.json": "gemini",
}


@dataclass(frozen=True)
class ClientFile:
    path: Path
    client: ClientKind
    keys: tuple[str, ...]
    """The path in the file under which the gateway has to be listed."""
    servers: dict[str, Any]
    project: Path | None
    """The folder that these servers are for, or `None` if the client uses them in every folder."""
    elsewhere: dict[str, str] = field(default_factory=dict)
    """The servers that the file has for other projects, each with its project."""

    @property
    def folder(self) -> Path:
        """Where its servers start."""
        return self.project or Path.cwd()


def read_client_file(source: Path) -> ClientFile:
    # A link keeps its own name and folder, which are what the client goes by.
    path, whole = source.absolute(), parse(source)
    match whole:
        case {"mcp_servers": dict(servers)} if servers:
            return ClientFile(path, "codex", ("mcp_servers",), servers, _project(path))
        case {"projects": dict()} if path.suffix != ".toml":
            return _claude_code_file(path, whole)
        case {"mcpServers": dict(servers)} if servers:
            client = _BY_FOLDER.get(path.parent.name) or _BY_NAME.get(path.name, "other")
            return ClientFile(path, client, ("mcpServers",), servers, _project(path))
        case {"servers": dict(servers)} | {"mcp": {"servers": dict(servers)}} if servers:
            return ClientFile(path, "vscode", ("servers",), servers, _project(path))
    raise _no_servers(source)


def parse(file: Path) -> Any:
    """The content of a TOML file, or of a JSON file that may have comments and trailing commas."""
    try:
        text = read_settings(file, FILE_SIZE, lambda data: data.decode(json.detect_encoding(data)))
        return tomllib.loads(text) if file.suffix.lower() == ".toml" else jsonc.loads(text.strip() or "{}")
    except FileNotFoundError as error:
        problem = f"cannot be read: {error.strerror}"
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, not counting comments{odd_character(text, error)}"
        problem = f"is not valid JSON: {error.msg.removesuffix(' at')} at {place}"
    except tomllib.TOMLDecodeError as error:
        problem = f"is not valid TOML: {error}{odd_character(text, error)}"
    except (RecursionError, ValueError):
        problem = "is nested too deeply, or holds too long a number"
    raise ConfigError(f"{file}: {problem}.")


def _project(path: Path) -> Path | None:
    folder = path.parent.parent if path.parent.name in _BY_FOLDER else path.parent
    of_the_user = (
        (path.parent.name in _BY_FOLDER and folder.resolve() == Path.home().resolve())
        or path.name in (".claude.json", "claude_desktop_config.json", "mcp-config.json")
        or path.parent.name == "User"  # VS Code's profiles
        or path.parts[-4:-2] == ("User", "profiles")
    )
    return None if of_the_user else folder.resolve()


def _claude_code_file(path: Path, whole: dict[str, Any]) -> ClientFile:
    """`.claude.json` has servers for every folder and for single projects. A gateway serves one project."""
    shared = _servers_in(whole)
    projects = {name: servers for name, each in whole["projects"].items() if (servers := _servers_in(each))}
    known = (str(each) for each in (Path.cwd(), *Path.cwd().parents) if str(each) in whole["projects"])
    here = next(iter(projects)) if len(projects) == 1 and not shared else next(known, "")
    own = projects.pop(here, {})
    elsewhere = {name: project for project, servers in projects.items() for name in servers}
    if own:
        keys = ("projects", here, "mcpServers")
        return ClientFile(path, "claude-code", keys, shared | own, Path(here), elsewhere)
    if not (shared or elsewhere):
        raise _no_servers(path)
    return ClientFile(path, "claude-code", ("mcpServers",), shared, None, elsewhere)


def _servers_in(settings: Any) -> dict[str, Any]:
    match settings:
        case {"mcpServers": dict(servers)}:
            return servers
    return {}


def _no_servers(file: Path) -> ConfigError:
    example = "[mcp_servers.NAME]" if file.suffix == ".toml" else '{"mcpServers": {"NAME": {"command": …}}}'
    return ConfigError(f"{file}: names no servers. It should hold {example}.")
