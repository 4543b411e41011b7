"""What a client is told: the server's own answer where there is one, and otherwise why there is none."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mcp import MCPError, types

from sayso.errors import Invalid
from sayso.gate import outcomes
from sayso.gate.caller import ExternalCall
from sayso.tools.connection import Connection, Progress, to_result
from sayso.tools.results import to_json
from sayso.tools.schema import check_args
from sayso.tools.tool import Result

_AGAIN = "call this tool again with exactly the same arguments"


async def relay(connection: Connection, name: str, args: dict[str, Any], progress: Progress | None) -> Result:
    """Make the call. The result's artifact is the whole answer, for whichever gateway the caller collects from."""
    try:
        answer = await connection.call(name, args, progress)
    except MCPError as error:
        kept = json.dumps({"error": error.error.model_dump(mode="json")})
        return Result(to_json(error.message), error=True, artifact=kept.encode())
    fields = answer.model_dump(mode="json", by_alias=True, exclude_unset=True)
    # These describe the connection that the answer came over, not the one that it leaves by.
    meta = {
        k: v
        for k, v in (fields.pop("_meta", None) or {}).items()
        if not k.startswith("io.modelcontextprotocol/")
    }
    kept = json.dumps({"result": fields | ({"_meta": meta} if meta else {})})
    return replace(to_result(answer), artifact=kept.encode())


def final(call: ExternalCall, listed: types.Tool | None) -> types.CallToolResult:
    """The answer to a call that is over. Raises the server's own `MCPError`, if that was its answer."""
    remark = outcomes.remark(call)
    if call.artifact:
        kept = json.loads(call.artifact)
        if error := kept.get("error"):
            raise MCPError(error["code"], "\n".join(filter(None, [remark, error["message"]])), error["data"])
        answer = types.CallToolResult.model_validate(kept["result"])
        if remark:
            answer.content.insert(0, types.TextContent(text=remark))
        return answer
    told = outcomes.told(call)
    text = told if isinstance(told, str) else json.dumps(told)
    if call.status != "answered":
        return refusal(text)
    if listed is None or listed.output_schema is None:
        return types.CallToolResult(content=[types.TextContent(text=text)])
    # Clients throw away a result that does not fit the tool's output schema, unless it is an error.
    names = list(listed.output_schema.get("properties", ()))
    for structured in (call.result, dict.fromkeys(names[:1], call.result)):
        with suppress(Invalid):
            if structured := check_args(listed.output_schema, structured):
                return types.CallToolResult(
                    content=[types.TextContent(text=text)], structured_content=structured
                )
    return refusal(f"A reviewer answered in place of the tool: {text}")


def pending(call: ExternalCall, link: str | None) -> types.CallToolResult:
    """An error, so that no client takes the call for done."""
    if call.pause is None:
        return refusal(f"This call has no result yet. To get it, {_AGAIN}.")
    if call.status == "unknown":
        state = f"The outcome of this call is unknown, and a person's decision is pending. {call.message}"
    else:
        state = "Approval is pending: this call has not run, and waits for a person."
    where = f"at {link}" if link else f"in their terminal, where `sayso inbox` lists it as {call.pause.id}"
    answer = refusal(f"{state} Tell the user, who can review it {where} . Once they have decided, {_AGAIN}.")
    answer.meta = {"sayso/pause": call.pause.id}
    return answer


def refusal(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
