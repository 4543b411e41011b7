"""Replies that are cut off, filtered or refused, as each provider sends them to its real client."""

import json
from typing import get_args
from uuid import uuid4

import pytest
from anthropic.types.beta import BetaStopReason
from google.genai.types import FinishReason
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from openai import DefaultAsyncHttpxClient
from openai.types.responses import ResponseStatus

import sayso
from sayso.agents.models import requests, resolve
from sayso.agents.settings import TEMPLATES
from sayso.testing import ScriptedModel, call
from tests.agents.graphs.runs import resumed, started
from tests.agents.graphs.test_own_graph import agent_of, as_a_subgraph, by_hand, inside_a_sync_node, prebuilt
from tests.agents.models.test_requests import completion, streamed
from tests.agents.templates.driving import send_tool

ARGS = {"to": "a"}


def events(*each):
    lines = (
        (f"event: {it['type']}\n" if "type" in it else "") + f"data: {json.dumps(it)}\n\n" for it in each
    )
    return {"content_type": "text/event-stream", "response": "".join(lines)}


def anthropic(reason, text, calls, stream):
    blocks = [{"type": "text", "text": text}]
    blocks += [{"type": "tool_use", "id": "1", "name": "send", "input": ARGS}] * calls
    usage = {"input_tokens": 5, "output_tokens": 5}
    message = {
        "id": "1",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-5-5",
        "usage": usage,
    }
    if not stream:
        return {"response": {**message, "content": blocks, "stop_reason": reason}}
    deltas = [
        {"type": "text_delta", "text": text},
        {"type": "input_json_delta", "partial_json": json.dumps(ARGS)},
    ]
    sent = [{"type": "message_start", "message": {**message, "content": []}}]
    for index, (block, delta) in enumerate(zip(blocks, deltas, strict=False)):
        empty = block | ({"input": {}} if index else {"text": ""})
        sent.append({"type": "content_block_start", "index": index, "content_block": empty})
        sent.append({"type": "content_block_delta", "index": index, "delta": delta})
    return events(*sent, {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage})


def chat(reason, text, calls, stream):
    reply = completion(text, *[json.dumps(ARGS)] * calls, name="send", finish=reason)
    if reason == "refusal":
        [choice] = reply["response"]["choices"]
        choice["finish_reason"], choice["message"]["refusal"] = "stop", "I cannot."
    return streamed(reply) if stream else reply


def responses(reason, text, calls, stream):
    part = {"type": "output_text", "text": text, "annotations": []}
    if reason == "refusal":
        part, reason = {"type": "refusal", "refusal": "I cannot."}, "completed"
    send = {"type": "function_call", "id": "f", "call_id": "1", "name": "send", "arguments": json.dumps(ARGS)}
    output = [{"type": "message", "id": "m", "role": "assistant", "content": [part]}, *[send] * calls]
    whole = {"id": uuid4().hex, "object": "response", "created_at": 1, "model": "gpt-5", "output": output}
    if reason in get_args(ResponseStatus):
        whole["status"] = reason
    else:
        whole |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    if not stream:
        return {"response": whole}
    return events(
        {
            "type": "response.output_text.delta",
            "output_index": 0,
            "content_index": 0,
            "item_id": "m",
            "delta": text,
        },
        *[{"type": "response.output_item.added", "output_index": 1, "item": send}] * calls,
        {"type": f"response.{whole['status']}", "response": whole},
    )


def gemini(reason, text, calls, stream):
    parts = [{"text": text}, *[{"functionCall": {"name": "send", "args": ARGS}}] * calls]
    whole = {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}]}
    if reason == "JAILBREAK":
        whole = {"promptFeedback": {"blockReason": reason}}
    return events(whole) if stream else {"response": whole}


def ollama(reason, text, calls, stream):
    sends = [{"function": {"name": "send", "arguments": ARGS}}] * calls
    message = {"role": "assistant", "content": text, "tool_calls": sends}
    return {"response": {"model": "qwen3", "message": message, "done": bool(reason), "done_reason": reason}}


CLIENTS = {
    anthropic: ("end_turn", {"name": "anthropic:claude-sonnet-5-5", "max_tokens": 100}),
    chat: ("stop", {"name": "openai:gpt-5"}),
    responses: ("completed", {"name": "openai:gpt-5", "use_responses_api": True}),
    gemini: ("STOP", {"name": "google:gemini-3.8-flash"}),
    ollama: ("stop", {"name": "ollama:qwen3"}),
}
ENDINGS = {
    anthropic: ["max_tokens", "refusal", "brand_new", None],
    chat: ["length", "content_filter", "refusal"],
    responses: ["max_output_tokens", "content_filter", "refusal"],
    gemini: ["MAX_TOKENS", "PROHIBITED_CONTENT", "JAILBREAK", "BRAND_NEW", None],
    ollama: ["length", "brand_new", None],
}


def client(wire, provider, stream=False, **settings):
    streaming = {"streaming": True} if stream and wire is not ollama else {}  # Ollama's client always streams
    return resolve({**CLIENTS[wire][1], "base_url": provider.url, **streaming, **settings})


def template(model, tools):
    return sayso.Agent("own", model=model, tools=tools)


def graph(build):
    return lambda model, tools: agent_of(build(model, tools))


@pytest.mark.filterwarnings("ignore:BRAND_NEW is not a valid")
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("build", [template, graph(prebuilt)], ids=["template", "graph"])
@pytest.mark.parametrize("wire", CLIENTS)
async def test_an_unfinished_reply_is_no_answer_and_runs_no_call(
    wire, build, stream, provider, sqlite_db, effects, monkeypatch
):
    monkeypatch.setattr(requests, "_backoff", lambda attempt: 0)
    agent = build(client(wire, provider, stream), [send_tool(effects)])
    cut_off = ENDINGS[wire][0]
    async with sayso.Runtime([agent], db=sqlite_db) as runtime:
        provider.replies.append(
            wire(cut_off, "Half", 1, stream)
        )  # the model is told of this one, and goes on
        run = None
        for reason, calls in [(cut_off, 0), *((each, n) for each in ENDINGS[wire][1:] for n in (0, 1))]:
            is_retried = reason is None and build is template and (stream or wire is ollama)
            provider.replies += [wire(reason, "Half", calls, stream)] * (
                requests.ATTEMPTS if is_retried else 1
            )
            run = await (runtime.resume(run.id) if run else runtime.start("own", "Go."))
            run = await runtime.wait(run.id)
            assert (run.status, run.error.code) == ("failed", "model_error"), reason
            assert f"{reason or 'no finish reason'})" in run.error.message
        provider.replies.append(wire(CLIENTS[wire][0], "Whole.", 0, stream))
        run = await runtime.wait((await runtime.resume(run.id)).id)
    assert (run.output, effects.all(), run.usage.replies) == ("Whole.", [], len(provider.requests))
    assert "cut off" in json.dumps(provider.requests[-1])


def ended(reason, content="Half", **fields):
    return AIMessage(content, response_metadata={"finish_reason": reason}, **fields)


async def test_every_reason_in_the_providers_sdks_is_known(sqlite_db):
    reasons = [*get_args(BetaStopReason), *get_args(ResponseStatus), *(each.name for each in FinishReason)]
    agent = template(ScriptedModel(lambda messages: ended(messages[-1].text)), [])
    async with sayso.Runtime([agent], db=sqlite_db) as runtime:
        runs = {
            each: await runtime.wait((await runtime.start("own", each)).id)
            for each in [*reasons, "lengthlength"]
        }
    done = {reason for reason, run in runs.items() if run.status == "done"}
    assert done == {"end_turn", "stop_sequence", "tool_use", "completed", "STOP"}


@pytest.mark.parametrize("build", [template, graph(by_hand)], ids=["template", "graph"])
@pytest.mark.parametrize("reason", ["eos", None])
async def test_an_unknown_or_missing_reason_fails_only_at_the_providers_own_service(
    reason, build, provider, sqlite_db
):
    async def to_stand_in(request):
        request.url = request.url.copy_with(scheme="http", host="127.0.0.1", port=provider.server_port)

    http = DefaultAsyncHttpxClient(event_hooks={"request": [to_stand_in]}, trust_env=False)
    own = ChatOpenAI(model="gpt-5", api_key="none", http_async_client=http)
    others = client(chat, provider), client(anthropic, provider, name="anthropic:qwen3")
    provider.replies += [wire(reason, "Hello.", 0, False) for wire in (chat, chat, anthropic)]
    runs = [await started(build(model, []), sqlite_db) for model in (own, *others)]
    assert [run.status for run in runs] == ["failed", "done", "done"]
    assert (reason or "no finish reason") in runs[0].error.message


@pytest.mark.parametrize(
    ("name", "role"), [(name, role) for name in TEMPLATES for role in TEMPLATES[name].roles]
)
async def test_no_role_of_any_template_goes_on_from_a_reply_that_was_cut_off(name, role, sqlite_db):
    says = {"planner": '{"steps": ["Do it."]}', "critic": '{"score": 1}'}
    stray = [call("reply", score=1, steps=["Do it."])] if role in ("planner", "critic", "writer") else []
    replies = [says.get(role, "Whole."), ended("length", says.get(role, "Half"), tool_calls=stray)]
    models = {each: ScriptedModel([says.get(each, "Whole.")]) for each in TEMPLATES[name].roles}
    models[role] = ScriptedModel(lambda messages: replies.pop())
    workers = [sayso.Agent("idle", model=ScriptedModel([]))] if "meta" in name else []
    agent = sayso.Agent("any", template=name, models=models, workers=workers)
    run = await started(agent, sqlite_db)
    assert (run.error.code, "was cut off (length)" in run.error.message) == ("model_error", True)
    assert (await resumed(agent, sqlite_db, run)).output == "Whole."


def streaming_node(model, tools):
    async def think(state):
        return {"messages": [chunk async for chunk in model.astream(state["messages"])]}

    return StateGraph(MessagesState).add_node(think).add_edge(START, "think")


@pytest.mark.parametrize(
    "build", [template, *map(graph, [by_hand, inside_a_sync_node, as_a_subgraph, streaming_node])]
)
async def test_a_refusal_in_a_worker_fails_the_run_until_it_is_resumed(build, sqlite_db):
    replies = ["Whole.", ended("refusal")]
    worker = build(ScriptedModel(lambda messages: replies.pop()), [])
    lead = ScriptedModel([call("own", task="Go."), lambda messages: messages[-1].text])
    agent = sayso.Agent("lead", template="meta", model=lead, workers=[worker])
    run = await started(agent, sqlite_db)
    assert "was refused or filtered (refusal)" in run.error.message
    assert (await resumed(agent, sqlite_db, run)).output == "Whole."


@pytest.mark.parametrize("arguments", ['{"to": "a"}', '{"to": "a'])
async def test_a_cut_off_call_does_not_run_when_a_node_copies_it(arguments, provider, sqlite_db, effects):
    model = client(chat, provider)

    async def think(state):
        reply = await model.ainvoke(state["messages"])
        return {"messages": [AIMessage(reply.content, tool_calls=reply.tool_calls)]}

    builder = StateGraph(MessagesState).add_node(think).add_node("tools", sayso.toolbox([send_tool(effects)]))
    builder.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge(
        "tools", "think"
    )
    provider.replies += [completion("", arguments, name="send", finish="length")]
    provider.replies += [completion("", '{"to": "ab"}', name="send"), completion("Done.")]
    run = await started(agent_of(builder), sqlite_db)
    assert (run.output, effects.all()) == ("Done.", [("send", {"to": "ab"})])


async def test_a_node_can_say_that_it_expects_a_reply_to_be_cut_off(sqlite_db):
    model = ScriptedModel([ended("length", "yes")]).with_config(tags=["sayso_cut_off_ok"])
    assert (await started(agent_of(by_hand(model, [])), sqlite_db)).output == "yes"


@pytest.mark.parametrize(
    ("source", "name", "status"),
    [("anthropic", "claude", "failed"), ("openai", "gpt-5", "failed"), ("openai", "llama", "done")],
)
async def test_behind_a_wrapper_the_reply_tells_whose_service_it_is_from(source, name, status, sqlite_db):
    about = {"finish_reason": "brand_new", "model_provider": source, "model_name": name}
    model = ScriptedModel([AIMessage("Hello.", response_metadata=about)])
    assert (await started(template(model, []), sqlite_db)).status == status
