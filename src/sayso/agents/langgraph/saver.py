"""The checkpointer that keeps a graph's checkpoints in the ledger, and the graph that is under way."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar

from langchain_core.callbacks import AsyncCallbackManager
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
)
from langgraph.checkpoint.serde.types import INTERRUPT, _Transcript, _TranscriptRef
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from sayso.agents.langgraph.snapshot import Snapshot
from sayso.errors import ConfigError
from sayso.gate.gate import RunGate
from sayso.gate.proposals import AgentScope
from sayso.ledger import Tx, checkpoints

T = TypeVar("T")

CONTEXT = "__sayso_context"
"""In `configurable`: the context of the graph, for the threads to which LangGraph does not bring it."""
TRACED: ContextVar[AsyncCallbackManager | None] = ContextVar("sayso_traced", default=None)
"""LangChain's tracers, if any is on, with the agent that is at work as their parent run."""


def outside_a_runtime() -> ConfigError:
    return ConfigError(
        "This graph has a sayso gate in it, and was run outside a Runtime, where nobody could approve its calls. "
        "Give it to sayso.Agent(name, graph=…), and run that with sayso.run or a sayso.Runtime."
    )


@dataclass
class ActiveGraph:
    """One graph of one thread, while it is run or read. Only one that is run has a gate and a scope."""

    graph: Pregel[Any, Any, Any, Any]
    thread: str
    name: str
    snapshot: Snapshot
    place: tuple[RunGate, AgentScope] | None = None
    eager: bool = False
    """Whether each checkpoint is stored at once."""
    opened: set[str] = field(default_factory=set)
    """The namespaces of the graph and of the subgraphs that have asked for their checkpoint."""
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)

    def is_on_loop(self) -> bool:
        """False in the thread of a synchronous node. The loop itself may move to another thread."""
        return asyncio._get_running_loop() is self.loop

    @contextmanager
    def entered(self) -> Iterator[None]:
        # Without the config of the node around it, LangGraph takes the graph for a top-level one.
        config: RunnableConfig | None = {"callbacks": tracers} if (tracers := TRACED.get()) else None
        ours, theirs = _ACTIVE.set(self), var_child_runnable_config.set(config)
        try:
            yield
        finally:
            var_child_runnable_config.reset(theirs)
            _ACTIVE.reset(ours)

    async def look(self) -> StateSnapshot:
        """The graph as it stands now."""
        with self.entered():
            return await self.graph.aget_state({"configurable": {"thread_id": self.thread}})

    def note_started(self, namespace: str, task: str, path: str) -> None:
        """Store a task's id ahead of its calls, so that they are found even if the task never ends."""
        row = self.snapshot.rows.get(namespace)
        if row and task not in row.tasks:
            self.snapshot.put_writes(namespace, row.id, task, path, [])
            self.store(namespace)

    def store(self, namespace: str) -> None:
        """Store the namespace's checkpoint with the run's next write to the ledger."""
        row = self.snapshot.rows.get(namespace)

        def work(tx: Tx) -> None:
            checkpoints.write(tx, self.thread, self.name, {namespace: row.pack() if row else None})

        current()[0].lease.defer(work, ("checkpoint", self.name, namespace))


_ACTIVE: ContextVar[ActiveGraph | None] = ContextVar("sayso_active_graph", default=None)


def active() -> ActiveGraph:
    """The graph that this code is part of."""
    if (active_graph := _ACTIVE.get()) is None:
        raise outside_a_runtime()
    return active_graph


def current() -> tuple[RunGate, AgentScope]:
    """The gate of the run that this node is part of, and its agent's scope."""
    if (place := active().place) is None:
        raise outside_a_runtime()
    return place


def from_thread(work: Coroutine[Any, Any, T]) -> T:
    """Do `work` on the run's event loop, for code in a synchronous node."""
    try:
        active_graph = active()
        if active_graph.is_on_loop():
            raise ConfigError(
                "An async node called invoke(), which would block every run in this process. "
                "Use `await ….ainvoke()`, or make the node a plain function."
            )
    except ConfigError:
        work.close()
        raise
    return asyncio.run_coroutine_threadsafe(work, active_graph.loop).result()


def _blocking(method: Callable[..., Coroutine[Any, Any, T]]) -> Callable[..., T]:
    """The method's synchronous twin, which a synchronous node uses when it invokes a subgraph."""

    @wraps(method)
    def twin(saver: "Saver", config: RunnableConfig, *args: Any, **kwargs: Any) -> T:
        context: Context = config["configurable"].get(CONTEXT) or copy_context()
        return context.copy().run(from_thread, method(saver, config, *args, **kwargs))

    return twin


def _namespace(config: RunnableConfig) -> str:
    return str(config["configurable"].get("checkpoint_ns", ""))


class Saver(BaseCheckpointSaver[int]):
    """Reads and writes the snapshot of the graph that is under way. It holds nothing itself."""

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        active_graph = active()
        active_graph.opened.add(_namespace(config))
        return active_graph.snapshot.get(active_graph.thread, _namespace(config))

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        active_graph, (gate, _), namespace = active(), current(), _namespace(config)
        finished = active_graph.snapshot.put(gate.run.id, namespace, checkpoint, metadata, new_versions)
        for each in (namespace, *finished):
            active_graph.store(each)
        if active_graph.eager and metadata["source"] != "input":
            await gate.lease.flush()
        return {"configurable": {**config["configurable"], "checkpoint_id": checkpoint["id"]}}

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        active_graph, namespace = active(), _namespace(config)
        checkpoint = config["configurable"]["checkpoint_id"]
        active_graph.snapshot.put_writes(namespace, checkpoint, task_id, task_path, writes)
        # A template is interrupted only by the gate, and the ledger has that pause already.
        if active_graph.eager or any(channel != INTERRUPT for channel, _ in writes):
            active_graph.store(namespace)

    async def aget_delta_channel_history(self, **asked: Any) -> Mapping[str, DeltaChannelHistory]:
        return self.get_delta_channel_history(**asked)

    async def aget_transcript(self, **asked: Any) -> _Transcript:
        return self.get_transcript(**asked)

    get_tuple, put, put_writes = _blocking(aget_tuple), _blocking(aput), _blocking(aput_writes)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return {name: active().snapshot.history(_namespace(config), name) for name in channels}

    def get_transcript(self, *, config: RunnableConfig, ref: _TranscriptRef) -> _Transcript:
        return active().snapshot.transcript(_namespace(config), ref.transcript_id)
