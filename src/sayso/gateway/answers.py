"""What a client is told about a call: the server's own answer if there is one, and otherwise why there is none."""

import json
import logging
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any

from mcp import MCPError, types

from sayso.errors import Invalid, SaysoError, UnknownOutcome
from sayso.gate import outcomes
from sayso.gate.caller import ExternalCall
from sayso.policy.durations import format_duration
from sayso.tools.connection import to_result
from sayso.tools.results import to_json
from sayso.tools.schema import check_args
from sayso.tools.tool import Result

logger = logging.getLogger("sayso")

REFUSED = -1
"""The error code that the protocol has for a request that a person turned down."""


class NoResult(MCPError):
    """A call has no answer from its server: it waits for a person, or it did not run."""

    def __init__(self, message: str, pause: str | None = None) -> None:
        super().__init__(REFUSED, message, {"sayso/pause": pause} if pause else None)


async def to_stored(answering: Awaitable[types.Result]) -> Result:
    """An answer as the ledger keeps it. The artifact is all of it, for whichever gateway hands it over."""
    try:
        answer = await answering
    except MCPError as error:
        kept = json.dumps({"error": error.error.model_dump(mode="json")})
        return Result(to_json(error.message), error=True, artifact=kept.encode())
    except UnknownOutcome:
        raise
    except SaysoError as error:
        return Result(public(error), error=True)
    fields = _passed_on(answer)
    shown = to_result(answer) if isinstance(answer, types.CallToolResult) else Result(to_json(fields))
    return replace(shown, artifact=json.dumps({"result": fields}).encode())


def _passed_on(answer: types.Result) -> dict[str, Any]:
    """An answer without what describes the connection that it came over. No shared cache may keep it."""
    fields = answer.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"cache_scope"})
    meta = fields.pop("_meta", None) or {}
    meta = {key: value for key, value in meta.items() if not key.startswith("io.modelcontextprotocol/")}
    return fields | ({"_meta": meta} if meta else {})


def tool_result(call: ExternalCall, listed: types.Tool | None, *, any_output: bool) -> types.CallToolResult:
    """The answer to a tool call that is over. Without `any_output`, structured content has to be an object."""
    if call.status == "answered":
        return _reviewers_result(call, listed.output_schema if listed else None)
    answer = types.CallToolResult.model_validate(_stored(call))
    if not (any_output or isinstance(answer.structured_content, dict | None)):
        answer.content = answer.content or [types.TextContent(text=json.dumps(answer.structured_content))]
        answer.structured_content = None
    if remark := outcomes.remark(call):
        answer.content.insert(0, types.TextContent(text=remark))
    return answer


def read_result(call: ExternalCall) -> types.ReadResourceResult:
    if call.status == "answered":
        return types.ReadResourceResult(
            contents=[types.TextResourceContents(uri=call.args["uri"], text=_told(call))]
        )
    return types.ReadResourceResult.model_validate(_stored(call))


def prompt_result(call: ExternalCall) -> types.GetPromptResult:
    if call.status == "answered":
        text = types.TextContent(text=_told(call))
        return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=text)])
    return types.GetPromptResult.model_validate(_stored(call))


def sampling_result(call: ExternalCall) -> types.CreateMessageResultWithTools:
    if call.status == "answered":
        text = types.TextContent(text=_told(call))
        return types.CreateMessageResultWithTools(role="assistant", content=text, model="a reviewer")
    return types.CreateMessageResultWithTools.model_validate(_stored(call))


def pending(call: ExternalCall, link: str | None, again: str, within: timedelta) -> NoResult:
    """Says that a call waits, and that the client has to do `again` to collect it."""
    if call.pause is None:
        return NoResult(f"This call has no result yet. To get it, {again}.")
    if call.status == "unknown":
        cause = str(call.message).partition("\n")[0]
        state = f"The outcome of this call is unknown, and a person's decision is pending. {cause}"
    else:
        state = "Approval is pending: this call has not run, and waits for a person."
    where = f"at {link}" if link else f"in their terminal, where `sayso inbox` lists it as {call.pause.id}"
    return NoResult(
        f"{state} Tell the user, who can review it {where} . Their decision runs nothing by itself. "
        f"Once they have decided, {again}, within {format_duration(within)}.",
        call.pause.id,
    )


def error_result(text: str, meta: dict[str, Any] | None = None) -> types.CallToolResult:
    """An error result, which a model gets to read and no client takes for done."""
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True, _meta=meta)


def protocol_error(error: SaysoError) -> MCPError:
    return MCPError(
        types.INVALID_PARAMS if isinstance(error, Invalid) else types.INTERNAL_ERROR, public(error)
    )


def public(error: SaysoError) -> str:
    """An error's first line. The rest, such as a server's stderr, goes to the log, for the gateway's owner."""
    if error.code in ("config", "ledger"):
        logger.error("%s", error.message)
    return error.message.partition("\n")[0]


def _stored(call: ExternalCall) -> Any:
    """The answer that `to_stored` kept. Raises it if it is an error, and `NoResult` if there is none."""
    if not call.artifact:
        raise NoResult(_told(call))
    kept = json.loads(call.artifact)
    if error := kept.get("error"):
        message = "\n".join(filter(None, [outcomes.remark(call), error["message"]]))
        raise MCPError(error["code"], message, error["data"])
    return kept["result"]


def _told(call: ExternalCall) -> str:
    told = outcomes.told(call)
    return told if isinstance(told, str) else json.dumps(told)


def _reviewers_result(call: ExternalCall, schema: dict[str, Any] | None) -> types.CallToolResult:
    content: list[types.ContentBlock] = [types.TextContent(text=_told(call))]
    if schema is None:
        return types.CallToolResult(content=content)
    # Clients throw away a result that does not fit the tool's output schema, unless it is an error.
    names = list(schema.get("properties", ()))
    for structured in (call.result, dict.fromkeys(names[:1], call.result)):
        with suppress(Invalid):
            if structured := check_args(schema, structured):
                return types.CallToolResult(content=content, structured_content=structured)
    return error_result(f"A reviewer answered in place of the tool: {_told(call)}")
