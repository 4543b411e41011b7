"""The model of each of an agent's roles, with its tools bound."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import is_
from typing import Any

from langchain_core.language_models import BaseChatModel

from sayso.agents.models.providers import describe, resolve
from sayso.errors import ConfigError, quoted
from sayso.tools.tool import Tool


class RoleModels:
    """Makes each client on first use, so that an agent loads, and can be checked, without its keys."""

    def __init__(self, specs: Mapping[str, Any]) -> None:
        self.specs = specs
        self._named = lru_cache(maxsize=8)(resolve)
        self._of_role = lru_cache(lambda role: resolve(specs[role]))
        self._bound: dict[str, tuple[Sequence[object], Any]] = {}

    def get(self, role: str, override: str | None, tools: Sequence[Tool] = ()) -> Any:
        """The tools are bound once, and again only if the model changes or an MCP server changes a tool."""
        spec = override or self.specs[role]
        model = self._named(spec) if isinstance(spec, str) else self._of_role(role)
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
        name, _ = describe(model)
        raise ConfigError(f"The model {quoted(name)} cannot call tools. Choose one that can.") from None
