"""From a table of nodes and their exits to a LangGraph graph."""

from collections.abc import Awaitable, Callable, Mapping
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


def wire(wiring: Wiring) -> Graph:
    graph = StateGraph(Progress)
    graph.add_edge(START, next(iter(wiring)))
    for name, (node, exits) in wiring.items():
        labels = {to: " or ".join(each for each in exits if exits[each] == to) for to in exits.values()}
        graph.add_node(name, _following(node, exits), destinations=labels)
    return graph.compile(checkpointer=Saver())


def _following(node: Node, exits: Mapping[str, str]) -> Any:
    async def run(state: Progress, config: RunnableConfig) -> Command[str]:
        job: Job = config["configurable"]["job"]
        if cause := changed(job.agent, state):
            raise SaysoError(cause, code="graph_changed")
        exit, update = await pausing(node(job, state))
        return Command(goto=exits[exit], update=update)

    return run
