"""An agent that is built on a template, as the runtime and a supervisor use it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from langchain_core.messages import HumanMessage, SystemMessage

from sayso.agents import models
from sayso.agents.langgraph import running, tracers
from sayso.agents.models.roles import RoleModels
from sayso.agents.settings import TEMPLATES, AgentSettings, agent_info
from sayso.agents.templates import loop, prompts
from sayso.agents.templates.conversations import ConversationCache
from sayso.agents.templates.graphs import wired
from sayso.agents.templates.planning import PLAN
from sayso.agents.templates.summaries import last_answer
from sayso.agents.templates.task import AgentTask, first_state, template_change
from sayso.agents.templates.workers import Worker, as_tool, scope_below, tool_info
from sayso.errors import ConfigError, Invalid, quoted
from sayso.gate.gate import RunGate
from sayso.gate.proposals import AgentScope
from sayso.ledger import Ledger, calls
from sayso.ledger.messages import MAIN
from sayso.records import AgentInfo, Run, ToolInfo
from sayso.tools.loading import load_tools
from sayso.tools.tool import Tool


async def load(agent: AgentSettings, workers: Mapping[str, Worker], stack: AsyncExitStack) -> Worker:
    tools = await load_tools([*agent.tools, *map(as_tool, workers.values())], stack)
    if agent.template == "hybrid" and PLAN.name in tools:
        raise ConfigError(f"hybrid writes its plans with a tool called {quoted(PLAN.name)}. Rename yours.")
    below = [tool for worker in workers.values() for tool in _all_tools(worker.info)]
    agent.policy.verify([tool.info for tool in tools.values()], below)
    return TemplateAgent(agent, tools, workers)


def _all_tools(agent: AgentInfo) -> Iterator[ToolInfo]:
    yield from agent.tools
    for worker in agent.workers:
        yield tool_info(worker)
        yield from _all_tools(worker)


class TemplateAgent:
    def __init__(
        self, agent: AgentSettings, tools: Mapping[str, Tool], workers: Mapping[str, Worker]
    ) -> None:
        self._agent = agent
        self._workers = workers
        self._scope = AgentScope((agent.name,), (agent.policy,), tools)
        self._wired = wired(agent.template)
        roles = TEMPLATES[agent.template].roles
        self._models = RoleModels({role: agent.models.get(role, agent.model) for role in roles})
        self._prompts = {role: SystemMessage(prompts.system(agent, role)) for role in roles}
        self._cache = ConversationCache()

    @property
    def info(self) -> AgentInfo:
        described = dict(map(models.describe, self._models.specs.values()))
        tools = [tool.info for tool in self._scope.tools.values() if tool.kind != "worker"]
        workers = [worker.info for worker in self._workers.values()]
        return agent_info(self._agent, ", ".join(described), any(described.values()), tools, workers)

    def accept(self, input: Any, model: str | None) -> str:
        if not isinstance(input, str) or not input.strip():
            problem = "is empty" if isinstance(input, str) else f"must be text, not {type(input).__name__}"
            raise Invalid(
                f"input {problem}. Write what {quoted(self._agent.name)} should do.",
                fields={"input": problem},
            )
        self.connect(model)
        return input

    def connect(self, model: str | None) -> None:
        for role in self._models.specs:
            self._models.get(role, model)
        for worker in self._workers.values():
            worker.connect(model)

    def scope(self, path: Sequence[str]) -> AgentScope | None:
        if len(path) == 1:
            return self._scope
        worker = self._workers.get(path[1])
        return scope_below(self._scope, worker, path[1:]) if worker else None

    async def advance(self, gate: RunGate) -> tuple[str, bool | None]:
        return await self._do(gate, self._scope, gate.run.input, MAIN)

    async def work(self, gate: RunGate, scope: AgentScope, task: str, name: str) -> str:
        answer, passed = await self._do(gate, scope, task, name)
        return f"{prompts.NOT_PASSED}\n{answer}" if passed is False else answer

    async def _do(self, gate: RunGate, scope: AgentScope, text: str, name: str) -> tuple[str, bool | None]:
        """The answer to the task `text`, and whether the critic passed it."""
        conversation = await self._cache.open(gate, name)
        task = AgentTask(gate, scope, self._agent, self._models, self._prompts, self._cache, conversation)
        if gate.run.id not in conversation.starts:
            await loop.close_open_calls(task)
            conversation.append(task.record("user", text), HumanMessage(text))
            await gate.lease.flush()  # an abort during the first request must not lose what was asked
        start = first_state(gate.run.id, self._agent.template, task.start + 1)
        await tracers.as_one_chain(
            gate.run, self._agent.name, text, partial(self._wired.run, task, name, start)
        )
        written = conversation.records[task.start :]
        if (answer := last_answer(written)) is None:
            raise ConfigError(
                f"{quoted(self._agent.name)} ended with no answer. If its template has changed, put the old one "
                "back and resume the run. Otherwise start another."
            )
        return answer.content, written[-1].detail.get("passed")

    async def state(self, ledger: Ledger, thread: str) -> Any:
        return await running.read_state(self._wired.graph, ledger, thread, MAIN)

    async def obstacle(self, ledger: Ledger, run: Run, name: str = MAIN) -> str | None:
        state = await running.read_state(self._wired.graph, ledger, run.thread, name)
        if state.get("run") == run.id and (cause := template_change(self._agent, state)):
            return cause
        if cause := await running.obstacle(self._wired.graph, ledger, run, name):
            return cause
        for call in await ledger.read(partial(calls.unsettled, run=run.id)):
            if call.kind == "worker" and (call.parent or MAIN) == name:
                if (worker := self._workers.get(call.name)) is None:
                    return f"{quoted(self._agent.name)} no longer has the worker {quoted(call.name)}."
                if cause := await worker.obstacle(ledger, run, call.id):
                    return cause
        return None

    async def forget(self, thread: str) -> None:
        self._cache.forget(thread)
        for worker in self._workers.values():
            await worker.forget(thread)
