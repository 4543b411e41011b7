"""An MCP server that answers from `answers.json`, and exits at once while that file is missing.

The file maps a method, followed by any cursor in brackets, to its result. A call returns its own arguments.
"""

import json
import sys
from pathlib import Path

if not Path("answers.json").exists():
    sys.exit("The token has expired.")

for request in map(json.loads, sys.stdin):
    params = request.get("params", {})
    results = {
        "initialize": {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}, "prompts": {}},
            "serverInfo": {"name": "listing", "version": "1"},
        },
        "tools/call": {"content": [{"type": "text", "text": json.dumps(params.get("arguments"))}]},
    } | json.loads(Path("answers.json").read_text())
    key = request["method"] + (f"[{params['cursor']}]" if "cursor" in params else "")
    answer = (
        {"result": results[key]} if key in results else {"error": {"code": -32602, "message": "Unknown."}}
    )
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
