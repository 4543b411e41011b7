"""Runs a LangGraph graph as part of a run, from the checkpoint that the ledger holds for it."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar, cast

from langchain_core.runnables import RunnableConfig
from langgraph._internal._serde import build_serde_allowlist
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import GraphInterrupt
from langgraph.pregel import Pregel
from langgraph.types import Interrupt

from sayso.agents.langgraph.saver import CONTEXT, ActiveGraph, Saver, current
from sayso.agents.langgraph.snapshot import Snapshot
from sayso.errors import SaysoError, quoted
from sayso.gate.gate import RunGate
from sayso.gate.proposals import AgentScope, Paused
from sayso.ledger import Ledger, checkpoints
from sayso.records import Run

T = TypeVar("T")
Graph = Pregel[Any, Any, Any, Any]

AT_GATE = "sayso"
"""The id of the interrupt that stands for a pause. It is never resumed with a value: the ledger has that."""


async def pausing(work: Awaitable[T], asked: Callable[[], list[Interrupt[Any]]] = list) -> T:
    """Await something of the gate's in a node. A pause stops this node, and lets its siblings finish.

    `asked` gives the interrupts that tools have raised, which then stop the node too.
    """
    try:
        return await work
    except Paused:
        raise GraphInterrupt([*asked(), Interrupt(None, AT_GATE)]) from None


async def begin(graph: Graph, gate: RunGate, scope: AgentScope, *, name: str, eager: bool) -> ActiveGraph:
    """Load the checkpoint of the thread's graph `name`, and make sure that the graph can go on from it.

    With `eager`, each checkpoint is stored at once. Otherwise it goes with the run's next write, so that still
    no row exists without the checkpoint that led to it.
    """
    # A worker that is entered twice in one advance is ahead of the ledger by what is still deferred.
    begun: dict[str, Snapshot] = gate.kept[Snapshot]
    if name not in begun:
        with gate.lease.reading():
            begun[name] = await _read(graph, gate.ledger, gate.run.thread, name)
    snapshot = begun[name]
    if snapshot.run == gate.run.id and (problem := _obstacle(graph, snapshot)):
        raise SaysoError(problem, code="graph_changed")
    return ActiveGraph(graph, gate.run.thread, name, snapshot, (gate, scope), eager)


async def proceed(
    active_graph: ActiveGraph,
    input: Any,
    config: RunnableConfig,
    *,
    context: Any = None,
    watch: Callable[[Any], Awaitable[None]] | None = None,
    blocking: bool = False,
) -> Any:
    """Run the graph to its end and return its state, or raise `Paused`. A run gives its `input` only once.

    Each state goes to `watch`. A `blocking` graph is run by its synchronous methods, in a thread.
    """
    graph, snapshot, state = active_graph.graph, active_graph.snapshot, None
    with active_graph.entered():
        ours = {"thread_id": active_graph.thread, CONTEXT: copy_context()}
        config = {**config, "configurable": config.get("configurable", {}) | ours}
        if snapshot.run != current()[0].run.id:
            snapshot.drop_tasks()
        else:
            input = None
        stream = partial(_in_thread, graph.stream) if blocking else graph.astream
        states = stream(input, config, context=context, stream_mode="values", durability="sync")
        async with aclosing(cast(AsyncGenerator[Any], states)) as closing:
            async for state in closing:
                if watch:
                    await watch(state)
    if snapshot.interrupts():
        raise Paused
    return state


async def _in_thread(stream: Callable[..., Any], *args: Any, **settings: Any) -> AsyncGenerator[Any]:
    """A blocking stream, step by step. Left early, it ends in its thread: ending it may wait for this loop."""
    states, end = stream(*args, **settings), object()
    loop, context, thread = asyncio.get_running_loop(), copy_context(), ThreadPoolExecutor(1, "sayso-graph")
    try:
        while (
            state := await loop.run_in_executor(thread, lambda: context.run(next, states, end))
        ) is not end:
            yield state
    finally:
        thread.submit(context.run, states.close)
        thread.shutdown(wait=False)


async def read_state(graph: Graph, ledger: Ledger, thread: str, name: str) -> Any:
    """The graph's state as it was last stored. It is empty if the graph has not run in this thread."""
    return (await ActiveGraph(graph, thread, name, await _read(graph, ledger, thread, name)).look()).values


async def obstacle(graph: Graph, ledger: Ledger, run: Run, name: str) -> str | None:
    """Why the run could not go on from the checkpoint of its graph `name`."""
    snapshot = await _read(graph, ledger, run.thread, name)
    return _obstacle(graph, snapshot) if snapshot.run == run.id else None


def _obstacle(graph: Graph, snapshot: Snapshot) -> str | None:
    for namespace in snapshot.rows:
        path = [part.partition(":")[0] for part in namespace.split("|") if part and not part.isdigit()]
        inner = dict(graph.get_subgraphs(recurse=True)).get("|".join(path)) if path else graph
        for node in snapshot.pending(namespace):
            if isinstance(inner, Pregel) and node not in inner.nodes:
                return (
                    f"The run stands at the node {quoted('/'.join([*path, node]))}, which the graph no longer "
                    "has. Put the node back and resume the run, or abort it."
                )
    return None


async def _read(graph: Graph, ledger: Ledger, thread: str, name: str) -> Snapshot:
    stored = await ledger.look_up(lambda tx: checkpoints.read(tx, thread, name))
    return Snapshot(stored, cast(Saver, graph.checkpointer).serde)


def with_saver(graph: Graph, inner: Iterable[Graph] = ()) -> Graph:
    """A copy of the graph that keeps its checkpoints in the ledger.

    They may hold LangChain's classes, and those in the schemas of this graph and of the `inner` ones.
    """
    allowed: set[tuple[str, ...]] = set()
    for each in (graph, *inner):
        schemas = list(getattr(getattr(each, "builder", None), "schemas", ()))
        allowed |= build_serde_allowlist(schemas=schemas, channels=each.channels)
    return graph.copy({"checkpointer": Saver(serde=JsonPlusSerializer(allowed_msgpack_modules=allowed))})
