"""Where a run of a user's graph left off, so that its calls are found again after the graph has changed.

A call's key starts with the namespace of its task, such as `billing:<id>|tools:<id>`. LangGraph works each id out
from the node's incoming edges, among other things, so `task_id` gives a resumed task the id that it had. Where code
inside a node has changed, no id helps: nothing new may start there until the node's stored calls have been found.
"""

import asyncio
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from langgraph._internal._constants import PULL
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME

from sayso.agents.langgraph.snapshot import Row
from sayso.errors import SaysoError, quoted
from sayso.ledger.calls import Keyed

_TASK_ID = re.compile(r":([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")
_ORDINAL = re.compile(r"\|\d+(?=\||$)")
"""What LangGraph adds to a node's namespace for each subgraph after the first that the node starts."""

_LOOKS, _BETWEEN_LOOKS = 40, 0.05


class LeftOff:
    """What the ledger held of the run when this pass through the graph began."""

    def __init__(self, rows: Mapping[str, Row], calls: Sequence[Keyed]) -> None:
        self.calls = {call.key: call for call in calls}
        self.namespaces = set(rows)
        self._with_own_state = [each for each in rows if each and ":" not in each]
        self._with_calls = tasks_of(calls)
        self._channels = {_bytes(row.id): [*row.values] for row in rows.values()}
        self._ids: dict[tuple[bytes, str], str] = {}
        self._due: defaultdict[str, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        """By a task's namespace and then by its subgraph's, the call keys and task ids to come back to."""
        self._found: set[str] = set()
        finished = set()
        for namespace, row in rows.items():
            for id, (checkpoint, path, writes) in row.tasks.items():
                channels = {channel for channel, _ in writes}
                if channels - {INTERRUPT, RESUME, ERROR}:
                    finished.add(id)
                elif checkpoint == row.id and (INTERRUPT in channels or id in self._with_calls):
                    self._due[_owner(namespace)][namespace].add(id)
                else:
                    continue
                self._ids[_bytes(checkpoint), path] = id
        for call in calls:
            if call.kind in ("tool", "worker"):
                task = call.key.rpartition("/")[0]
                self._due[task][f"{task}/"].add(call.key)
            for match in _TASK_ID.finditer(call.key) if call.ended_at is None else ():
                if match[1] not in finished:
                    namespace = call.key[: match.start()].rpartition("|")[0]
                    self._due[_owner(namespace)][namespace].add(match[1])

    def task_id(self, hashed: Callable[..., str], checkpoint: bytes, *parts: str) -> str:
        """The id for a task of a step. `hashed(checkpoint, *parts)` is what LangGraph would give it today."""
        today = hashed(checkpoint, *parts)
        if checkpoint not in self._channels or parts[3] != PULL:
            return today
        node = parts[2]
        if stored := self._ids.get((checkpoint, f"~{PULL}, {node}")):
            return stored
        # Version 0.1.0 stored nothing of a task until it ended or paused, but its calls have its id in their keys.
        is_join = re.compile(f"join:.*:{re.escape(node)}").fullmatch
        joins = sorted(filter(is_join, self._channels[checkpoint]))
        earlier = (hashed(checkpoint, *parts[:4], f"branch:to:{node}", *each) for each in ([], joins))
        return next((id for id in (today, *earlier) if id in self._with_calls), today)

    def find(self, names: Iterable[str]) -> None:
        """Note that the graph has come to these call keys or task ids."""
        self._found.update(names)

    async def admit(self, task: str, namespace: str, name: str) -> None:
        """Raise unless `name`, a call's key or the id of a task in the subgraph `namespace`, is surely no repeat.

        The branches of `task` that began at the same time get a moment to come back to their own calls.
        """
        own = self._due[task].get(namespace, set())
        for _ in range(_LOOKS):
            if name in own or (own and own <= self._found) or not self.passed_over(task):
                return
            await asyncio.sleep(_BETWEEN_LOOKS)
        raise _changed(task)

    def check_place(self, task: str, checkpoint: str, path: str, id: str) -> None:
        """Raise if an `@task` function stands where another stood. LangGraph would run all that follow it anew."""
        step = _bytes(checkpoint)
        if self._ids.get((step, path), id) != id and any(
            at == step and each in self._with_calls for (at, _), each in self._ids.items()
        ):
            raise _changed(task)

    def passed_over(self, task: str) -> SaysoError | None:
        """The error for a task that has not come back to all that it had begun."""
        due = self._due[task].values()
        return None if all(each <= self._found for each in due) else _changed(task)

    def may_repeat(self, key: str, given: str, round: int) -> bool:
        """Whether a new call could be an old one, because its subgraph has another namespace than it had.

        That happens when a node starts its subgraphs in another order, or one has lost its `checkpointer=True`.

        Such a call is proposed in a later `round`, which marks its subgraph for the passes that follow too.
        """
        for match in _ORDINAL.finditer(key):
            node, own = f"{key[: match.start()]}|", key[: match.end()]
            earlier = [call for call in self.calls.values() if call.key.startswith(node)]
            marked = any(call.round > round and call.key.startswith(f"{own}|") for call in earlier)
            if (marked or own not in self.namespaces) and any(call.given == given for call in earlier):
                return True
        left = tuple(f"{each}|" for each in self._with_own_state if self.passed_over(_owner(each)))
        return bool(left) and any(
            call.given == given and call.key.startswith(left) for call in self.calls.values()
        )


def tasks_of(calls: Iterable[Keyed]) -> set[str]:
    """The ids of the tasks that have made these calls, and of those around them."""
    return {id for call in calls for id in _TASK_ID.findall(call.key)}


def _bytes(checkpoint: str) -> bytes:
    return bytes.fromhex(checkpoint.replace("-", ""))


def _owner(namespace: str) -> str:
    """The task that started the subgraph with this namespace."""
    task, _, last = namespace.rpartition("|")
    return task if last.isdigit() else namespace


def _changed(task: str) -> SaysoError:
    nodes = _TASK_ID.sub("", _ORDINAL.sub("", task)).replace("|", "/")
    return SaysoError(
        f"{f'The node {quoted(nodes)}' if nodes else 'The graph'} did not come back to where the run had stopped, "
        "so going on could repeat a call. If its code has changed, put the old code back and resume the run. "
        "Otherwise abort it.",
        code="graph_changed",
    )
