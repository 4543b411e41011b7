"""How each way in makes its call. The same code leaves the call open, and comes back for it after an upgrade."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager

import sayso
from sayso.hooks import storage
from tests.adapters.frameworks.scripts import Use, driver
from tests.gateway.conftest import served, text
from tests.released.every_way import shop
from tests.released.gateway.test_gateway import upstream

ADAPTERS = ["on_langgraph", "on_openai_agents", "on_pydantic_ai"]
OVER_HTTP = {"agent": "billing", "name": "invoice", "args": {"amount": 40}, "thread": "march"}


def gate(name, db):
    return sayso.Gate(name, policy=sayso.Policy(default="ask"), db=db)


def through_gate(db, key):
    with gate("script", db) as own, own.thread("ticket-41"):
        return own.run(shop.cancel, {"order": f"by {key or 'arguments'}"}, key=key, wait=0)


def adapter(name, gate):
    return driver(name)(gate, [shop.refund], [[Use("refund", {"amount": 20})]], {"wait": 0})


@asynccontextmanager
async def gateway(db, folder):
    """The gateway's Runtime, and a function by which an MCP client takes a note."""
    async with served(db, upstream(folder), hold=0.05) as running, running.client() as client:

        async def note(words):
            return text(await client.call_tool("note", {"text": words}))

        yield running.runtime, note


async def hook(site, command):
    """The process that Claude Code starts before it runs a command."""
    storage.write(storage.path("remote", "site"), {"url": site.url, "token": site.tokens["caller"]})
    options = ["claude-code", "--agent=coder", "--wait=120", "--remote=site"]
    pipes = dict.fromkeys(["stdin", "stdout"], asyncio.subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(sys.executable, "-m", "sayso.hooks", *options, **pipes)
    call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": "call-1"}
    event = {"hook_event_name": "PreToolUse", "session_id": "session-1", "cwd": "/project", **call}
    process.stdin.write(json.dumps(event).encode())
    process.stdin.close()
    return process


async def hook_allows(process):
    answer = json.loads((await process.communicate())[0])
    return answer["hookSpecificOutput"]["permissionDecision"] == "allow"


async def chat(site, **fields):
    """The last event that an AG-UI front end gets."""
    said = [{"id": "1", "role": "user", "content": "note"}]
    body = {"threadId": "chat-1", "runId": "1", "messages": said, "forwardedProps": {"interrupt": True}}
    response = await site["customer-1"].post("/api/agents/support/ag-ui", json=body | fields)
    return json.loads([line for line in response.text.splitlines() if line.startswith("data: ")][-1][6:])
