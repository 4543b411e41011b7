"""Translates one server, as a client lists it, into an `[mcp.NAME]` table."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from sayso.cli.adoption.clients import ClientFile
from sayso.errors import ConfigError, quoted
from sayso.policy.table import keyword

ProcessText = Annotated[
    str, BeforeValidator(lambda value: json.dumps(value) if isinstance(value, int | float) else value)
]
"""Clients take a number or a boolean where a process needs text."""

_VARIABLE = re.compile(r"\$\{(?P<braced>[^}]*)\}|\$(?P<bare>[A-Za-z_]\w*)")
_OF_ENVIRONMENT = re.compile(r"(?:env:)?(?P<name>[A-Za-z_]\w*)(?P<default>:-.*)?")
_OF_WORKSPACE = ("workspaceFolder", "workspaceRoot", "workspaceFolderBasename")
_UNASKED_MODES = (None, "auto", "approve", "writes")
"""Codex's approval modes in which a read-only tool runs unasked. Any other word asks, so that a typo allows nothing."""


class _Tool(BaseModel):
    approval_mode: str | None = None


class _Variable(BaseModel):
    name: str


class ClientEntry(BaseModel):
    """The keys that the clients use for a server. They differ little, so one model reads them all."""

    model_config = ConfigDict(allow_inf_nan=False)

    type: str = ""
    command: str = ""
    args: list[ProcessText] = []
    cwd: str = ""
    env: dict[str, ProcessText | None] = {}
    url: str = Field("", validation_alias=AliasChoices("httpUrl", "url", "serverUrl"))
    headers: dict[str, ProcessText | None] = Field(
        {}, validation_alias=AliasChoices("headers", "http_headers")
    )
    timeout: float | None = None

    enabled: bool = True
    disabled: bool = False
    tools: list[str] | dict[str, _Tool] | None = None
    """Copilot's allowlist, or Codex's settings for single tools."""
    included: list[str] | None = Field(None, validation_alias=AliasChoices("includeTools", "enabled_tools"))
    excluded: list[str] = Field([], validation_alias=AliasChoices("excludeTools", "disabled_tools"))
    disabledTools: list[str] = []

    # Codex's
    env_vars: list[str | _Variable] = []
    env_http_headers: dict[str, str] = {}
    bearer_token_env_var: str = ""
    tool_timeout_sec: float | None = None
    startup_timeout_sec: float | None = None
    startup_timeout_ms: float | None = None
    default_tools_approval_mode: str | None = None
    environment_id: str = Field(
        "local", validation_alias=AliasChoices("environment_id", "experimental_environment")
    )

    # What only the client can do
    envFile: Any = None
    sandboxEnabled: bool = False
    headersHelper: Any = Field(None, validation_alias=AliasChoices("headersHelper", "http_headers_helper"))

    @property
    def allowlist(self) -> list[str] | None:
        """The only tools that the client uses, or `None` if it names none. Gemini allows `name(…)`."""
        lists = [each for each in (self.included, self.tools) if isinstance(each, list) and "*" not in each]
        names = [{name.partition("(")[0] for name in each} for each in lists]
        return sorted(set.intersection(*names)) if names else None

    def verdicts(self, tool: str) -> Iterator[str]:
        """Which of "ask" and "deny" this entry says of the tool."""
        if tool in (*self.excluded, *self.disabledTools) or not (
            self.allowlist is None or tool in self.allowlist
        ):
            yield "deny"
        own = self.tools.get(tool) if isinstance(self.tools, dict) else None
        if keyword((own and own.approval_mode) or self.default_tools_approval_mode) not in _UNASKED_MODES:
            yield "ask"


def read_entry(written: Any) -> ClientEntry:
    """Raises `ConfigError` with the reason if a gateway cannot stand in front of this server."""
    if not isinstance(written, dict):
        raise ConfigError("It should be an object with a command or a url.")
    try:
        entry = ClientEntry.model_validate(
            {key: value for key, value in written.items() if value is not None}
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise ConfigError(f"Its {first['loc'][0]} {first['msg'].removeprefix('Input ')}.") from None
    obstacles = [
        (entry.disabled or not entry.enabled, "It is disabled."),
        (
            keyword(entry.type) == "sse",
            "It uses the retired SSE transport. Give the url of its streamable HTTP endpoint.",
        ),
        (
            re.search(r"sayso(\.exe)?\W+gateway", f"{entry.command} {entry.args}"),
            "It is a sayso gateway already.",
        ),
        (entry.envFile, "Only its client reads its envFile. Name those variables in env instead."),
        (entry.sandboxEnabled, "Its client runs it in a sandbox, which the gateway would not."),
        (
            entry.headersHelper,
            "Only its client runs the program that makes its headers. Name them in headers.",
        ),
        (entry.environment_id != "local", "Its client starts it on another machine."),
    ]
    if reason := next((reason for applies, reason in obstacles if applies), None):
        raise ConfigError(reason)
    return entry


class AdoptedServer:
    """One of the client's servers. `table` is its `[mcp.NAME]`, for a `sayso.toml` in the folder `home`."""

    def __init__(self, label: str, name: str, entry: ClientEntry, source: ClientFile, home: Path) -> None:
        self.label = label
        """Its name in the client's file."""
        self.name, self.entry, self._source = name, entry, source
        self.verdicts: dict[str, str] = {}
        """For each tool, by the name that the gateway gives it: "allow", "ask" or "deny"."""
        self.variables: dict[str, str] = {}
        """The environment variables that the table reads, each spelt as the client fills it in."""
        table = self._remote(entry) if entry.url else self._local(entry, home)
        table["timeout"] = entry.tool_timeout_sec or self._seconds(entry.timeout or 0)
        table["start_timeout"] = entry.startup_timeout_sec or (entry.startup_timeout_ms or 0) / 1000
        self.table = {key: value for key, value in table.items() if value}

    def _remote(self, entry: ClientEntry) -> dict[str, Any]:
        headers = self._values(entry.headers)
        # Codex sends none of these whose variable is unset.
        headers |= {key: self._read(name) for key, name in entry.env_http_headers.items() if os.getenv(name)}
        if entry.bearer_token_env_var:
            headers["Authorization"] = f"Bearer {self._read(entry.bearer_token_env_var)}"
        return {"url": self._text(entry.url), "headers": headers}

    def _local(self, entry: ClientEntry, home: Path) -> dict[str, Any]:
        passed = [each if isinstance(each, str) else each.name for each in entry.env_vars]
        env = {name: self._read(name, "" if name in os.environ else ":-") for name in passed}
        # The gateway starts a server in `home`, and its relative paths have to mean what they did.
        cwd, folder = self._text(entry.cwd), self._source.folder
        if folder != home and not cwd.startswith(("${", "~")):
            cwd = str(_literal(str(folder)) / Path(cwd))
        return {
            "command": self._text(entry.command),
            "args": [self._text(each) for each in entry.args],
            "cwd": cwd,
            "env": env | self._values(entry.env),
        }

    def _seconds(self, timeout: float) -> float:
        """Most clients count in milliseconds. Cline and its forks count in seconds."""
        return (
            timeout if timeout < 1000 and self._source.client not in ("gemini", "copilot") else timeout / 1000
        )

    def _values(self, table: dict[str, str | None]) -> dict[str, str]:
        return {key: self._text(value, in_table=True) for key, value in table.items() if value is not None}

    def _text(self, text: str, *, in_table: bool = False) -> str:
        """The text with the client's variables as `sayso.toml` writes them. `in_table` is for env and headers."""
        client = self._source.client
        if client in ("codex", "claude-desktop"):  # these have no variables
            return _literal(text)

        def translate(match: re.Match[str]) -> str:
            if not (name := match["bare"]):
                return self._braced(match[0], match["braced"])
            expands = {
                "gemini": in_table or name in os.environ,
                "copilot": in_table,
                "other": in_table and match[0] == text and name.isupper(),
            }
            return self._read(name, spelt=match[0]) if expands.get(client) else match[0]

        return _VARIABLE.sub(translate, text)

    def _braced(self, spelt: str, inside: str) -> str:
        known = {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
        if project := self._source.project:
            known |= zip(_OF_WORKSPACE, (str(project), str(project), project.name), strict=True)
        if inside in known:
            return _literal(known[inside])
        if inside not in _OF_WORKSPACE and (variable := _OF_ENVIRONMENT.fullmatch(inside)):
            return self._read(variable["name"], variable["default"] or "", spelt)
        if re.match(r"workspace|\w+:\w", inside):  # such as ${input:token}
            raise ConfigError(
                f"Only its client can fill in {quoted(spelt)}. Write the value or ${{VARIABLE}} in its place."
            )
        return spelt

    def _read(self, name: str, default: str = "", spelt: str = "") -> str:
        self.variables[name] = spelt
        return f"${{{name}{default}}}"


def _literal(text: str) -> str:
    """Escaped, so that `sayso.toml` takes none of it for a variable."""
    return text.replace("${", "$${")
