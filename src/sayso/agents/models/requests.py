"""Sends one request to a model for a template, and tries again after a passing fault."""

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
from pydantic import SecretStr

from sayso.agents.models.finish_reasons import CUT_OFF, unfinished
from sayso.agents.models.providers import describe
from sayso.agents.models.replies import UNREADABLE, count, is_unreadable, name_calls
from sayso.agents.models.streaming import ArgumentChecker, TextStreamer
from sayso.errors import SaysoError, quoted
from sayso.gate.gate import RunGate
from sayso.gate.proposals import AgentScope

ATTEMPTS = 4
LONGEST_WAIT = 60
"""Seconds between attempts, whatever the provider asks for."""


async def request(
    gate: RunGate,
    scope: AgentScope,
    key: str,
    model: Runnable[Any, Any],
    messages: Sequence[BaseMessage],
    *,
    has_tools: bool,
    stream_text: bool,
) -> AIMessage:
    """The model's reply, counted. Raises `Paused` on a spent budget, and `SaysoError` if no whole reply comes.

    `model` is a chat model, with or without tools bound. `key` names the request within the run, so that a
    budget pause is found again when the node runs again. A model that `has_tools` may be cut off in a call: that
    reply is returned, so that the gate refuses its calls and tells the model.
    """
    await gate.step(scope, key)
    client = getattr(model, "bound", model)
    name, offline = describe(client)
    config: RunnableConfig | None = None
    if stream_text and gate.ledger.relay.wants_text(gate.run.id):
        await gate.lease.catch_up()  # or this reply's text would arrive before the message of the last
        config = merge_configs(ensure_config(), {"callbacks": [TextStreamer(gate, scope)]})
    elif getattr(client, "streaming", False):
        config = merge_configs(ensure_config(), {"callbacks": [ArgumentChecker()]})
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
    problem = unfinished(reply, type(client).__name__, vars(client))
    has_calls = has_tools and (reply.tool_calls or reply.invalid_tool_calls)
    if problem and not (problem.kind == CUT_OFF and has_calls):
        raise SaysoError(problem.explain(name), code="model_error")
    return reply


def _is_passing(error: BaseException) -> bool:
    """Whether the same request may well succeed in a moment."""
    if _is_from_another_loop(error):
        return True
    if isinstance(error, ModelError):
        return error.is_retryable
    if isinstance(status := getattr(error, "status_code", None), int):
        return status in (408, 429) or status >= 500
    # By name, because the clients are built on two different HTTP libraries.
    is_transport = any(kind.__name__ == "TransportError" for kind in type(error).__mro__)
    return is_transport or isinstance(error, TimeoutError | ConnectionError)


def _is_from_another_loop(error: BaseException | None) -> bool:
    """The client took a connection that was opened on another event loop, and has dropped it since."""
    if error is None:
        return False
    stale = isinstance(error, RuntimeError) and "event loop" in str(error).lower()
    return stale or _is_from_another_loop(error.__cause__)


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
