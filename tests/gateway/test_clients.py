"""The official clients, in processes of their own, against `sayso gateway` and `sayso serve`."""

import asyncio
import json
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from subprocess import PIPE

import pytest
from mcp import Client, MCPError, StdioServerParameters

from sayso import Edit, Policy, Reject, Runtime
from tests.gateway.conftest import (
    abandoned_pause,
    command,
    http_client,
    ledger_of,
    next_pause,
    served,
    settings,
)
from tests.tools import servers


@asynccontextmanager
async def typescript(generation, target):
    source = Path(__file__).with_name("client.mjs").read_text()
    options = ["--input-type=module", "-e", source, generation, json.dumps(target)]
    node = await asyncio.create_subprocess_exec(
        "node", *options, stdin=PIPE, stdout=PIPE, cwd=servers.node_modules().parent
    )

    async def call(name, arguments, seconds=90):
        node.stdin.write(
            json.dumps({"name": name, "arguments": arguments, "timeout": seconds * 1000}).encode() + b"\n"
        )
        return json.loads(await node.stdout.readline())

    try:
        yield json.loads(await node.stdout.readline()), call
    finally:
        node.stdin.close()
        await node.wait()


@asynccontextmanager
async def python(mode, target):
    if "url" in target:
        connecting = http_client(target["url"], target["token"], mode=mode)
    else:
        connecting = Client(StdioServerParameters(**target), mode=mode)

    async def call(name, arguments, seconds=90):
        try:
            return (await client.call_tool(name, arguments, read_timeout_seconds=seconds)).model_dump(
                by_alias=True
            )
        except MCPError as error:
            return {"error": error.message}

    async with connecting as client:
        yield [each.name for each in (await client.list_tools()).tools], call


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize(
    ("language", "flavour"), [(python, "auto"), (python, "legacy"), (typescript, "1"), (typescript, "2")]
)
async def test_a_client_that_times_out_gets_its_edited_write_on_calling_again(
    tmp_path, folder, language, flavour, transport
):
    note = folder / "a.txt"
    draft = {"path": str(note), "content": "draft"}
    upstream, policy = (
        servers.filesystem(folder),
        {"default": "ask", "allow": ["read_*"], "deny": ["move_file"]},
    )
    async with AsyncExitStack() as stack:
        runtime = await stack.enter_async_context(Runtime(db=ledger_of(tmp_path)))
        if transport == "stdio":
            target = command(settings(tmp_path, upstream, policy=policy))
        else:
            gate = await stack.enter_async_context(
                served(ledger_of(tmp_path), upstream, policy=Policy(**policy))
            )
            target = {"url": gate.url, "token": "assistant"}
        names, call = await stack.enter_async_context(language(flavour, target))
        assert "write_file" in names and "move_file" not in names

        held = asyncio.create_task(call("write_file", draft))
        await runtime.decide((await next_pause(runtime)).id, Reject(message="Not yet."))
        assert (await held)["isError"]

        assert "timed out" in (await call("write_file", draft, seconds=0.3))["error"]
        await runtime.decide((await abandoned_pause(runtime)).id, Edit(args=draft | {"content": "final"}))
        await asyncio.sleep(0.2)
        assert not note.exists()

        assert not (await call("write_file", draft)).get("isError")
        assert (await call("read_text_file", {"path": str(note)}))["structuredContent"] == {
            "content": "final"
        }
