"""Puts a graph's own `interrupt()` in the inbox as a question, and reads the answer from the ledger."""

import sys
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from langgraph._internal._scratchpad import PregelScratchpad
from langgraph.types import Interrupt, _interrupt_id
from referencing import Registry

from sayso.agents.langgraph.resuming import LeftOff
from sayso.agents.langgraph.running import AT_GATE
from sayso.agents.langgraph.saver import active, current
from sayso.agents.langgraph.snapshot import Snapshot
from sayso.gate.gate import RunGate
from sayso.gate.proposals import AgentScope, Paused, Proposal
from sayso.gate.screening import described_tool
from sayso.ledger import calls
from sayso.records import ToolInfo
from sayso.tools.results import to_json

_ASKING = ToolInfo(name="question", description="The agent asks you something.", schema={"type": "object"})
_QUESTION = replace(described_tool(_ASKING), validate=dict, kind="question")


async def ask(gate: RunGate, scope: AgentScope, snapshot: Snapshot) -> set[str]:
    """Put the questions at which the graph stands in the inbox. Returns a name for each that need not wait."""
    ready = set()
    for question in (each for each in snapshot.interrupts() if each.id != AT_GATE):
        if gate.kept[ask].pop(question.id, False):
            ready.add(f"{question.id}/again")
            continue
        with suppress(Paused):
            await _answer(gate, scope, question)
            ready.add(question.id)
    return ready


class Answers:
    """The answers that a node or a tool has, for one time that it is entered.

    LangGraph hands them out in order, which changes under `gather` and with a deploy. Here a question gets the
    answer that was given to its own words. If those are new while an answer is left over, the task is entered once
    more. The same words again are a new question. Other words yet mean that the wording varies, as with a time in
    it, and then the order has to do.
    """

    def __init__(self, namespace: str, answered: list[tuple[Any, Any]], has_asked: bool) -> None:
        self._answered, self.has_asked = answered, has_asked
        self.taken: set[int] = set()
        self._next_id = _interrupt_id(namespace, len(answered)) if answered else ""
        self._new_words = list(current()[0].kept[Answers].get(self._next_id, ()))

    @classmethod
    async def read(cls, namespace: str, left_off: LeftOff) -> Self:
        gate, scope = current()
        answered: list[tuple[Any, Any]] = []
        with suppress(Paused):
            while (key := _key(id := _interrupt_id(namespace, len(answered)), 0)) in left_off.calls:
                args = (await gate.ledger.read(partial(calls.get, id=left_off.calls[key].id))).args
                question: Interrupt[Any] = Interrupt(None, id, response_schema=args.get("answer_schema"))
                answered.append((args.get("question"), await _answer(gate, scope, question)))
        return cls(namespace, answered, bool(answered) or key in left_off.calls)

    def given_to(self, scratchpad: PregelScratchpad, **more: Any) -> PregelScratchpad:
        resume = [answer for _, answer in self._answered]
        return replace(scratchpad, resume=resume, interrupt_counter=self, **more)

    def __call__(self) -> int:
        """Tells `interrupt()` which answer is its own. One past the last makes it ask."""
        if not (free := [place for place in range(len(self._answered)) if place not in self.taken]):
            return len(self._answered)
        # `interrupt()` passes nothing, so the question is read from its frame, and spelled as a stored one is.
        serde, kept = active().snapshot.serde, current()[0].kept
        words = to_json(serde.loads_typed(serde.dumps_typed(sys._getframe(1).f_locals["value"])))
        own = [place for place in free if self._answered[place][0] == words]
        if not own and (not self._new_words or words in self._new_words):
            kept[Answers].setdefault(self._next_id, []).append(words)
            kept[ask][self._next_id] = not self._new_words
            return len(self._answered)
        self.taken.add(place := (own or free)[0])
        return place


def _key(interrupt: str, attempt: int) -> str:
    return f"question/{interrupt}/{attempt}"


async def _answer(gate: RunGate, scope: AgentScope, question: Interrupt[Any]) -> Any:
    """An answer that does not fit would fail the node each time it was resumed, so it is asked for again."""
    schema = question.response_schema
    args = to_json({"question": question.value} | ({"answer_schema": schema} if schema else {}))
    said, attempt = "", 0
    while True:
        key = _key(question.id, attempt)
        # A node may word its question differently each time it is entered. The first wording stands.
        asked = await gate.ledger.read(partial(calls.with_key, run=gate.run.id, key=key))
        proposal = Proposal(key, _QUESTION.name, asked.args if asked else args, said, tool=_QUESTION)
        [call] = await gate.submit(scope, [proposal])
        if call.status != "answered":
            raise ValueError(f"The graph's question could not be asked. {call.message}")
        validator = Draft202012Validator(schema if isinstance(schema, dict) else {}, registry=Registry())
        if (misfit := best_match(validator.iter_errors(call.result))) is None:
            return call.result
        said, attempt = f"The last answer did not fit: {misfit.message[:500]}", attempt + 1
