"""From the `agents` tables to agents."""

import inspect
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

from sayso.agents.agent import Agent
from sayso.config.imports import imported
from sayso.config.policies import read_policy
from sayso.config.section import Section
from sayso.errors import quoted, suggest
from sayso.limits import WORKER_DEPTH
from sayso.tools.mcp import McpServer


@dataclass(frozen=True, eq=False, kw_only=True)
class _Placed(Agent):
    """An agent whose errors at load say where in the file it is."""

    section: Section = field(repr=False)

    async def load(self, stack: AsyncExitStack) -> Any:
        with self.section.blamed():
            return await super().load(stack)


def table_of(top: Section, name: str) -> Section:
    """An agent's table, with its keys checked."""
    section = top.table("agents").table(name)
    section.allow(inspect.signature(Agent).parameters.keys() - {"name"})
    return section


class Agents:
    """Builds each agent once, when it is first needed. The keys of all are checked at once."""

    def __init__(self, top: Section, server: Callable[[Section, str, str], McpServer]) -> None:
        self._top = top
        self._tables = top.table("agents")
        self._server = server
        self._built: dict[str, Agent] = {}
        for name in self._tables:
            section = table_of(top, name)
            # Under a misspelt name, a policy would leave the agent that it was meant for unguarded.
            if list(section) == ["policy"]:
                others = suggest(name, set(self._tables) - {name})
                raise section.error("", f"has a policy, but no tools, workers or graph.{others}")

    def get(self, name: str, above: tuple[str, ...] = ()) -> Agent:
        if name not in self._built:
            section = self._tables.table(name)
            settings = section.settings(but=("tools", "workers", "policy"))
            if "tools" in section:
                settings["tools"] = [
                    tool for path in section.texts("tools") for tool in self._tools(section, path)
                ]
            if "workers" in section:
                settings["workers"] = [
                    self._worker(section, each, (*above, name)) for each in section.texts("workers")
                ]
            if "policy" in section:
                settings["policy"] = read_policy(section.table("policy"))
            if (graph := section.text("graph")) is not None:
                settings["graph"] = imported(section, "graph", graph)
            if "model" in section:
                settings["model"] = _model(section, "model")
            elif "model" in self._top and graph is None:
                settings["model"] = _model(self._top, "model")
            if "models" in section:
                roles = section.table("models")
                settings["models"] = {role: _model(roles, role) for role in roles}
            with section.blamed():
                self._built[name] = _Placed(name, section=section, **settings)
        return self._built[name]

    def _tools(self, section: Section, path: str) -> list[Any]:
        if path.startswith("mcp:"):
            return [self._server(section, "tools", path.removeprefix("mcp:"))]
        found = imported(section, "tools", path)
        return list(found) if isinstance(found, list | tuple) else [found]

    def _worker(self, section: Section, name: str, above: tuple[str, ...]) -> Agent:
        if name not in self._tables:
            raise section.error(
                "workers", f"there is no agent named {quoted(name)}.{suggest(name, self._tables)}"
            )
        if name in above:
            cycle = " → ".join((*above[above.index(name) :], name))
            raise section.error("workers", f"{cycle} is a cycle. Remove one of its hand-overs.")
        if len(above) > WORKER_DEPTH:
            raise section.error("workers", f"workers nest more than {WORKER_DEPTH} deep. Flatten the team.")
        return self.get(name, above)


def _model(section: Section, key: str) -> Any:
    if not isinstance(section.values[key], dict):
        return section.text(key)
    table = section.table(key)
    if (path := table.text("import")) is None:
        return table.settings()
    table.allow(["import"])
    return imported(table, "import", path)
