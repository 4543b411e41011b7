"""From a table of nodes and their exits to a LangGraph graph."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any, TypeAlias

from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from sayso.agents.checkpoints import Saver, pausing
from sayso.agents.templates.job import Job, Progress, changed
from sayso.errors import SaysoError

Exit: TypeAlias = tuple[str, Progress]
"""How a node came out, and what it changes in the state."""
Node: TypeAlias = Callable[[Job, Progress], Awaitable[Exit]]
Wiring: TypeAlias = Mapping[str, tuple[Node, Mapping[str, str]]]
"""By name, each node with the node that each of its exits leads to. The first is the start."""
Graph: TypeAlias = CompiledStateGraph[Progress, None, Progress, Progress]

STRIDE = 10
"""The most nodes that run between two checkpoints."""


def wire(wiring: Wiring, replayable: Collection[Callable[..., Any]]) -> Graph:
    """A step of LangGraph costs more than a node does, so a `replayable` node runs the next such one itself.

    Those are nodes that, run again from an older checkpoint, find all they did in the ledger and pass at once.
    """
    quick = {name for name, (node, _) in wiring.items() if getattr(node, "func", node) in replayable}
    graph = StateGraph(Progress)
    graph.add_edge(START, next(iter(wiring)))
    for name, (_, exits) in wiring.items():
        labels = {to: " or ".join(each for each in exits if exits[each] == to) for to in exits.values()}
        graph.add_node(name, _from(name, wiring, quick if name in quick else ()), destinations=labels)
    return graph.compile(checkpointer=Saver())


def _from(first: str, wiring: Wiring, quick: Collection[str]) -> Any:
    async def run(state: Progress, config: RunnableConfig) -> Command[str]:
        job: Job = config["configurable"]["job"]
        if cause := changed(job.agent, state):
            raise SaysoError(cause, code="graph_changed")
        name, update = first, Progress()
        for _ in range(STRIDE):
            node, exits = wiring[name]
            exit, change = await pausing(node(job, state | update))
            name, update = exits[exit], update | change
            if name not in quick:
                break
        return Command(goto=name, update=update)

    return run
