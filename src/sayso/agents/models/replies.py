"""Reads a model's reply: the calls that it proposes, whether they can be trusted, and what it cost."""

from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import LLMResult
from pydantic import ValidationError

from sayso import limits
from sayso.agents.models.finish_reasons import said_once, unfinished
from sayso.gate.gate import RunGate
from sayso.gate.proposals import AgentScope, Proposal
from sayso.policy.prices import measure
from sayso.records import Usage

MALFORMED = "sayso_malformed"
"""Set in the `response_metadata` of a reply whose arguments were not JSON as they came."""
_NOT_JSON = "The arguments in this reply are not a JSON object. Send the call again."
UNREADABLE = "Your last reply was dropped and nothing ran: the arguments of a call have to be a JSON object."


def proposals(reply: AIMessage, key: str) -> list[tuple[str, Proposal]]:
    """Each call of the reply, with the `tool_call_id` that its result has to carry."""
    cut_off = defect_of(reply)
    calls: list[tuple[Any, str | None]] = [(call, cut_off) for call in reply.tool_calls]
    calls += [(call, cut_off or _NOT_JSON) for call in reply.invalid_tool_calls]
    said = str(reply.text)
    return [
        (
            call["id"] or f"call_{index}",
            Proposal(f"{key}/{index}", call["name"] or "", call["args"], said, defect),
        )
        for index, (call, defect) in enumerate(calls)
    ]


def defect_of(reply: AIMessage) -> str | None:
    """Why no call of the reply may run. The arguments do not show it, as LangChain completes half-written JSON."""
    if problem := unfinished(reply):
        return f"The reply {problem.kind} ({problem.reason}), so its arguments may be incomplete. Send a shorter one."
    if len(reply.tool_calls) > limits.CALLS_PER_REPLY:
        return f"One reply may hold {limits.CALLS_PER_REPLY} calls at most. Ask for less at a time."
    return _NOT_JSON if reply.response_metadata.get(MALFORMED) else None


def is_unreadable(error: Exception) -> bool:
    """Whether the client dropped a reply, usage and all, because a call's arguments were JSON but no object."""
    return isinstance(error, ValidationError) and all(
        each["loc"][:1] == ("tool_calls",) for each in error.errors()
    )


def count(gate: RunGate, scope: AgentScope, reply: AIMessage, *, model: str | None, offline: bool) -> None:
    """Add one reply to the run's usage. `model` is the name to price it by if it gives none itself."""
    gate.meter.spend(scope, _cost(scope, reply, model, offline))


def estimate(scope: AgentScope, sent: list[BaseMessage], written: int, about: dict[str, Any]) -> Usage:
    """The cost of a reply that was cut off after `written` characters. `about` is the request's metadata."""
    given, taken = count_tokens_approximately(sent), count_tokens_approximately([AIMessage(" " * written)])
    reply = AIMessage(
        "",
        usage_metadata={"input_tokens": given, "output_tokens": taken, "total_tokens": given + taken},
        response_metadata={"model_provider": about.get("ls_provider")},
    )
    return _cost(scope, reply, about.get("ls_model_name"), False).model_copy(update={"estimated": True})


def _cost(scope: AgentScope, reply: AIMessage, model: str | None, offline: bool) -> Usage:
    about = reply.response_metadata
    return measure(
        reply.usage_metadata,
        model=about.get("model_name") or about.get("model") or model,
        provider=about.get("model_provider"),
        prices={name: price for policy in reversed(scope.policies) for name, price in policy.prices.items()},
        estimated=offline,
        terms=_terms(about),
    )


def _terms(about: dict[str, Any]) -> dict[str, str]:
    """What a reply says of how it was served, where that changes the price."""
    usage = about.get("usage")
    given = {
        "service_tier": about.get("service_tier"),
        "speed": isinstance(usage, dict) and usage.get("speed"),
    }
    return {name: said_once(value) for name, value in given.items() if value}


def name_calls(reply: AIMessage) -> None:
    """Give an id to each call that came with none, or no result could be matched to it."""
    for call in (*reply.tool_calls, *reply.invalid_tool_calls):
        call["id"] = call["id"] or f"call_{uuid4().hex[:24]}"


def replies(response: LLMResult) -> list[AIMessage]:
    found = (getattr(each, "message", None) for choices in response.generations for each in choices)
    return [each for each in found if isinstance(each, AIMessage)]
