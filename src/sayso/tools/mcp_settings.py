"""The settings of an MCP server: where it is, and how long to wait for it."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from sayso.errors import ConfigError, quoted


@dataclass(frozen=True)
class McpSettings:
    name: str
    _: KW_ONLY
    command: str | None = None
    args: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Added to a few safe variables such as PATH and HOME. The server sees no others."""
    cwd: str | os.PathLike[str] | None = None
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    timeout: float = 300
    """Seconds that one call may take. Past them, its outcome is unknown."""
    start_timeout: float = 60
    """Seconds that the server has to start and list its tools."""
    prefix: str = ""
    """Put before the name of each tool, to tell it from another of that name."""
    roots: bool = False
    """Whether a gateway over stdio tells this server its client's roots, which can replace its folders."""

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise ConfigError(f"MCP server {quoted(self.name)}: {problem}.")

    def _problem(self) -> str | None:
        if not isinstance(self.name, str) or not re.fullmatch(r"[\w.-]+", self.name):
            return "its name may hold only letters, digits and _ . -"
        if bool(self.command) == bool(self.url):
            return "give either a command or a url"
        if not isinstance(self.command or self.url, str):
            return "its command or url must be text"
        if self.url and not self.url.lower().startswith(("http://", "https://")):
            return "url must start with http:// or https://"
        if self.url and (self.args or self.env):
            return "args and env go with a command; a url takes headers"
        if self.command and self.headers:
            return "headers go with a url; a command takes env"
        if not isinstance(self.args, list | tuple) or not all(
            isinstance(each, str | os.PathLike) for each in self.args
        ):
            return 'args must be a list of strings, such as ["--port", "80"]'
        for key, table in (("env", self.env), ("headers", self.headers)):
            if not isinstance(table, Mapping) or not all(
                isinstance(each, str) for each in (*table, *table.values())
            ):
                return f"{key} must map names to strings"
        for key, seconds in (("timeout", self.timeout), ("start_timeout", self.start_timeout)):
            if type(seconds) not in (int, float) or not seconds > 0:
                return f"{key} must be a number of seconds above 0"
        if not isinstance(self.prefix, str) or not re.fullmatch(r"[\w.-]*", self.prefix):
            return "prefix may hold only letters, digits and _ . -"
        if not isinstance(self.roots, bool):
            return "roots must be true or false"
        return None
