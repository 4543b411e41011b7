"""One request to a model, and the calls that its reply proposes."""

import asyncio
import random
import re
from collections.abc import Sequence
from typing import Any

from langchain_core.exceptions import ModelError
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.prompt_values import ChatPromptValue
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.runnables.config import merge_configs
from pydantic import SecretStr, ValidationError

from sayso.agents.models.metering import MALFORMED, Listener, Speaker, count, name_calls
from sayso.agents.models.providers import Model, describe, resolve
from sayso.errors import SaysoError, quoted
from sayso.gate.gate import RunGate
from sayso.gate.proposals import AgentScope, Proposal

__all__ = ["Model", "describe", "proposals", "request", "resolve"]

ATTEMPTS = 4
LONGEST_WAIT = 60
"""Seconds between attempts, whatever the provider asks for."""

_NOT_JSON = "The arguments in this reply are not a JSON object. Send the call again."
UNREADABLE = "Your last reply was dropped and nothing ran: the arguments of a call have to be a JSON object."
_CUT_OFF = {
    "length", "max_tokens", "model_context_window_exceeded", "incomplete", "content_filter", "refusal",
    "safety", "recitation", "malformed_function_call",
}  # fmt: skip
"""How providers say that a reply ended before the model had finished it."""


async def request(
    gate: RunGate,
    scope: AgentScope,
    key: str,
    model: Runnable[Any, Any],
    messages: Sequence[BaseMessage],
    *,
    speak: bool = True,
) -> AIMessage:
    """The model's reply, counted. Raises `Paused` on a spent budget, and `SaysoError` if no reply comes.

    `model` is a chat model, with or without tools bound. `key` is to this request what it is to a `Proposal`.
    """
    await gate.step(scope, key)
    client = getattr(model, "bound", model)
    name, offline = describe(client)
    config: RunnableConfig | None = None
    if speak and gate.ledger.wants_text(gate.run.id):
        await gate.lease.catch_up()  # or this reply's text would arrive before the message of the last
        config = merge_configs(ensure_config(), {"callbacks": [Speaker(gate, scope)]})
    elif getattr(client, "streaming", False):
        config = merge_configs(ensure_config(), {"callbacks": [Listener()]})
    sent, attempt = messages, 1
    while True:
        try:
            # Given a list, LangChain would check each message of the history again, at every step.
            reply: AIMessage = await model.ainvoke(ChatPromptValue.model_construct(messages=sent), config)
            break
        except SaysoError:
            raise
        except Exception as error:
            if unreadable := is_unreadable(error):
                count(gate, scope, AIMessage(""), model=name, offline=offline)
                sent = [*messages, HumanMessage(UNREADABLE)]
            if attempt == ATTEMPTS or not (unreadable or _is_passing(error)):
                raise SaysoError(
                    f"The request to the model {quoted(name)} failed{f' {attempt} times' if attempt > 1 else ''}: "
                    f"{_cause(error, client)} Resume the run to try again.",
                    code="model_error",
                ) from None
            await asyncio.sleep(_wait(error, attempt))
        attempt += 1
    count(gate, scope, reply, model=name, offline=offline)
    name_calls(reply)
    return reply


def proposals(reply: AIMessage, key: str) -> list[tuple[str, Proposal]]:
    """Each call of the reply, with the `tool_call_id` that its result has to carry."""
    cut_off = defect_of(reply)
    calls: list[tuple[Any, str | None]] = [(call, cut_off) for call in reply.tool_calls]
    for call in reply.invalid_tool_calls:
        calls.append((call, cut_off or _NOT_JSON))
    said = str(reply.text)
    return [
        (
            call["id"] or f"call_{index}",
            Proposal(f"{key}/{index}", call["name"] or "", call["args"], said, defect),
        )
        for index, (call, defect) in enumerate(calls)
    ]


def defect_of(reply: AIMessage) -> str | None:
    """Why no call of the reply can be trusted. The arguments cannot tell: LangChain mends half of one."""
    for field in ("finish_reason", "stop_reason", "done_reason", "status"):
        if (reason := str(reply.response_metadata.get(field)).lower()) in _CUT_OFF:
            return (
                f"The reply was cut off ({reason}), so its arguments may be incomplete. Send a shorter one."
            )
    return _NOT_JSON if reply.response_metadata.get(MALFORMED) else None


def _is_passing(error: BaseException) -> bool:
    """Whether the same request may well succeed in a moment."""
    if isinstance(error, ModelError):
        return error.is_retryable
    if isinstance(status := getattr(error, "status_code", None), int):
        return status in (408, 429) or status >= 500
    # By name, because the clients are built on two different HTTP libraries.
    is_transport = any(kind.__name__ == "TransportError" for kind in type(error).__mro__)
    return is_transport or isinstance(error, TimeoutError | ConnectionError)


def is_unreadable(error: Exception) -> bool:
    """For arguments that are JSON and no object, a client raises, and the reply and its usage are lost."""
    return isinstance(error, ValidationError) and all(
        each["loc"][:1] == ("tool_calls",) for each in error.errors()
    )


def _wait(error: Exception, attempt: int) -> float:
    asked = getattr(getattr(error, "response", None), "headers", {}).get("retry-after", "")
    return min(int(asked), LONGEST_WAIT) if re.fullmatch(r"[0-9]{1,9}", asked) else _backoff(attempt)


def _backoff(attempt: int) -> float:
    return 2.0**attempt / 4 + random.uniform(0, 0.5)


def _cause(error: Exception, client: object) -> str:
    """The error on one line, without the key, which some servers quote when they refuse it."""
    text = f"{type(error).__name__}: {error}"
    for value in vars(client).values():
        if isinstance(value, SecretStr) and len(secret := value.get_secret_value().strip()) >= 8:
            text = text.replace(secret, "[key]")
    text = re.sub(r"(?<=://)[^/\s@]+@", "", text)
    return " ".join(text.split())[:1000].rstrip(".: ") + "."
