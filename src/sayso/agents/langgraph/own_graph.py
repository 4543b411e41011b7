"""Loads an agent whose graph is the user's own, and runs that graph until it pauses or ends."""

import json
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from pydantic import ValidationError

from sayso.agents import models
from sayso.agents.langgraph import callbacks, patches, questions, running
from sayso.agents.langgraph.input_output import InputOutput
from sayso.agents.langgraph.inspection import GraphContents, is_blocking
from sayso.agents.langgraph.resuming import LeftOff, tasks_of
from sayso.agents.langgraph.running import Graph
from sayso.agents.langgraph.saver import ActiveGraph
from sayso.agents.langgraph.snapshot import ROOT, Snapshot
from sayso.agents.langgraph.tasks import GraphTask
from sayso.agents.langgraph.tool_calls import PARALLEL
from sayso.agents.langgraph.transcript import Transcript, missing_results
from sayso.agents.models.roles import RoleModels
from sayso.agents.settings import AgentSettings, agent_info
from sayso.errors import ConfigError, Invalid, SaysoError, quoted
from sayso.gate.gate import RunGate
from sayso.gate.proposals import AgentScope, Paused
from sayso.ledger import Ledger, calls
from sayso.ledger.messages import MAIN
from sayso.records import AgentInfo, Run
from sayso.tools.loading import load_tools, to_tool
from sayso.tools.tool import Tool

MODEL = "sayso_model"
"""In `configurable`: the agent's model, or the run's, for a graph that leaves the choice to them."""

_DROPPED = (
    "The model wrote a call whose arguments are not a JSON object, so its client dropped the reply and nothing "
    "ran. Resume the run to ask again, or have the node call model.with_retry()."
)


async def load(agent: AgentSettings, stack: AsyncExitStack) -> "OwnGraph":
    contents = GraphContents.of(_compiled(agent.graph))
    if contents.has_prebuilt_agent and not agent.parallel:
        raise ConfigError("create_agent runs the calls of a reply at once, so parallel cannot be false.")
    loaded = OwnGraph(agent, contents, *await _load_tools(contents, stack))
    agent.policy.verify(loaded.info.tools)
    patches.install()
    return loaded


async def _load_tools(
    contents: GraphContents, stack: AsyncExitStack
) -> tuple[Mapping[str, Tool], list[Tool]]:
    """The tools by name, and the others: those in no toolbox, and those of one name with different parameters.

    A call always runs the tool of its own node. Without its tool at hand, an edit is checked against the pause.
    """
    boxes = contents.toolboxes
    by_name: dict[str, list[Tool]] = {}
    for _, tool in (each for box in boxes for each in box.local):
        variants = by_name.setdefault(tool.name, [])
        if all(each.schema != tool.schema for each in variants):
            variants.append(tool)
    servers = {id(server): server for box in boxes for server in box.servers}
    tools = await load_tools(
        [*(each[0] for each in by_name.values() if len(each) == 1), *servers.values()], stack
    )
    others = [tool for each in by_name.values() if len(each) > 1 for tool in each]
    for name, loose in {each.name: each for each in contents.loose_tools}.items():
        with suppress(ConfigError):  # it is raised again if a node does invoke the tool
            others += [] if name in by_name or name in tools else [to_tool(loose)]
    return tools, others


def _context(graph: Graph, given: Mapping[str, Any]) -> Any:
    """A thread's empty context stands for the schema's defaults, or for none if the schema requires a field."""
    if given or graph.context_schema is None:
        return dict(given) or None
    try:
        return graph.context_schema()
    except (TypeError, ValueError):
        return None


async def _left_off(gate: RunGate, scope: AgentScope, snapshot: Snapshot) -> LeftOff:
    if snapshot.run != gate.run.id:
        return LeftOff({}, [])
    stored = await gate.lease.read(partial(calls.keyed, run=gate.run.id))
    own = [each for each in stored if each.parent == scope.parent]
    snapshot.reopen_sent_calls(tasks_of(own))
    return LeftOff(snapshot.rows, own)


def _compiled(graph: Any) -> Graph:
    """The graph without any checkpointer of its own. The user's object is left as it is."""
    if isinstance(graph, Pregel):
        return graph.copy({"checkpointer": None})
    if not isinstance(graph, StateGraph):
        raise ConfigError(
            f"graph should be a LangGraph graph, compiled or not, and is a {type(graph).__name__}."
        )
    try:
        return graph.compile()
    except ValueError as error:
        raise ConfigError(f"its graph does not compile: {error}") from error


class OwnGraph:
    def __init__(
        self,
        agent: AgentSettings,
        contents: GraphContents,
        tools: Mapping[str, Tool],
        other_tools: list[Tool],
    ) -> None:
        self._agent, self._graph = agent, running.with_saver(contents.graphs[0], contents.graphs)
        keys = [key for box in contents.toolboxes for key in (box.messages_key, box.results_key)]
        self._io = InputOutput(self._graph, keys)
        self._scope = AgentScope((agent.name,), (agent.policy,), tools)
        self._other_tools = other_tools
        self._blocking = is_blocking(self._graph)
        self._models = RoleModels({"graph": agent.model})

    @property
    def info(self) -> AgentInfo:
        agent = self._agent
        model, offline = models.describe(agent.model) if agent.model is not None else (None, False)
        tools = [tool.info for tool in (*self._scope.tools.values(), *self._other_tools)]
        return agent_info(agent, model, offline, tools, workers=[])

    def accept(self, input: Any, model: str | None) -> Any:
        if model is not None and self._agent.model is None:
            problem = f"the graph of {quoted(self._agent.name)} picks its own models. Leave this out"
            raise Invalid(f"model: {problem}.", fields={"model": problem})
        self.connect(model)
        input = self._io.plain(input)
        self._io.input(input)
        return input

    def connect(self, model: str | None) -> Any:
        """The client of the agent's own model, if it has one."""
        return None if self._agent.model is None else self._models.get("graph", model)

    def scope(self, path: Sequence[str]) -> AgentScope | None:
        return self._scope if len(path) == 1 else None

    async def advance(self, gate: RunGate) -> tuple[Any, None]:
        return await self._run(gate, self._scope, gate.run.input, MAIN), None

    async def work(self, gate: RunGate, scope: AgentScope, task: str, name: str) -> str:
        try:
            self._io.input(task)
        except Invalid as error:  # the supervisor can put that right
            return f"This worker could not take the task: {error.message}"
        output = await self._run(gate, scope, task, name)
        return output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)

    async def state(self, ledger: Ledger, thread: str) -> Any:
        return await running.read_state(self._graph, ledger, thread, MAIN)

    async def obstacle(self, ledger: Ledger, run: Run, name: str = MAIN) -> str | None:
        return await running.obstacle(self._graph, ledger, run, name)

    async def forget(self, thread: str) -> None:
        """Nothing is kept outside the ledger."""

    async def _run(self, gate: RunGate, scope: AgentScope, input: Any, name: str) -> Any:
        graph, model = self._graph, self.connect(gate.run.model)
        active_graph = await running.begin(graph, gate, scope, name=name, eager=True)
        snapshot, answered = active_graph.snapshot, set[str]()
        if snapshot.run != gate.run.id:
            await self._close_open_calls(gate, active_graph)
        while True:
            transcript = await Transcript.open(gate, scope, name, self._io.message_keys)
            config: RunnableConfig = {
                "configurable": {MODEL: model, PARALLEL: self._agent.parallel},
                "callbacks": callbacks.handlers(gate, scope, offline=getattr(model, "offline", False)),
            }
            whole = GraphTask("graph", ROOT, await _left_off(gate, scope, snapshot))
            try:
                with whole.current():
                    state = await running.proceed(
                        active_graph,
                        self._io.input(input),
                        config,
                        context=_context(graph, gate.lease.thread.context),
                        watch=transcript.follow,
                        blocking=self._blocking,
                    )
                break
            except Paused:
                # The graph goes on at once if a question need not wait, as when it was answered meanwhile.
                before, answered = answered, await questions.ask(gate, scope, snapshot)
                if answered <= before:
                    raise
            except ValidationError as error:
                if models.is_unreadable(error):
                    raise SaysoError(_DROPPED, code="model_error") from None
                raise
        if any(snapshot.pending(ROOT)) and (due := (await active_graph.look()).next):
            raise SaysoError(
                f"The graph stopped in {quoted(due[0])} at an interrupt_before or interrupt_after, which asks "
                "nobody anything. Pause tools with the policy, or call interrupt() in a node.",
                code="stuck",
            )
        await whole.finish()
        written = [each for each in transcript.records if each.run == gate.run.id]
        return self._io.output(state, written, to_text=isinstance(input, str))

    async def _close_open_calls(self, gate: RunGate, active_graph: ActiveGraph) -> None:
        """Give a result to each call that the thread's last run, which was stopped, left in the messages."""
        snapshot = active_graph.snapshot
        if snapshot.run is None or not any(snapshot.pending(ROOT)) or len(self._io.message_keys) != 1:
            return
        snapshot.drop_tasks()
        [key] = self._io.message_keys
        held = (await active_graph.look()).values.get(key)
        if isinstance(held, list):
            results = await gate.ledger.read(partial(missing_results, run=snapshot.run, held=held))
            snapshot.set_list(key, held + results)
