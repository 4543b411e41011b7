"""From a table of nodes and their exits to a LangGraph graph, and a job's way through it."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import partial
from typing import Any, TypeAlias, cast

from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph
from langgraph.types import Command

from sayso.agents.langgraph import running
from sayso.agents.langgraph.saver import Saver, active
from sayso.agents.langgraph.snapshot import ROOT
from sayso.agents.templates.job import Job, Progress, changed
from sayso.errors import SaysoError

Exit: TypeAlias = tuple[str, Progress]
"""How a node came out, and what it changes in the state."""
Node: TypeAlias = Callable[[Job, Progress], Awaitable[Exit]]
Wiring: TypeAlias = Mapping[str, tuple[Node, Mapping[str, str]]]
"""By name, each node with the node that each of its exits leads to. The first is the start."""

STRIDE = 20
"""The most nodes that run between two checkpoints."""


class Wired:
    """A step of LangGraph costs more than a node does, so one step takes a stride over several `replayable` nodes.

    Those are nodes that, run again from an older checkpoint, find all they did in the ledger and pass at once.
    """

    def __init__(self, wiring: Wiring, replayable: Collection[Callable[..., Any]]) -> None:
        self._wiring = wiring
        self._quick = {
            name for name, (node, _) in wiring.items() if getattr(node, "func", node) in replayable
        }
        graph = StateGraph(Progress)
        graph.add_edge(START, next(iter(wiring)))
        for name, (_, exits) in wiring.items():
            labels = {to: " or ".join(each for each in exits if exits[each] == to) for to in exits.values()}
            graph.add_node(name, partial(self._step, name), destinations=labels)
        self.graph = graph.compile(checkpointer=Saver())

    async def run(self, job: Job, start: Progress) -> None:
        """Take the job from its checkpoint, or from `start` if it has none, to its end. Or raise `Paused`."""
        active_graph = await running.begin(self.graph, job.gate, job.scope, name=job.lane.name, eager=False)
        if (snapshot := active_graph.snapshot).run == job.gate.run.id:
            # A stride that pauses again leaves the checkpoint as it is, so LangGraph has nothing to do for it.
            for name in self._quick.intersection(snapshot.pending(ROOT)):
                with active_graph.entered():
                    await self._stride(name, job, cast(Progress, snapshot.values(start)))
        await running.proceed(self.graph, active_graph, start, {"configurable": {"job": job}})

    async def _step(self, name: str, state: Progress, config: RunnableConfig) -> Command[str]:
        with active().entered():  # which keeps LangGraph's config from models and tools, here as above
            return await running.pausing(self._stride(name, config["configurable"]["job"], state))

    async def _stride(self, name: str, job: Job, state: Progress) -> Command[str]:
        if cause := changed(job.agent, state):
            raise SaysoError(cause, code="graph_changed")
        update = Progress()
        for _ in range(STRIDE if name in self._quick else 1):
            node, exits = self._wiring[name]
            exit, change = await node(job, state | update)
            name, update = exits[exit], update | change
            if name not in self._quick:
                break
        return Command(goto=name, update=update)
