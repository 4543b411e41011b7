"""The real clients, against a server that answers as each test tells it to."""

import json
import sys

import pytest
from langgraph.graph import START, MessagesState, StateGraph

import sayso
from sayso.agents.models import requests
from sayso.testing import ScriptedModel
from tests.agents.graphs.runs import decided, resumed, started

KEY = "key-that-must-not-show"


def completion(text="", *arguments, finish="stop", id="same", name="pay"):
    calls = [{"id": id, "type": "function", "function": {"name": name, "arguments": it}} for it in arguments]
    message = {"role": "assistant", "content": text, "tool_calls": calls}
    usage = {"prompt_tokens": 1000, "completion_tokens": 5, "total_tokens": 1005}
    usage["prompt_tokens_details"] = {"cached_tokens": 800}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return {"response": {"id": "1", "model": "gpt-4o", "choices": [choice], "usage": usage}}


def streamed(reply):
    whole = reply["response"]
    [choice] = whole["choices"]
    calls = [{**each, "index": index} for index, each in enumerate(choice["message"]["tool_calls"])]
    events = [
        {
            **whole,
            "usage": None,
            "choices": [{"index": 0, "delta": {**choice["message"], "tool_calls": calls}}],
        }
    ]
    if choice["finish_reason"]:
        events.append(
            {**whole, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
        )
    return {
        "content_type": "text/event-stream",
        "response": "".join(f"data: {json.dumps(it)}\n\n" for it in events),
    }


def refusal(status):
    return {"status": status, "response": {"error": {"message": f"No luck for {KEY}", "code": status}}}


@pytest.fixture
def agent(provider, effects, monkeypatch):
    monkeypatch.setattr(requests, "_backoff", lambda attempt: 0)

    def pay(amount: int) -> str:
        """Pay."""
        effects.add("pay", amount=amount)
        return "paid"

    def agent(name="openai:gpt-4o", **settings):
        return sayso.Agent("payer", model={"name": name, "base_url": provider.url, **settings}, tools=[pay])

    return agent


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    ("arguments", "finish", "told"),
    [
        ('{"amount": 10', "length", "cut off"),
        ('{"amount": 10', "tool_calls", "JSON"),
    ],
)
async def test_half_a_call_never_runs(
    arguments, finish, told, streaming, agent, provider, sqlite_db, effects
):
    replies = [
        completion("", arguments, finish=finish),
        completion("", '{"amount": 100}'),
        completion("Done."),
    ]
    provider.replies += map(streamed, replies) if streaming else replies
    run = await started(agent(streaming=streaming), sqlite_db)
    assert (run.output, effects.all(), run.usage.tokens) == ("Done.", [("pay", {"amount": 100})], 3015)
    assert told in provider.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("arguments", ["[100]", '"100"', "100"])
async def test_the_model_is_told_of_arguments_that_are_no_object(
    arguments, streaming, agent, provider, sqlite_db, effects
):
    replies = [completion("", arguments), completion("", '{"amount": 100}'), completion("Done.")]
    provider.replies += map(streamed, replies) if streaming else replies
    run = await started(agent(streaming=streaming), sqlite_db)
    assert (run.output, effects.all(), run.usage.replies) == ("Done.", [("pay", {"amount": 100})], 3)
    assert "JSON object" in provider.requests[1]["messages"][-1]["content"]


async def test_a_runs_model_replaces_those_of_the_whole_tree(provider, sqlite_db, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    never = ScriptedModel([])
    low = sayso.Agent("low", template="react-critic", model=never, models={"critic": never})
    mid = sayso.Agent("mid", template="meta", model="anthropic:has-no-key", workers=[low, _own_graph(never)])
    top = sayso.Agent("top", template="meta", model=never, workers=[mid])
    provider.replies += [
        *(completion("", '{"task": "Go."}', name=name) for name in ("mid", "low")),
        *map(completion, ["Low.", '{"score": 1}']),
        completion("", '{"task": "Go."}', name="own"),
        *map(completion, ["Own.", "Mid.", "Top."]),
    ]
    run = await started(top, sqlite_db, model="openai:chosen")
    assert (run.output, never.requests) == ("Top.", [])
    assert [each["model"] for each in provider.requests] == ["chosen"] * 8


def _own_graph(model):
    async def answer(state, config):
        return {"messages": await config["configurable"]["sayso_model"].ainvoke(state["messages"])}

    graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer")
    return sayso.Agent("own", graph=graph, model=model)


async def test_a_missing_key_of_a_worker_with_its_own_graph_stops_the_start(sqlite_db):
    top = sayso.Agent("top", template="meta", model=ScriptedModel([]), workers=[_own_graph("openai:gpt-5")])
    with pytest.raises(sayso.ConfigError, match="Set OPENAI_API_KEY"):
        await started(top, sqlite_db)


async def test_a_stream_that_breaks_off_is_asked_for_again(agent, provider, sqlite_db, effects):
    provider.replies += map(streamed, [completion("", '{"amount": 10', finish=None), completion("Done.")])
    run = await started(agent(streaming=True), sqlite_db)
    assert (run.output, effects.all()) == ("Done.", [])


@pytest.mark.parametrize("id", ["same", "", None])
async def test_calls_with_one_id_or_none_are_separate_calls(id, agent, provider, sqlite_db, effects):
    provider.replies += [completion("", '{"amount": 1}', '{"amount": 2}', id=id), completion("Done.")]
    run = await started(agent(), sqlite_db, interrupt=True)
    run = await decided(agent(), sqlite_db, run, sayso.Approve(), 1)
    run = await decided(agent(), sqlite_db, run, sayso.Reject())
    *_, reply, first, second = provider.requests[1]["messages"]
    assert [each["id"] for each in reply["tool_calls"]] == [first["tool_call_id"], second["tool_call_id"]]
    assert (run.output, effects.all(), second["content"]) == ("Done.", [("pay", {"amount": 2})], "paid")


@pytest.mark.parametrize("fault", [refusal(429), refusal(500), None], ids=["429", "500", "timeout"])
async def test_a_provider_that_stays_down_fails_the_run_and_resume_repeats_no_tool(
    fault, agent, provider, sqlite_db, effects
):
    provider.replies.append(completion("", '{"amount": 1}'))
    run = await started(agent(), sqlite_db, interrupt=True)
    provider.replies += [fault] * requests.ATTEMPTS
    run = await decided(agent(api_key=KEY, timeout=60 if fault else 0.3), sqlite_db, run, sayso.Approve())
    assert (run.status, run.error.code) == ("failed", "model_error")
    assert (str(fault["status"]) if fault else "timed out") in run.error.message
    assert "4 times" in run.error.message and KEY not in run.error.message

    provider.replies[:] = [refusal(503), completion("Done.")]
    run = await resumed(agent(), sqlite_db, run)
    assert (run.output, run.usage.replies, effects.names()) == ("Done.", 2, ["pay"])


@pytest.mark.parametrize(
    "name", ["openai:gpt-4o", "anthropic:claude-haiku-4-5", "google:gemini-2.5-flash", "ollama:qwen3"]
)
@pytest.mark.parametrize(
    ("status", "attempts"), [(401, 1), (429, requests.ATTEMPTS), (500, requests.ATTEMPTS)]
)
async def test_only_a_passing_fault_is_tried_again(name, status, attempts, agent, provider, sqlite_db):
    provider.replies += [refusal(status)] * 20
    run = await started(agent(name), sqlite_db)
    assert (run.error.code, len(provider.requests)) == ("model_error", attempts)


async def test_ollama_proposes_a_call_and_hears_of_the_edit(agent, provider, sqlite_db, effects):
    def line(**message):
        counts = {"prompt_eval_count": 20, "eval_count": 4}
        end = {"model": "qwen3", "done": True, "done_reason": "stop", **counts}
        return {"response": {"message": {"role": "assistant", "content": "", **message}, **end}}

    provider.replies += [
        line(tool_calls=[{"function": {"name": "pay", "arguments": {"amount": 9}}}]),
        line(content="Done."),
    ]
    run = await started(agent("ollama:qwen3:8b"), sqlite_db, interrupt=True)
    run = await decided(agent("ollama:qwen3:8b"), sqlite_db, run, sayso.Edit(args={"amount": 2}))
    assert (run.output, run.usage.tokens, effects.all()) == ("Done.", 48, [("pay", {"amount": 2})])
    assert provider.requests[1]["model"] == "qwen3:8b"
    assert "A reviewer changed" in provider.requests[1]["messages"][-1]["content"]


async def test_a_server_named_by_base_url_gets_the_settings_and_not_the_providers_key(
    agent, provider, sqlite_db, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    provider.replies.append(completion("Hello."))
    assert (await started(agent(temperature=0.25), sqlite_db)).output == "Hello."
    assert provider.requests[0]["temperature"] == 0.25
    assert KEY not in str(provider.headers[0])


@pytest.mark.parametrize(
    ("model", "told"),
    [
        ("openai:gpt-5", "Set OPENAI_API_KEY"),
        (" Anthropic:claude-sonnet-4-5 ", "Set ANTHROPIC_API_KEY"),
        ("google:gemini-2.5-flash", "Set GOOGLE_API_KEY"),
        ("gpt-5", "provider:name"),
        ("opnai:gpt-5", 'Did you mean "openai"'),
        ({"name": "openai:gpt-5", "temprature": 1}, 'Did you mean "temperature"'),
        ({"name": "openai:gpt-4o", "api_key": KEY, "temperature": "hot"}, "temperature"),
        ("ollama:qwen3", "pip install 'sayso[ollama]'"),
    ],
)
async def test_a_model_that_cannot_be_used_gets_one_line_with_the_way_out(
    model, told, sqlite_db, monkeypatch
):
    monkeypatch.setitem(sys.modules, "langchain_ollama", None)
    with pytest.raises(sayso.ConfigError) as refused:
        await started(sayso.Agent("any", model=model), sqlite_db)
    assert told in refused.value.message
    assert "\n" not in refused.value.message and KEY not in refused.value.message
