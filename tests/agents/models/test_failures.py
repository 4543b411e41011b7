"""Faults in the middle of a stream, the waits that providers ask for, timeouts, and prices by tier."""

import json
import socket
import time
from email.utils import formatdate

import pytest
from langgraph.graph import START, MessagesState, StateGraph

import sayso
from sayso.agents.models import requests
from tests.agents.graphs.runs import started
from tests.agents.models.stand_ins import (
    Anthropic,
    ChatCompletions,
    Gemini,
    Ollama,
    Refusal,
    Responses,
    serve,
)
from tests.agents.models.test_requests import completion


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The waits between attempts, which are noted and not waited."""
    noted, wait = [], requests._wait
    monkeypatch.setattr(requests, "_wait", lambda *args: noted.append(wait(*args)) or 0)
    return noted


def events(*each):
    named = (f"event: {it['type']}\n" if "type" in it else "" for it in each)
    return "".join(f"{name}data: {json.dumps(it)}\n\n" for name, it in zip(named, each, strict=True))


def stream(text, **more):
    return {"content_type": "text/event-stream", "response": text, "headers": {}, **more}


MESSAGE = {"id": "1", "role": "assistant", "model": "claude-sonnet-5-5", "content": []}
CLAUDE_BEGINS = events(
    {"type": "message_start", "message": MESSAGE | {"usage": {"input_tokens": 9, "output_tokens": 1}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
)
PIECES = {
    Anthropic: events(
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Ha"}}
    ),
    ChatCompletions: events({"choices": [{"index": 0, "delta": {"role": "assistant", "content": "Ha"}}]}),
    Responses: events(
        {
            "type": "response.output_text.delta",
            "item_id": "m",
            "output_index": 0,
            "content_index": 0,
            "delta": "Ha",
        }
    ),
    Gemini: events({"candidates": [{"content": {"role": "model", "parts": [{"text": "Ha"}]}}]}),
    Ollama: json.dumps({"model": "qwen3", "message": {"role": "assistant", "content": "Ha"}, "done": False})
    + "\n",
}
OVERLOADED = {
    Anthropic: events({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}),
    ChatCompletions: events({"error": {"type": "service_unavailable_error", "code": "server_is_overloaded"}}),
    Responses: events({"type": "error", "code": "rate_limit_exceeded", "message": "Please try again in 2s."}),
    Gemini: events({"error": {"code": 503, "message": "The model is overloaded.", "status": "UNAVAILABLE"}}),
    Ollama: json.dumps({"error": "an error was encountered while running the model"}) + "\n",
}


def begun(kind):
    return (CLAUDE_BEGINS if kind is Anthropic else "") + PIECES[kind]


def streaming(provider, kind, **settings):
    return serve(provider, kind(), **settings, **{} if kind is Ollama else {"streaming": True})


@pytest.mark.parametrize("kind", PIECES)
@pytest.mark.parametrize("ending", ["overloaded", "nothing"])
async def test_a_stream_that_does_not_finish_is_tried_again_and_counted(ending, kind, provider, sqlite_db):
    provider.replies += [stream(begun(kind) + (OVERLOADED[kind] if ending == "overloaded" else ""))] * 9
    run = await started(sayso.Agent("talker", model=streaming(provider, kind)), sqlite_db)
    assert (run.status, len(provider.requests)) == ("failed", requests.ATTEMPTS), run.error
    assert (run.usage.replies, run.usage.uncounted, run.usage.estimated) == (requests.ATTEMPTS, 0, True)


@pytest.mark.parametrize("kind", PIECES)
async def test_a_stream_that_never_ends_stops_at_the_timeout_and_counts_to_the_budget(
    kind, provider, sqlite_db
):
    provider.replies += [stream(begun(kind), forever=PIECES[kind])] * requests.ATTEMPTS
    policy = sayso.Policy(budget=sayso.Budget(tokens=5))
    agent = sayso.Agent("talker", model=streaming(provider, kind, timeout=1), policy=policy)
    run = await started(agent, sqlite_db)
    assert (run.status, run.usage.replies) == ("paused", 1), run.error


async def test_a_stream_in_a_users_graph_stops_at_the_timeout_and_counts(provider, sqlite_db):
    async def answer(state, config):
        return {"messages": await config["configurable"]["sayso_model"].ainvoke(state["messages"])}

    provider.replies.append(stream(PIECES[ChatCompletions], forever=PIECES[ChatCompletions]))
    graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer")
    agent = sayso.Agent("own", graph=graph, model=streaming(provider, ChatCompletions, timeout=1))
    run = await started(agent, sqlite_db)
    assert "timed out" in run.error.message and run.usage.tokens > 0


RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37s"}


@pytest.mark.parametrize(
    ("kind", "headers", "error", "seconds"),
    [
        (ChatCompletions, {"retry-after-ms": "4500", "retry-after": "5"}, {}, 4.5),
        (Anthropic, {"retry-after": "90"}, {}, 90),
        (Anthropic, {"retry-after": "2.5"}, {}, 2.5),
        (ChatCompletions, {"retry-after": formatdate(time.time() - 5, usegmt=True)}, {}, 0),
        (Gemini, {}, {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": [RETRY_INFO]}, 37),
    ],
)
async def test_the_wait_is_the_one_that_the_provider_asks_for(
    kind, headers, error, seconds, provider, sqlite_db, waits
):
    provider.replies.append({"status": 429, "headers": headers, "response": {"error": error}})
    run = await started(sayso.Agent("talker", model=serve(provider, kind("Hello."))), sqlite_db)
    assert (run.output, waits) == ("Hello.", [seconds])


@pytest.mark.parametrize(
    ("headers", "error", "told"),
    [
        ({"retry-after": "3600"}, {}, "3,600 seconds"),
        ({}, {"code": "insufficient_quota"}, "429"),
    ],
)
async def test_a_refusal_that_will_not_pass_soon_fails_the_run_at_once(
    headers, error, told, provider, sqlite_db
):
    provider.replies.append({"status": 429, "headers": headers, "response": {"error": error}})
    run = await started(sayso.Agent("talker", model=serve(provider, ChatCompletions())), sqlite_db)
    assert told in run.error.message and len(provider.requests) == 1


@pytest.mark.parametrize("kind", [ChatCompletions, Anthropic, Gemini, Ollama])
async def test_a_server_that_is_not_running_is_named(kind, sqlite_db):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        model = {"name": kind.model, "base_url": f"http://{host}"}
        run = await started(sayso.Agent("talker", model=model), sqlite_db)
    assert f"server at {host} is running" in run.error.message


@pytest.mark.parametrize(
    ("status", "settings", "advice"),
    [
        (401, {}, "add `api_key`"),
        (401, {"api_key": "a-wrong-key"}, "Check the key"),
        (404, {}, "Check the model's name"),
    ],
)
async def test_a_mistake_in_the_settings_gets_its_way_out(status, settings, advice, provider, sqlite_db):
    provider.replies.append(Refusal("No.", status).reply)
    model = serve(provider, ChatCompletions(), **settings)
    assert advice in (await started(sayso.Agent("talker", model=model), sqlite_db)).error.message


async def test_a_base_url_with_no_scheme_is_refused_before_the_run(sqlite_db):
    agent = sayso.Agent("talker", model={"name": "openai:local", "base_url": "127.0.0.1/v1"})
    with pytest.raises(sayso.ConfigError, match="http://"):
        await started(agent, sqlite_db)


@pytest.mark.parametrize(
    ("field", "output"), [("messages[3].content", "Done."), ("tools[0].function.description", None)]
)
async def test_a_string_that_is_too_long_is_trimmed_only_if_it_is_a_result(
    field, output, provider, sqlite_db
):
    refusal = Refusal(f"Invalid '{field}': string too long.", code="string_above_max_length")
    provider.replies += [completion("", "{}", name="read"), refusal.reply]

    def read() -> str:
        return "word " * 1000

    agent = sayso.Agent("reader", model=serve(provider, ChatCompletions("Done.")), tools=[read])
    assert (await started(agent, sqlite_db)).output == output


async def test_a_reply_is_priced_by_the_tier_that_served_it(provider, sqlite_db):
    cost = {}
    for tier in ("default", "flex", "priority"):
        provider.replies.append(
            {"response": completion("Hi.")["response"] | {"model": "gpt-5", "service_tier": tier}}
        )
        agent = sayso.Agent("talker", model=serve(provider, ChatCompletions(), service_tier="priority"))
        cost[tier] = (await started(agent, sqlite_db)).usage.usd
    assert (cost["flex"], cost["priority"]) == pytest.approx((cost["default"] / 2, cost["default"] * 2))
