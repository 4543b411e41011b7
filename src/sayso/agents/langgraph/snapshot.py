"""The latest checkpoint of a graph and of its unfinished subgraphs: one ledger row for each, and no history."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import ormsgpack
from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import PUSH
from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata, CheckpointTuple, DeltaChannelHistory
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.types import (
    INTERRUPT,
    TASKS,
    _Transcript,
    _TranscriptEntry,
    _TranscriptRef,
    _TranscriptWrite,
)
from langgraph.pregel._algo import task_path_str
from langgraph.types import Interrupt

from sayso.errors import SaysoError, quoted

ROOT = ""
"""The namespace of the graph itself."""

_TRIGGERS = ("branch:to:", "join:", TASKS)
"""The channels that say which nodes come next."""

Blob = tuple[str, bytes]
TaskWrites = tuple[str, str, Sequence[tuple[str, Blob]]]
"""A task's checkpoint id, its path, and what it wrote to each channel."""


@dataclass(frozen=True)
class Row:
    """One namespace, with every value serialized. Its fields are the stored format."""

    run: str = ""
    id: str = ""
    head: Blob | None = None
    """The checkpoint without its values, and its metadata."""
    values: dict[str, Blob] = field(default_factory=dict)
    logs: dict[str, list[Blob]] = field(default_factory=dict)
    """What LangGraph would look up in history: a transcript's entries, or writes since a delta's snapshot."""
    transcripts: dict[str, str] = field(default_factory=dict)
    tasks: dict[str, TaskWrites] = field(default_factory=dict)

    def pack(self) -> bytes:
        return ormsgpack.packb(self)

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        return cls(**ormsgpack.unpackb(data))


class Snapshot:
    """Rows are replaced and never changed, so one can be stored from another thread."""

    def __init__(self, stored: dict[str, bytes], serde: SerializerProtocol) -> None:
        self.rows = {namespace: Row.unpack(data) for namespace, data in stored.items()}
        self.serde = serde
        self._dump, self._load = serde.dumps_typed, serde.loads_typed

    @property
    def run(self) -> str | None:
        """The run that last gave the graph its input."""
        return self.rows[ROOT].run if ROOT in self.rows else None

    def get(self, thread: str, namespace: str) -> CheckpointTuple | None:
        row = self.rows.get(namespace)
        if row is None or row.head is None:
            return None
        checkpoint, metadata = self._load(row.head)
        deltas = metadata.get("counters_since_delta_snapshot", ())
        values = {name: self._load(blob) for name, blob in row.values.items() if name not in deltas}
        values |= {name: _TranscriptRef(id, len(row.logs[name])) for name, id in row.transcripts.items()}
        checkpoint["channel_values"] = values
        config: RunnableConfig = {
            "configurable": {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": row.id}
        }
        writes = [(task, name, self._load(blob)) for task, name, blob in _writes(row)]
        return CheckpointTuple(config, checkpoint, metadata, None, writes)

    def put(
        self, run: str, namespace: str, checkpoint: Checkpoint, metadata: CheckpointMetadata, changed: Any
    ) -> list[str]:
        """Replace the namespace's checkpoint. Returns the namespaces of the subgraphs that this finishes."""
        old = self.rows.get(namespace, Row())
        tasks = {id: task for id, task in old.tasks.items() if task[0] == checkpoint["id"]}
        head = self._dump([{**checkpoint, "channel_values": {}}, metadata])
        row = Row(run, checkpoint["id"], head, tasks=tasks)
        for name, value in checkpoint["channel_values"].items():
            if isinstance(value, _TranscriptWrite):
                added = [self._blob(name, entry.value) for entry in value.entries]
                row.logs[name] = old.logs.get(name, [])[: value.base] + added
                row.transcripts[name] = value.transcript_id
            elif name in changed or name not in old.values:
                row.values[name] = self._blob(name, value)
            else:
                row.values[name] = old.values[name]
        for name in metadata.get("counters_since_delta_snapshot", ()):
            added = [blob for _, channel, blob in _writes(old) if channel == name]
            row.logs[name] = old.logs.get(name, []) + added
            if name in old.values:
                row.values[name] = old.values[name]
        self.rows[namespace] = row
        # LangGraph does not wait for an input's checkpoint, so a subgraph of the first step may be ahead of it.
        finished = [] if metadata["source"] == "input" else list(self._tasks_under(namespace))
        for each in finished:
            del self.rows[each]
        return finished

    def put_writes(
        self, namespace: str, checkpoint: str, task: str, path: str, writes: Sequence[tuple[str, Any]]
    ) -> None:
        row = self.rows.get(namespace, Row())
        blobs = [(name, self._blob(name, value)) for name, value in writes]
        self.rows[namespace] = replace(row, tasks=row.tasks | {task: (checkpoint, path, blobs)})

    def history(self, namespace: str, name: str) -> DeltaChannelHistory:
        row = self.rows[namespace]
        history = DeltaChannelHistory(
            writes=[("", name, self._load(blob)) for blob in row.logs.get(name, ())]
        )
        if name in row.values:
            history["seed"] = self._load(row.values[name])
        return history

    def transcript(self, namespace: str, id: str) -> _Transcript:
        row = self.rows[namespace]
        [log] = (row.logs[name] for name, each in row.transcripts.items() if each == id)
        messages = enumerate(map(self._load, log), 1)
        return _Transcript(id, [_TranscriptEntry(seq, each.id, each) for seq, each in messages], False)

    def values(self, channels: Iterable[str]) -> dict[str, Any]:
        """What these plain channels of the graph hold."""
        held = self.rows[ROOT].values
        return {name: self._load(held[name]) for name in channels if name in held}

    def interrupts(self) -> list[Interrupt[Any]]:
        """The interrupts at which the graph's unfinished step stands."""
        writes = _writes(self.rows.get(ROOT, Row()))
        return [each for _, name, blob in writes if name == INTERRUPT for each in self._load(blob)]

    def pending(self, namespace: str) -> Iterator[str]:
        """The nodes that are due to run, or that wait for another branch."""
        for name, blob in self.rows[namespace].values.items():
            if name == TASKS:
                yield from (send.node for send in self._load(blob))
            elif name.startswith("branch:to:") or (name.startswith("join:") and self._has_arrivals(blob)):
                yield name.rpartition(":")[2]

    def drop_tasks(self) -> None:
        """Forget what an earlier run left undone, and keep its state."""
        for namespace, row in self.rows.items():
            values = {name: blob for name, blob in row.values.items() if not name.startswith(_TRIGGERS)}
            self.rows[namespace] = replace(row, values=values, tasks={})

    def reopen_sent_calls(self, with_calls: Container[str]) -> None:
        """Have each finished task that was sent a tool call run again, if it is among those `with_calls`.

        It finds its result in the ledger. What it had written says which node comes next, and after a deploy its
        siblings could say another, so that the agent would go on twice.
        """
        for namespace, row in self.rows.items():
            sends = self._load(row.values[TASKS]) if row.tasks and TASKS in row.values else []
            paths = {
                task_path_str((PUSH, place, False)) for place, each in enumerate(sends) if _is_call(each.arg)
            }
            again: dict[str, TaskWrites] = {
                id: (checkpoint, path, [])
                for id, (checkpoint, path, _) in row.tasks.items()
                if path in paths and id in with_calls
            }
            self.rows[namespace] = replace(row, tasks=row.tasks | again)

    def set_list(self, name: str, items: Sequence[Any]) -> None:
        """Put a list in place of a channel's value, past its reducer."""
        row = self.rows[ROOT]
        if name in row.transcripts:
            row = replace(row, logs=row.logs | {name: [self._blob(name, each) for each in items]})
        else:
            row = replace(
                row, values=row.values | {name: self._blob(name, items)}, logs=row.logs | {name: []}
            )
        self.rows[ROOT] = row

    def _has_arrivals(self, barrier: Blob) -> bool:
        seen = self._load(barrier)
        return bool(seen if isinstance(seen, set) else seen[0])  # a deferred node's is a pair

    def _tasks_under(self, namespace: str) -> Iterator[str]:
        """A subgraph with `checkpointer=True` has no task id in its namespace, and keeps its state."""
        prefix = namespace and f"{namespace}|"
        for each in self.rows:
            if each.startswith(prefix) and ":" in each.removeprefix(prefix).partition("|")[0]:
                yield each

    def _blob(self, name: str, value: Any) -> Blob:
        try:
            return self._dump(value)
        except TypeError as error:
            raise SaysoError(
                f"The graph's state cannot be stored: {quoted(name)}: {error}. Keep data in the state, and "
                "live objects in Runtime(deps=…).",
                code="bad_state",
            ) from error


def _writes(row: Row) -> Iterator[tuple[str, str, Blob]]:
    """The writes on top of the row's checkpoint, in the order in which LangGraph applies them."""
    for id, (checkpoint, _, writes) in sorted(row.tasks.items(), key=lambda item: (item[1][1], item[0])):
        if checkpoint == row.id:
            yield from ((id, name, blob) for name, blob in writes)


def _is_call(sent: Any) -> bool:
    """Whether a `Send` holds tool calls, in either of the forms that a `ToolNode` takes."""
    last = sent[-1] if isinstance(sent, list) and sent else sent
    return isinstance(last, dict) and (
        last.get("type") == "tool_call" or last.get("__type") == "tool_call_with_context"
    )
