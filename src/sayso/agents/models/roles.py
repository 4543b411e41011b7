"""The model of each of an agent's roles, with its tools in the form that its provider takes."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import is_
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable

from sayso.agents.models.dialects import Dialect, dialect_of, timeout_in
from sayso.agents.models.names import alias
from sayso.agents.models.providers import describe, resolve
from sayso.agents.models.schemas import adapt
from sayso.errors import ConfigError, quoted
from sayso.records import ToolInfo
from sayso.tools.tool import Tool


class BoundModel:
    """A client with its tools, and all else about it that is worked out once and not for each request."""

    def __init__(self, client: BaseChatModel, tools: Sequence[Tool | ToolInfo] = ()) -> None:
        self.client = client
        self.name, self.offline = describe(client)
        self.dialect = dialect_of(client)
        self.timeout = timeout_in(vars(client))
        self.always_streams = self.dialect == "ollama" or bool(getattr(client, "streaming", False))
        self.has_tools = bool(tools)
        self._real_names: dict[str, str] = {}
        for tool in tools:
            if (other := self._real_names.setdefault(alias(tool.name), tool.name)) != tool.name:
                raise ConfigError(
                    f"A model could not tell the tools {quoted(other)} and {quoted(tool.name)} apart. Rename one."
                )
        self.runnable: Runnable[Any, Any] = client
        if tools:
            try:
                self.runnable = client.bind_tools([_definition(tool, self.dialect) for tool in tools])
            except NotImplementedError:
                raise ConfigError(
                    f"The model {quoted(self.name)} cannot call tools. Choose one that can."
                ) from None

    @property
    def thinking(self) -> dict[str, Any]:
        """A Claude client's `thinking` setting. The models that bind their thinking are adaptive by default."""
        settings = vars(self.client)
        given = settings.get("thinking") or (settings.get("model_kwargs") or {}).get("thinking")
        return {"type": "adaptive", **(given if isinstance(given, dict) else {})}

    def real_name(self, name: str) -> str:
        """The tool that the model means by `name`."""
        return self._real_names.get(name, name)


def _definition(tool: Tool | ToolInfo, dialect: Dialect | None) -> dict[str, Any]:
    name, description = alias(tool.name), tool.description
    parameters = adapt(tool.schema, dialect)
    if name != tool.name:  # prompts, plans and reviewers use the real name
        description = f"This is the tool {tool.name}. {description}"
    if dialect == "ollama" and (remark := parameters.get("description")):  # its client would drop this
        description = f"{description} {remark}"
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


class RoleModels:
    """Makes each client on first use, so that an agent loads, and can be checked, without its keys."""

    def __init__(self, specs: Mapping[str, Any]) -> None:
        self.specs = specs
        self._named = lru_cache(maxsize=8)(resolve)
        self._of_role = lru_cache(lambda role: resolve(specs[role]))
        self._bound: dict[str, tuple[Sequence[object], BoundModel]] = {}

    def get(self, role: str, override: str | None) -> BaseChatModel:
        """The role's client, or that of the model which a run names in its place."""
        spec = override or self.specs[role]
        return self._named(spec) if isinstance(spec, str) else self._of_role(role)

    def bound(self, role: str, override: str | None, tools: Sequence[Tool]) -> BoundModel:
        """The tools are bound once, and again only if the model changes or an MCP server changes a tool."""
        client = self.get(role, override)
        parts = client, *tools
        before, bound = self._bound.get(role, ((), None))
        if bound is None or len(before) != len(parts) or not all(map(is_, before, parts)):
            bound = BoundModel(client, tools)
            self._bound[role] = parts, bound
        return bound
