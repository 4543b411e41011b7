"""Puts a graph's own `interrupt()` in the inbox as a question, and reads the answer from the ledger."""

from contextlib import suppress
from functools import partial
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from langgraph.types import Interrupt, _interrupt_id
from referencing import Registry

from sayso.agents.langgraph.resuming import LeftOff
from sayso.agents.langgraph.running import AT_GATE
from sayso.agents.langgraph.saver import current
from sayso.agents.langgraph.snapshot import Snapshot
from sayso.gate.gate import RunGate
from sayso.gate.proposals import AgentScope, Paused, Proposal
from sayso.ledger import calls
from sayso.tools.results import to_json
from sayso.tools.tool import Context, Result, Tool


async def _never(args: dict[str, Any], context: Context) -> Result:
    raise AssertionError("A question is answered, and never run.")


_QUESTION = Tool(
    "question", "The agent asks you something.", {"type": "object"}, dict, _never, kind="question"
)


async def ask(gate: RunGate, scope: AgentScope, snapshot: Snapshot) -> set[str]:
    """Put the questions at which the graph stands in the inbox. Returns the ids of those that have an answer."""
    done = set()
    for question in (each for each in snapshot.interrupts() if each.id != AT_GATE):
        with suppress(Paused):
            await _answer(gate, scope, question)
            done.add(question.id)
    return done


async def answers(namespace: str, left_off: LeftOff) -> list[Any] | None:
    """The answers to the questions of the node or tool at `namespace`, or `None` if it has asked none."""
    gate, scope = current()
    given: list[Any] = []
    while (key := _key(id := _interrupt_id(namespace, len(given)), 0)) in left_off.calls:
        asked = await gate.ledger.read(partial(calls.get, id=left_off.calls[key].id))
        question: Interrupt[Any] = Interrupt(None, id, response_schema=asked.args.get("answer_schema"))
        try:
            given.append(await _answer(gate, scope, question))
        except Paused:
            return given
    return given or None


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
