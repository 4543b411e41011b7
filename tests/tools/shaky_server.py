"""An MCP server that notes what it is told in notes.txt, and then dies, hangs or fails if asked to.

`schema.json` replaces its tool's schema. It speaks the 2025 protocol over stdio, by hand, because importing
the SDK takes longer than most tests do. `shaky_sdk.py` has the same tools behind the SDK.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

THEN = {"enum": ["answer", "die", "hang", "refuse", "fail", "announce", "report", "wait", "ask"]}
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}, "then": THEN}, "required": ["text"]}
replies = asyncio.Queue()


class Refusal(Exception):
    """Its arguments are the code, message and data of a JSON-RPC error."""


def list_tools(cursor):
    if cursor:
        return {"tools": [{"name": "pid", "inputSchema": {"type": "object"}}]}
    changed = Path("schema.json")
    note = {
        "name": "note",
        "description": "Take a note.",
        "inputSchema": json.loads(changed.read_text()) if changed.exists() else SCHEMA,
        "annotations": {"readOnlyHint": True, "idempotentHint": True},
    }
    return {"tools": [note], "nextCursor": "2"}


async def call_tool(name, arguments, announce, report, ask):
    if name == "pid":
        return {"content": [{"type": "text", "text": str(os.getpid())}]}
    with Path("notes.txt").open("a") as notes:
        print(arguments["text"], file=notes)
    then = arguments.get("then")
    match then:
        case "die":
            print("out of memory", file=sys.stderr, flush=True)
            os._exit(1)
        case "hang":
            await asyncio.Event().wait()
        case "wait":
            while not Path("go").exists():
                await asyncio.sleep(0.02)
        case "refuse":
            raise Refusal(-32042, "The notebook is full.", {"pages": 0})
        case "announce":
            await announce()
        case "ask":
            await ask()
        case "report":
            await report(1, 2, "halfway")
    return {"content": [{"type": "text", "text": "Noted."}], "isError": then == "fail"}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


async def result_of(method, params):
    async def announce():
        send(method="notifications/tools/list_changed")

    async def report(progress, total, message):
        told = {"progress": progress, "total": total, "message": message}
        send(
            method="notifications/progress", params=told | {"progressToken": params["_meta"]["progressToken"]}
        )

    async def ask():
        send(id="roots", method="roots/list")
        error = (await replies.get())["error"]
        raise Refusal(error["code"], error["message"], None)

    match method:
        case "initialize":
            return {
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {"listChanged": True}},
                "serverInfo": {"name": "shaky", "version": "1"},
            }
        case "tools/list":
            return list_tools(params.get("cursor"))
        case "tools/call":
            return await call_tool(params["name"], params.get("arguments"), announce, report, ask)
    raise Refusal(-32601, "Method not found", None)


async def answer(request):
    try:
        send(id=request["id"], result=await result_of(request["method"], request.get("params", {})))
    except Refusal as refusal:
        send(id=request["id"], error=dict(zip(("code", "message", "data"), refusal.args, strict=True)))


async def main():
    answering = []
    while line := await asyncio.to_thread(sys.stdin.readline):
        if "method" not in (request := json.loads(line)):
            replies.put_nowait(request)
        elif "id" in request:
            answering.append(asyncio.create_task(answer(request)))


if __name__ == "__main__":
    asyncio.run(main())
