"""Replies that have to be a JSON object: a plan or a score. A malformed one is asked for again, then fails."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from sayso.agents.templates import prompts
from sayso.agents.templates.briefing import brief
from sayso.agents.templates.job import Job, Progress, counted
from sayso.errors import Invalid, SaysoError, quoted
from sayso.limits import NOTE_SIZE, mend

T = TypeVar("T")

TRIES = 3

_KEYS = {"planner": ("steps", "answer"), "critic": ("score",)}


async def fill_in(
    job: Job, state: Progress, role: str, read: Callable[[dict[str, Any]], T], **sections: Any
) -> tuple[T | None, Progress]:
    """Ask once. Gives what `read` makes of the reply, or `None` if it raised `Invalid`, and the state's update.

    Each try is a run of the node, so that one which is held back by the budget does not repeat those before it.
    """
    turn = state["turns"].get(role, 0)
    messages: list[BaseMessage] = [await brief(job, state, role, turn, **sections)]
    for text, problem in state["misreads"]:
        messages += [AIMessage(text), HumanMessage(prompts.AGAIN.format(problem=problem))]
    reply = await job.ask(role, f"{job.key}/{role}/{turn}", messages, speak=False)
    turns = counted(state, role)
    # A model that has been told of tools may put its object in a call, though it was given none.
    said = "\n".join(
        [reply.text, *(json.dumps(call["args"], default=str) for call in reply.tool_calls)]
    ).strip()
    try:
        return read(_last_object(said, _KEYS[role])), {"turns": turns, "misreads": []}
    except Invalid as error:
        misreads = [*state["misreads"], [mend(said[:NOTE_SIZE]) or "(nothing)", error.message]]
        if len(misreads) < TRIES:
            return None, {"turns": turns, "misreads": misreads}
        raise SaysoError(
            f"The {role} of {quoted(job.agent.name)} gave {TRIES} malformed replies in a row. The last was "
            f"{quoted(said)}. {error.message} Resume the run to ask again, or give the {role} another model.",
            code="malformed_reply",
        ) from None


def _last_object(text: str, keys: Sequence[str]) -> dict[str, Any]:
    """The last with one of `keys`. Models put prose and fences around it, drafts before it and examples after."""
    found: dict[str, Any] | None = None
    end = 0
    for start in re.finditer(r'\{\s*"', text):
        if start.start() >= end:
            try:
                each, end = json.JSONDecoder(strict=False).raw_decode(text, start.start())
                if found is None or each.keys() & keys:
                    found = each
            except json.JSONDecodeError as error:
                found, end = None, error.pos
            except (ValueError, RecursionError):
                raise Invalid("Its JSON is too large to read.") from None
    if found is None:
        raise Invalid("It holds no whole JSON object.")
    return found
