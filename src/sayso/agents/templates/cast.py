"""Which model plays each role of an agent, and with what prompt and tools."""

from collections.abc import Sequence
from functools import lru_cache
from operator import is_
from typing import TYPE_CHECKING, Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage

from sayso.agents import models
from sayso.agents.templates import TEMPLATES, prompts
from sayso.errors import ConfigError, quoted
from sayso.tools.tool import Tool

if TYPE_CHECKING:
    from sayso.agents.agent import Agent


class Cast:
    """Models are made on first use, so that an agent loads, and can be checked, without its keys."""

    def __init__(self, agent: "Agent") -> None:
        roles = TEMPLATES[agent.template].roles
        self.specs: dict[str, Any] = {role: agent.models.get(role, agent.model) for role in roles}
        self.prompts = {role: SystemMessage(prompts.system(agent, role)) for role in roles}
        self._models: dict[str, BaseChatModel] = {}
        self._named = lru_cache(maxsize=8)(models.resolve)
        self._bound: dict[str, tuple[Sequence[object], Any]] = {}

    def model(self, role: str, override: str | None) -> BaseChatModel:
        spec = override or self.specs[role]
        if isinstance(spec, str):
            return self._named(spec)
        if role not in self._models:
            self._models[role] = models.resolve(spec)
        return self._models[role]

    def with_tools(self, role: str, override: str | None, tools: Sequence[Tool]) -> Any:
        """Bound once, and again only if the model changes or an MCP server changes a tool."""
        model = self.model(role, override)
        if not tools:
            return model
        parts = model, *tools
        before, bound = self._bound.get(role, ((), None))
        if len(before) != len(parts) or not all(map(is_, before, parts)):
            bound = _bind(model, tools)
            self._bound[role] = parts, bound
        return bound


def _bind(model: BaseChatModel, tools: Sequence[Tool]) -> Any:
    functions = (
        {"name": each.name, "description": each.description, "parameters": each.schema} for each in tools
    )
    try:
        return model.bind_tools([{"type": "function", "function": each} for each in functions])
    except NotImplementedError:
        name, _ = models.describe(model)
        raise ConfigError(f"The model {quoted(name)} cannot call tools. Choose one that can.") from None
