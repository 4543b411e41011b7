"""`sayso check --live`: sends each model one small request, with the tools that a run would offer it."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from langchain_core.messages import HumanMessage

from sayso.agents.agent import Agent
from sayso.agents.models import describe, failures, resolve
from sayso.agents.models.requests import options_for, send
from sayso.agents.models.roles import BoundModel
from sayso.agents.settings import TEMPLATES, Model
from sayso.agents.templates.planning import OFFERED_PLAN
from sayso.agents.templates.workers import tool_info
from sayso.errors import ConfigError
from sayso.gate.external_agent import ExternalAgent
from sayso.records import AgentInfo, Record, ToolInfo

_QUESTION = "This is a test of the connection. Call no tool, and reply with the one word OK."
_ROLES_WITH_TOOLS = ("agent", "executor", "supervisor")
_AT_ONCE = 4


class ModelCheck(Record):
    """What came of the request to one model of one agent."""

    path: list[str]
    model: str
    tools: int
    offline: bool = False
    """It is no language model, so it was not asked."""
    error: str | None = None


class _Use(NamedTuple):
    path: list[str]
    model: Model
    tools: list[ToolInfo]


async def ask_models(agents: Sequence[tuple[Agent | ExternalAgent, AgentInfo]]) -> list[ModelCheck]:
    """Nothing is tried again, and a call in a reply is ignored."""
    turns = asyncio.Semaphore(_AT_ONCE)

    async def check(use: _Use) -> ModelCheck:
        name, offline = describe(use.model)
        async with turns:
            error = None if offline else await _error_of(use)
        return ModelCheck(path=use.path, model=name, tools=len(use.tools), offline=offline, error=error)

    uses = [use for agent, info in agents if isinstance(agent, Agent) for use in _uses(agent, info, [])]
    return await asyncio.gather(*map(check, uses))


def _uses(agent: Agent, info: AgentInfo, above: list[str]) -> Iterator[_Use]:
    """Each model of the agent and its workers. One that has several roles is asked once, with tools if any has them."""
    path = [*above, agent.name]
    tools = [*info.tools, *map(tool_info, info.workers)]
    if agent.template == "hybrid":
        tools.append(OFFERED_PLAN.info)
    tools = list({tool.name: tool for tool in tools}.values())  # two nodes of a graph may share a name
    asked: list[Model] = []
    for role in sorted(TEMPLATES[agent.template].roles, key=lambda role: role not in _ROLES_WITH_TOOLS):
        model = agent.models.get(role, agent.model)
        if model is not None and model not in asked:
            asked.append(model)
            yield _Use(path, model, tools if role in _ROLES_WITH_TOOLS else [])
    for worker, below in zip(agent.workers, info.workers, strict=True):
        yield from _uses(worker, below, path)


async def _error_of(use: _Use) -> str | None:
    try:
        model = BoundModel(resolve(use.model), use.tools)
    except ConfigError as error:
        return error.message
    try:
        await send(model, [HumanMessage(_QUESTION)], **options_for(model))
    except Exception as error:
        return failures.cause(error, model.client)
    return None


def report(checks: Sequence[ModelCheck]) -> Iterator[str]:
    for each in checks:
        tools = f", with {each.tools} tool{'s' * (each.tools != 1)}" if each.tools else ""
        outcome = "is offline, so it was not asked." if each.offline else f"answers{tools}."
        yield f"{' > '.join(each.path)}: {each.model} {f'FAILED. {each.error}' if each.error else outcome}"
    if not checks:
        yield "No agent names a model, so none was asked."
