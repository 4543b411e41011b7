"""Builds agents from the `[agents.NAME]` tables, importing their tools, graphs and models."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

from sayso.agents.agent import Agent
from sayso.config.external import is_external
from sayso.config.imports import imported
from sayso.config.policies import read_policy
from sayso.config.schema import AgentTable, ImportedModel
from sayso.config.section import Section
from sayso.errors import quoted, suggest
from sayso.limits import WORKER_DEPTH
from sayso.tools.mcp import McpServer


@dataclass(frozen=True, eq=False, kw_only=True)
class _AgentInFile(Agent):
    """An agent whose errors at load say where in the file it is."""

    section: Section = field(repr=False)

    async def load(self, stack: AsyncExitStack) -> Any:
        with self.section.naming_errors():
            return await super().load(stack)


class Agents:
    """Builds each agent once, when it is first needed. The keys of all are checked at the start."""

    def __init__(self, top: Section, server: Callable[[Section, str], McpServer]) -> None:
        self._top = top
        self._names = set(top["agents"].written or ())
        self._server = server
        self._built: dict[str, Agent] = {}
        for name in top["agents"].written or ():
            section = top["agents"][name]
            # Under a misspelt name, a policy would leave the agent that it was meant for unguarded.
            if not is_external(section) and section.read(AgentTable, fill_in=False).model_fields_set == {
                "policy"
            }:
                others = suggest(name, self._names - {name})
                external = "If it runs elsewhere, set external = true."
                raise section.error(f"has a policy, but no tools, workers or graph.{others} {external}")

    def get(self, name: str, above: tuple[str, ...] = ()) -> Agent:
        """`above` names the agents through whose `workers` this one was reached."""
        if name not in self._built:
            self._built[name] = self._build(name, (*above, name))
        return self._built[name]

    def _build(self, name: str, chain: tuple[str, ...]) -> Agent:
        section = self._top["agents"][name]
        table = section.read(AgentTable)
        settings: dict[str, Any] = table.model_dump(exclude_unset=True, exclude={"external"}) | {
            "tools": [tool for path in table.tools for tool in self._tools(section["tools"], path)],
            "workers": [self._worker(section["workers"], each, chain) for each in table.workers],
            "policy": read_policy(section["policy"]),
            "models": {role: _model(section["models"][role]) for role in table.models},
        }
        if table.graph is not None:
            settings["graph"] = imported(section["graph"], table.graph)
        if table.model is not None:
            settings["model"] = _model(section["model"])
        elif table.graph is None:
            settings["model"] = _model(self._top["model"])
        with section.naming_errors():
            return _AgentInFile(name, section=section, **settings)

    def _tools(self, section: Section, path: str) -> list[Any]:
        if path.startswith("mcp:"):
            return [self._server(section, path.removeprefix("mcp:"))]
        found = imported(section, path)
        return list(found) if isinstance(found, list | tuple) else [found]

    def _worker(self, section: Section, name: str, above: tuple[str, ...]) -> Agent:
        if name not in self._names:
            raise section.error(f"there is no agent named {quoted(name)}.{suggest(name, self._names)}")
        if is_external(self._top["agents"][name]):
            raise section.error(f"{quoted(name)} is external, so sayso cannot hand work over to it.")
        if name in above:
            cycle = " → ".join((*above[above.index(name) :], name))
            raise section.error(f"{cycle} is a cycle. Remove one of its hand-overs.")
        if len(above) > WORKER_DEPTH:
            raise section.error(f"workers nest more than {WORKER_DEPTH} deep. Flatten the team.")
        return self.get(name, above)


def _model(section: Section) -> Any:
    if isinstance(section.written, dict) and "import" in section.written:
        section.read(ImportedModel)
        return imported(section["import"], section["import"].value)
    return section.value
