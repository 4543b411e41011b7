"""Gets one reply from a model for a template. It tries again after a passing fault, or with less if that helps."""

import asyncio
import logging
import random
from collections.abc import Sequence
from typing import Any

from langchain_core.exceptions import IncompleteStreamError
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.prompt_values import ChatPromptValue
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import merge_configs

from sayso.agents.models import failures
from sayso.agents.models.finish_reasons import CUT_OFF, NO_REASON, filled_context, unfinished
from sayso.agents.models.history import History
from sayso.agents.models.messages import is_summary
from sayso.agents.models.names import renamed
from sayso.agents.models.replies import UNREADABLE, count, is_unreadable, name_calls
from sayso.agents.models.roles import BoundModel
from sayso.agents.models.streaming import StreamMeter, TextStreamer, timed_out
from sayso.errors import SaysoError, quoted
from sayso.gate.gate import RunGate
from sayso.gate.proposals import AgentScope
from sayso.tracing import chat, spans
from sayso.tracing.content import Masker
from sayso.tracing.context import is_on

logger = logging.getLogger("sayso")

ATTEMPTS = 4
LONGEST_WAIT = 120
"""Seconds between attempts. If the provider asks for more, the run fails at once and can be resumed later."""

_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_LEFT_OUT = {
    "length": "The conversation is too long for the model %s, so its requests are trimmed. The record stays whole.",
    "binding": "The model %s refused its earlier thinking, so it is asked to go on without it.",
    "reasoning": "The model %s refused its earlier reasoning, so it is sent the conversation without it.",
    "images": "The model %s refused an image in a result, so it is sent the results without their images.",
}


async def send(
    model: BoundModel,
    messages: Sequence[BaseMessage],
    config: RunnableConfig | None = None,
    masker: Masker | None = None,
    **options: Any,
) -> AIMessage:
    """Make one request, which ends at the model's timeout. Every request that sayso itself makes is made here."""
    if not is_on():
        return await _send(model, messages, config, options)
    with spans.inside(chat.start(model.client._get_ls_params())) as span:
        reply = await _send(model, messages, config, options)
        chat.note_reply(span, reply)
        if masker:
            chat.note_messages(span, messages, reply, masker)
        return reply


async def _send(
    model: BoundModel, messages: Sequence[BaseMessage], config: RunnableConfig | None, options: dict[str, Any]
) -> AIMessage:
    # Given a list, LangChain would check each message of the history again, at every step.
    prompt = ChatPromptValue.model_construct(messages=messages)
    try:
        # The clients' own timeouts start again with each byte that arrives.
        async with asyncio.timeout(model.timeout) as limit:
            reply: AIMessage = await model.runnable.ainvoke(prompt, config, **options)
    except TimeoutError as error:
        raise (timed_out(model.timeout) if model.timeout and limit.expired() else error) from None
    if model.dialect == "google" and (tier := getattr(model.client, "service_tier", None)):
        # Its replies do not name the tier, which their price depends on.
        reply.response_metadata.setdefault("service_tier", getattr(tier, "value", tier))
    return renamed(reply, model.real_name)


def options_for(model: BoundModel, *, is_continued: bool = True, unbound: bool = False) -> dict[str, Any]:
    """What Anthropic is asked for beside the messages. Caching costs extra unless the conversation `is_continued`."""
    if model.dialect != "anthropic":
        return {}
    client: Any = model.client
    default = {"type": "ephemeral"} if is_continued else None
    options = {"cache_control": client.model_kwargs.get("cache_control", default) or None}
    if unbound:  # in the body, because the client's own `thinking` would win over an option
        thinking = model.thinking | {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
        options["extra_body"] = {**client.model_kwargs.get("extra_body", {}), "thinking": thinking}
        options["betas"] = [*(client.betas or ()), _BINDING_BETA]
    return options


async def request(
    gate: RunGate,
    scope: AgentScope,
    key: str,
    model: BoundModel,
    prompt: BaseMessage,
    messages: Sequence[BaseMessage],
    history: History,
    *,
    stream_text: bool,
) -> AIMessage:
    """The model's reply, counted. Raises `Paused` on a spent budget, and `SaysoError` if no whole reply comes.

    `key` names the request within the run, so that a budget pause is found again when the node runs again. Give
    the same `history` with each request of one conversation. A model that has tools may be cut off in a call: that
    reply is returned, so that the gate refuses its calls and tells the model.
    """
    await gate.step(scope, key)
    stream = await _follower(gate, scope, model, stream_text)
    config = merge_configs(ensure_config(), {"callbacks": [stream]}) if stream else None
    history.update(model, messages)
    is_continued = model.has_tools or not is_summary(messages[0])
    aside: list[BaseMessage] = []
    attempt = 1
    while True:
        spent = gate.meter.run
        options = options_for(model, is_continued=is_continued, unbound=history.omissions.unbound)
        try:
            reply = await send(
                model, [prompt, *history.to_send(), *aside], config, gate.masker(scope), **options
            )
            problem = unfinished(reply, type(model.client).__name__, vars(model.client))
            if stream and problem and problem.reason == NO_REASON:
                raise IncompleteStreamError(f"The stream broke off ({NO_REASON}).")
        except SaysoError:
            raise
        except Exception as error:
            if unreadable := is_unreadable(error):
                count(gate, scope, AIMessage(""), model=model.name, offline=model.offline)
                aside = [HumanMessage(UNREADABLE)]
            elif stream:
                stream.count_broken()
            refused = None if unreadable else failures.refused_part(error)
            if not (refused and _leave_out(history, refused, model)):
                await asyncio.sleep(_wait(error, attempt, model, refused))
                attempt += 1
        else:
            count(gate, scope, reply, model=model.name, offline=model.offline)
            is_full = problem and filled_context(reply, problem, model.client)
            if not (is_full and _leave_out(history, "length", model)):
                break
        if gate.meter.run != spent:
            await gate.step(scope, key)
    name_calls(reply)
    has_calls = model.has_tools and (reply.tool_calls or reply.invalid_tool_calls)
    if problem and not (problem.kind == CUT_OFF and has_calls):
        raise SaysoError(problem.explain(model.name), code="model_error")
    history.accept(reply)
    return reply


async def _follower(
    gate: RunGate, scope: AgentScope, model: BoundModel, stream_text: bool
) -> StreamMeter | None:
    """The callback for a reply that will be streamed. Others need none, which makes their steps quicker."""
    if stream_text and gate.ledger.relay.wants_text(gate.run.id):
        await gate.lease.catch_up()  # or this reply's text would arrive before the message of the last
        return TextStreamer(gate, scope)
    return StreamMeter(gate, scope) if model.always_streams else None


def _leave_out(history: History, refused: failures.Refused, model: BoundModel) -> bool:
    before = history.omissions
    if not history.leave_out(refused):
        return False
    if refused != "length" or not (before.start or before.lengths):
        logger.warning(_LEFT_OUT[refused], quoted(model.name))
    return True


def _wait(error: Exception, attempt: int, model: BoundModel, refused: failures.Refused | None) -> float:
    """The seconds until the next attempt. Raises if there is to be none."""
    asked, way_out = failures.asked_wait(error), "Resume the run to try again."
    if refused == "length":
        way_out = (
            "Nothing more can be trimmed. Shorten the input or the prompt, give the agent fewer tools, or use a "
            "model with a larger context."
        )
    elif is_unreadable(error) or failures.is_passing(error):
        if asked is not None and asked > LONGEST_WAIT:
            way_out = f"The provider asks for a wait of {asked:,.0f} seconds. Resume the run after that."
        elif attempt < ATTEMPTS:
            return _backoff(attempt) if asked is None else asked
    raise SaysoError(
        f"The request to the model {quoted(model.name)} failed{f' {attempt} times' if attempt > 1 else ''}: "
        f"{failures.cause(error, model.client)} {way_out}",
        code="model_error",
    ) from None


def _backoff(attempt: int) -> float:
    return 2.0**attempt / 4 + random.uniform(0, 0.5)
