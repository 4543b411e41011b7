"""Runs a template's nodes as a LangGraph graph, several nodes to one LangGraph step where that is safe.

Entering and leaving a step costs more than a node does. A *replayable* node is one that, run again from an older
checkpoint, finds all that it did in the ledger. Such nodes are called directly, one after another, in a *stride*.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import partial
from typing import Any, Protocol, TypeAlias

from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph
from langgraph.types import Command

from sayso.agents.langgraph import running
from sayso.agents.langgraph.saver import active
from sayso.agents.langgraph.snapshot import ROOT
from sayso.gate.gate import RunGate
from sayso.gate.proposals import AgentScope

Node: TypeAlias = Callable[[Any, Any], Awaitable[tuple[str, Any]]]
"""Takes the task and the state. Returns the name of its exit, and what it changes in the state."""
Wiring: TypeAlias = Mapping[str, tuple[Node, Mapping[str, str]]]
"""By name, each node with the node that each of its exits leads to. The first is the start."""

STRIDE = 20
"""The most nodes that run between two checkpoints."""


class Task(Protocol):
    gate: RunGate
    scope: AgentScope

    def check(self, state: Any) -> None:
        """Raise if the task cannot go on from this state."""


class StridingGraph:
    def __init__(self, state: type[Any], wiring: Wiring, replayable: Collection[Callable[..., Any]]) -> None:
        self._wiring = wiring
        self._replayable = {
            name for name, (node, _) in wiring.items() if getattr(node, "func", node) in replayable
        }
        graph = StateGraph(state).add_edge(START, next(iter(wiring)))
        for name, (_, exits) in wiring.items():
            labels = {to: " or ".join(each for each in exits if exits[each] == to) for to in exits.values()}
            graph.add_node(name, partial(self._step, name), destinations=labels)
        self.graph = running.with_saver(graph.compile())

    async def run(self, task: Task, name: str, start: Any) -> None:
        """Go from the checkpoint stored under `name`, or else from `start`, to the end. Or raise `Paused`."""
        active_graph = await running.begin(self.graph, task.gate, task.scope, name=name, eager=False)
        if (snapshot := active_graph.snapshot).run == task.gate.run.id:
            # A stride that pauses again leaves the checkpoint as it is, so LangGraph has nothing to do for it.
            for node in self._replayable.intersection(snapshot.pending(ROOT)):
                with active_graph.entered():
                    await self._stride(node, task, snapshot.values(start))
        await running.proceed(active_graph, start, {"configurable": {"task": task}})

    async def _step(self, name: str, state: Any, config: RunnableConfig) -> Command[str]:
        with active().entered():  # which keeps LangGraph's config from models and tools, here as above
            return await running.pausing(self._stride(name, config["configurable"]["task"], state))

    async def _stride(self, name: str, task: Task, state: Any) -> Command[str]:
        task.check(state)
        update: dict[str, Any] = {}
        for _ in range(STRIDE if name in self._replayable else 1):
            node, exits = self._wiring[name]
            exit, change = await node(task, state | update)
            name, update = exits[exit], update | change
            if name not in self._replayable:
                break
        return Command(goto=name, update=update)
