"""Copies the messages in a user's graph to the ledger for people to read, and supplies results that they lack."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Self
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.serde.types import INTERRUPT

from sayso.agents import models
from sayso.agents.langgraph.tool_results import answer
from sayso.agents.langgraph.toolbox import field, last_reply
from sayso.gate.gate import RunGate
from sayso.gate.proposals import AgentScope
from sayso.gate.screening import given
from sayso.ledger import Tx, calls, messages
from sayso.ledger.messages import Stored
from sayso.limits import mend
from sayso.records import Message
from sayso.tools.results import to_json

_ROLES: dict[type[BaseMessage], Any] = {HumanMessage: "user", AIMessage: "assistant", ToolMessage: "tool"}


class Transcript:
    """The ledger's copy only grows: a graph that trims or rewrites its messages does not change the record."""

    def __init__(
        self, gate: RunGate, scope: AgentScope, name: str, keys: Sequence[str], stored: list[Stored]
    ) -> None:
        self._gate, self._scope, self._name, self._keys = gate, scope, name, keys
        self._known = {id for _, id in stored}
        self._is_pausing = False
        self.records = [message for message, _ in stored]

    @classmethod
    async def open(cls, gate: RunGate, scope: AgentScope, name: str, keys: Sequence[str]) -> Self:
        stored = (
            await gate.ledger.read(partial(messages.read, thread=gate.run.thread, lane=name)) if keys else []
        )
        return cls(gate, scope, name, keys, stored)

    async def follow(self, state: Any) -> None:
        """Store the messages of `state` that are new. The results in a step that pauses wait: it makes them again."""
        self._is_pausing |= bool(field(state, INTERRUPT))
        new = [(self._record(message), id) for id, message in self._unseen(state)]
        if new:
            thread, start = self._gate.run.thread, len(self.records)
            self.records += [record for record, _ in new]
            await self._gate.lease.write(lambda tx: messages.append(tx, thread, self._name, start, new))

    def _unseen(self, state: Any) -> Iterator[tuple[bytes, BaseMessage]]:
        for key in self._keys:
            held = field(state, key)
            for position, each in enumerate(held if isinstance(held, list | tuple) else ()):
                if isinstance(each, HumanMessage | AIMessage) or (
                    isinstance(each, ToolMessage) and not self._is_pausing
                ):
                    id = mend(each.id or f"{key}/{position}/{calls.digest(mend(each.text), {})}").encode()
                    if id not in self._known:
                        self._known.add(id)
                        yield id, each

    def _record(self, message: BaseMessage) -> Message:
        asked = message.tool_calls if isinstance(message, AIMessage) else []
        return Message(
            run=self._gate.run.id,
            path=list(self._scope.path),
            parent=self._scope.parent,
            role=next(role for kind, role in _ROLES.items() if isinstance(message, kind)),
            content=mend(message.text),
            tool_calls=to_json([{key: each.get(key) for key in ("id", "name", "args")} for each in asked]),
            tool_call_id=mend(message.tool_call_id) if isinstance(message, ToolMessage) else None,
        )


def missing_results(tx: Tx, run: str, held: Sequence[Any], under: str = "") -> list[ToolMessage]:
    """A result for each call in the last reply of `held` that has none, since providers refuse such a history.

    They are looked for among the calls of `run` whose keys start with `under`.
    """
    if (reply := last_reply(held)) is None:
        return []
    after = held[max(place for place, each in enumerate(held) if each is reply) + 1 :]
    if not all(isinstance(each, ToolMessage) for each in after):
        return []
    answered = {each.tool_call_id for each in after}
    asked = models.proposals(reply, "")
    if answered.issuperset(id for id, _ in asked):
        return []
    rows = [each for each in calls.keyed(tx, run) if each.key.startswith(under)][::-1][: 2 * len(asked)]
    results = []
    for id, proposal in reversed(asked):
        row = next((each for each in rows if each.given == given(proposal)), None)
        if row:
            rows.remove(row)
        if id not in answered:
            unseen = ToolMessage(
                "The run was stopped, so this call did not run.", tool_call_id=id, status="error"
            )
            results.append(
                (answer(calls.get(tx, row.id), id) if row else unseen).model_copy(update={"id": str(uuid4())})
            )
    return results[::-1]
