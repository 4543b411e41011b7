"""Reads `sayso.toml`. Each part is checked, imported and built only when a command asks for it."""

import os
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from sayso.config.external import is_external, read_external
from sayso.config.imports import imported
from sayso.config.policies import read_policy
from sayso.config.schema import AgentTable, GatewayTable, McpTable, NotifyTable, TopLevel
from sayso.config.section import Section
from sayso.errors import NotFound, quoted, suggest
from sayso.gate.external_agent import ExternalAgent
from sayso.policy import Policy
from sayso.runtime import defaults
from sayso.runtime.engine import parse_engine

if TYPE_CHECKING:
    from sayso.agents.agent import Agent
    from sayso.config.agents import Agents
    from sayso.gateway import Gateway
    from sayso.notify import Notify
    from sayso.runtime import Runtime
    from sayso.runtime.runner import Reach
    from sayso.tools.mcp import McpServer


class Config:
    """The settings in `file` or, with none, the bundled examples. `db` overrides their ledger."""

    def __init__(self, file: Path | None, *, db: str | None = None) -> None:
        self.file = file
        self._db = db
        self._top = Section.of_file(file) if file else Section(Path(), {})
        self._written = self._top.read(TopLevel, fill_in=False)
        self._servers: dict[str, McpServer] = {}
        for key in ("agents", "model", "notify", "people"):
            if {"app", key} <= self._written.model_fields_set:
                raise self._top[key].error("has no effect beside app. Give it to the Runtime in Python.")

    @cached_property
    def db(self) -> str:
        """The ledger's URL or path."""
        if self._db:
            return self._db
        if self.file is None:
            return defaults.ledger()
        if (written := self._top["db"].value) is not None and not written.strip():
            raise self._top["db"].error("is empty. Name a file or a URL, or leave it out.")
        if written is None:
            return str((self._app and self._app.db) or defaults.ledger_beside(self.file))
        local = _sqlite_file(written)
        return written if local is None else str(self._folder / local)

    @cached_property
    def engine(self) -> str | None:
        """The URL of the Temporal service, if there is one. `SAYSO_ENGINE` comes before the file."""
        if given := defaults.engine():
            parse_engine(given)
            return given
        if (written := self._top["engine"].value) is None:
            return self._app.engine if self._app else None
        with self.naming_errors("engine"):
            parse_engine(written)
        return str(written)

    @cached_property
    def origin(self) -> str:
        """What tells these agents from others of the same name in the same ledger."""
        if self.file is None:
            from sayso import examples

            return examples.ORIGIN
        if written := self._top["origin"].value:
            return str(written)
        if self._app:
            # With no ledger of its own, a Runtime names the script that it runs in, and here that is sayso.
            return "python" if self._app.origin.startswith("python:") else self._app.origin
        if (ledger := _sqlite_file(self.db)) is None:
            return self.file.name
        home = ledger.resolve().parent
        project = home.parent if home.name == ".sayso" else home
        return Path(os.path.relpath(self.file.resolve(), project)).as_posix()

    @property
    def names(self) -> list[str]:
        """The names of the agents."""
        return list(self._written.agents if self._built_in_python is None else self._built_in_python)

    @property
    def policy_tables(self) -> dict[str, str]:
        """The table that holds each agent's policy and the gateway's, or "" for one that is built in Python."""
        in_file = self._built_in_python is None
        gateway = {} if self._written.gateway is None else {"gateway": "gateway.policy"}
        return gateway | {name: f"agents.{name}.policy" if in_file else "" for name in self.names}

    def has_implied_policy(self, name: str) -> bool:
        """Whether this is a gateway with no policy in the file. It asks about everything only until it gets one."""
        gateway = self._written.gateway if name == "gateway" and name not in self.names else None
        return gateway is not None and self._top["gateway"]["policy"].value is None

    def agent(self, name: str) -> "Agent | ExternalAgent":
        self._require(name)
        if self._built_in_python is not None:
            return self._built_in_python[name]
        section = self._top["agents"][name]
        return read_external(name, section) if is_external(section) else self._agents.get(name)

    def policy(self, name: str) -> Policy:
        """An agent's policy, or the gateway's. For an agent of the file, neither tools nor model are imported."""
        if name == "gateway" and name not in self.names and self.gateway:
            return self.gateway.policy
        self._require(name)
        section = self._top["agents"][name]
        if self._built_in_python is not None or is_external(section):
            return self.agent(name).policy
        section.read(AgentTable, fill_in=False)
        return read_policy(section["policy"])

    def runtime(self, only: str | None = None, *, advance: "Reach" = "all") -> "Runtime":
        """A Runtime, to be opened. With `only`, no other agent of the file is imported or connected."""
        from sayso.runtime import Runtime

        if only is not None:
            self._require(only)
        if app := self._app:
            app.db, app.engine, app.origin, app.advance = self.db, self.engine, self.origin, advance
            return app
        agents = [self.agent(name) for name in (self.names if only is None else [only])]
        db, engine, notify, people = self.db, self.engine, self.notify, self._top["people"].value
        with self._top.naming_errors() if people else nullcontext():
            return Runtime(
                agents,
                db=db,
                engine=engine,
                origin=self.origin,
                notify=notify,
                people=people,
                advance=advance,
            )

    @cached_property
    def notify(self) -> "Notify | None":
        if self._written.notify is None:
            return None
        from sayso.notify import Notify
        from sayso.slack import Slack

        section = self._top["notify"]
        settings = section.read(NotifyTable).model_dump(exclude_unset=True)
        settings.setdefault("console", self._top["server"]["url"].value)
        if "slack" in settings:
            with section["slack"].naming_errors():
                settings["slack"] = Slack(**settings["slack"])
        with section.naming_errors():
            return Notify(**settings)

    @property
    def server(self) -> dict[str, Any]:
        """The `server` table, unchecked."""
        return self._top["server"].value or {}

    @cached_property
    def gateway(self) -> "Gateway | None":
        if self._written.gateway is None:
            return None
        from sayso.gateway import Gateway

        section = self._top["gateway"]
        table = section.read(GatewayTable)
        settings = table.model_dump(exclude_unset=True)
        settings["servers"] = [self._mcp(section["servers"], name) for name in table.servers]
        if table.policy is not None:
            settings["policy"] = read_policy(section["policy"])
        with section.naming_errors():
            return Gateway(**settings, origin=self.origin)

    @property
    def servers(self) -> "list[McpServer]":
        """Every MCP server of the file, used or not."""
        return [self._mcp(self._top["mcp"], name) for name in self._written.mcp]

    def naming_errors(self, key: str) -> AbstractContextManager[None]:
        """Put the file and this dotted key before the message of any error that the block raises."""
        return self._top[key].naming_errors() if self.file else nullcontext()

    @property
    def _folder(self) -> Path:
        return self._top.file.resolve().parent

    @cached_property
    def _app(self) -> "Runtime | None":
        if (path := self._top["app"].value) is None:
            return None
        from sayso.runtime import Runtime

        app = imported(self._top["app"], path)
        if not isinstance(app, Runtime):
            raise self._top["app"].error(f"{quoted(path)} is a {type(app).__name__}. Name a sayso.Runtime.")
        return app

    @cached_property
    def _built_in_python(self) -> "dict[str, Agent | ExternalAgent] | None":
        """The agents, if they were built in Python."""
        if self.file is None:
            from sayso import examples

            return {agent.name: agent for agent in examples.agents()}
        if self._app is None:
            return None
        from sayso.runtime import agents_of

        return {agent.name: cast("Agent", agent) for agent in agents_of(self._app)}

    @cached_property
    def _agents(self) -> "Agents":
        from sayso.config.agents import Agents

        return Agents(self._top, self._mcp)

    def _require(self, name: str) -> None:
        if name not in self.names:
            where = f"in {self.file}" if self.file else "among the bundled examples, and no sayso.toml here"
            raise NotFound(f"There is no agent named {quoted(name)} {where}.{suggest(name, self.names)}")

    def _mcp(self, named_in: Section, name: str) -> "McpServer":
        """One object for each server, so that all who use it share its connection."""
        from sayso.tools.mcp import McpServer

        if name not in self._written.mcp:
            raise named_in.error(f"there is no [mcp.{name}] table.{suggest(name, self._written.mcp)}")
        if name not in self._servers:
            section = self._top["mcp"][name]
            table = section.read(McpTable)
            settings = table.model_dump(exclude_unset=True)
            if table.command is not None:
                settings["cwd"] = self._folder / Path(table.cwd).expanduser()
            with section.naming_errors():
                self._servers[name] = McpServer(name, **settings)
        return self._servers[name]


def _sqlite_file(db: str) -> Path | None:
    scheme, separator, rest = db.strip().partition("://")
    if separator and not scheme.lower().startswith("sqlite"):
        return None
    path = rest.removeprefix("/") if separator else scheme
    return None if path in ("", ":memory:") else Path(path).expanduser()
