"""Real exchanges with providers, played through their real clients."""

import asyncio
import base64
import json
import sys
from pathlib import Path

import pytest
from langchain_core.tools import StructuredTool

import sayso
from tests.agents.graphs.runs import asked, decided, started

WITH_CALLS = [
    "anthropic-thinking-call",
    "anthropic-stream-thinking-call",
    "anthropic-four-parallel-calls",
    "anthropic-stream-parallel-calls",
    "openai-chat-parallel-calls",
    "openai-responses-parallel-calls",
    "openai-responses-reasoning-call",
    "gemini-signature-parallel-calls",
    "gemini-stream-signature-call",
]


def exchanges(data, name):
    return json.loads((Path(data) / "recordings" / f"{name}.json").read_bytes())["exchanges"]


def agent_for(first, url, ran):
    """The agent that made a recording: its model, and its tools by their schemas."""
    path, request = first["path"], first["request"]
    model = {"base_url": url, "streaming": "event-stream" in first["content_type"]}
    if "/models/" in path:
        model["name"] = f"google:{path.split('/')[-1].split(':')[0]}"
    elif path == "/v1/messages":
        model["name"] = f"anthropic:{request['model']}"
    else:
        model |= {"name": f"openai:{request['model']}", "use_responses_api": path.endswith("responses")}

    def as_tool(spec):
        def run(**args):
            ran.append((spec["name"], args))
            return "result-of-the-tool"

        schema = spec.get("input_schema") or spec.get("parameters") or spec["parameters_json_schema"]
        return StructuredTool(name=spec["name"], description="A tool.", args_schema=schema, func=run)

    specs = [it for each in request.get("tools", ()) for it in each.get("functionDeclarations", [each])]
    tools = [as_tool(each.get("function", each)) for each in specs]
    return sayso.Agent("played", model=model, tools=tools, policy=sayso.Policy(default="ask"))


def signed(value):
    """Each signature and reasoning item in a request, with what it vouches for."""
    if isinstance(value, list):
        return [it for each in value for it in signed(each)]
    if not isinstance(value, dict):
        return []
    if value.get("type") == "thinking":
        return [(value["signature"], value["thinking"])]
    if value.get("type") == "reasoning":
        return [(value["id"], value["encrypted_content"], value["summary"])]
    if "thoughtSignature" in value:  # Google takes both alphabets of base64
        return [(base64.urlsafe_b64decode(value["thoughtSignature"]), value["functionCall"]["name"])]
    return signed(list(value.values()))


@pytest.mark.parametrize("name", WITH_CALLS)
async def test_a_recorded_call_pauses_takes_an_edit_and_goes_back_as_it_came(
    name, shared_data, provider, sqlite_db
):
    played, ran = exchanges(shared_data, name), []
    provider.replies += played

    def agent():
        return agent_for(played[0], provider.url, ran)

    run = await started(agent(), sqlite_db)
    assert (run.status, ran) == ("paused", []), run.error
    approved = []
    while run.status == "paused" and len(provider.requests) == 1:
        call = run.pauses[0].call
        args = {key: f"edit {len(approved)}" for key in call.args}
        approved.append((call.name, args))
        run = await decided(agent(), sqlite_db, run, sayso.Edit(args=args) if args else sayso.Approve())

    assert run.status == ("done" if len(played) == 2 else "paused"), run.error
    assert ran == approved
    sent = json.dumps(provider.requests[1])
    assert sent.count("result-of-the-tool") == len(approved)
    assert sent.count("[A reviewer changed") == sent.count("edit ") == sum(bool(args) for _, args in approved)
    assert signed(provider.requests[1]) == signed(played[1]["request"])
    assert bool(signed(provider.requests[1])) == ("parallel" not in name or "signature" in name)
    reported = [tokens(each["response"]) for each in played[:2]]
    assert (run.usage.replies, run.usage.uncounted, run.usage.unpriced) == (2, reported.count(0), 0)
    assert run.usage.tokens == sum(reported)


def tokens(response):
    """What the provider itself reported for one reply."""
    lines = response.splitlines() if isinstance(response, str) else []
    usage = {}
    for event in [json.loads(line[5:]) for line in lines if line.startswith("data:")] or [response]:
        usage |= event.get("message", event).get("usage") or event.get("usageMetadata") or {}
    parts = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
    return (
        usage.get("total_tokens") or usage.get("totalTokenCount") or sum(usage.get(each, 0) for each in parts)
    )


async def test_cached_tokens_count_once_and_each_at_its_own_price(shared_data, provider, sqlite_db):
    played = exchanges(shared_data, "anthropic-cache-usage")[1]
    provider.replies.append(played)
    run = await started(agent_for(played, provider.url, []), sqlite_db)
    written = played["response"]["usage"]["output_tokens"]
    assert run.usage.tokens == 1532 + written
    assert run.usage.usd == pytest.approx((3 * 3 + 1111 * 0.3 + 418 * 3.75 + written * 15) / 1e6)


APPROVE = """
import asyncio, sys, sayso
from tests.agents.models.test_recordings import agent_for, exchanges

async def main(data, name, url, db, pause, run):
    async with sayso.Runtime([agent_for(exchanges(data, name)[0], url, [])], db=db) as runtime:
        await runtime.decide(pause, sayso.Approve(), by="ops")
        await runtime.wait(run)

asyncio.run(main(*sys.argv[1:]))
"""


async def test_signed_reasoning_goes_back_unchanged_from_another_process(shared_data, provider, sqlite_db):
    name = "anthropic-stream-thinking-call"
    played = exchanges(shared_data, name)
    provider.replies += played
    agent = agent_for(played[0], provider.url, [])
    run = await started(agent, sqlite_db)

    arguments = [shared_data, name, provider.url, sqlite_db, run.pauses[0].id, run.id]
    other = await asyncio.create_subprocess_exec(
        sys.executable, "-c", APPROVE, *arguments, cwd=Path(__file__).parents[3]
    )
    assert await other.wait() == 0

    assert len(provider.requests) == 2
    assert (await asked(agent, sqlite_db, "run", run.id)).status == "done"
    assert signed(provider.requests[1]) == signed(played[1]["request"]) != []
