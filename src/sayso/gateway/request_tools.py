"""How resource reads, prompts and sampling requests appear to the policy and to a reviewer: as calls to tools."""

from dataclasses import replace
from typing import Any

from mcp import types
from pydantic import ValidationError

from sayso.gate.screening import described_tool
from sayso.records import ToolInfo
from sayso.tools.schema import check_args, dotted, invalid_arguments
from sayso.tools.tool import Tool

READ = "resources/read"
PROMPT = "prompts/get"
SAMPLE = "sampling/createMessage"

_READ = ToolInfo(
    name=READ,
    description="Read one of the server's resources.",
    schema={"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]},
)
_PROMPT = ToolInfo(
    name=PROMPT,
    description="Get one of the server's prompts.",
    schema={
        "type": "object",
        "properties": {
            "name": {"type": "string"},
            "arguments": {"type": "object", "additionalProperties": {"type": "string"}},
        },
        "required": ["name"],
    },
)
_SAMPLE = ToolInfo(
    name=SAMPLE,
    description="The server asks the client's model to answer these messages, at the client's expense.",
    schema={
        "type": "object",
        "properties": {
            "systemPrompt": {"type": "string"},
            "messages": {"type": "array", "items": {"type": "object"}},
            "maxTokens": {"type": "integer"},
        },
        "required": ["messages", "maxTokens"],
        "additionalProperties": True,
    },
)


def request_tools(server: str) -> dict[str, Tool]:
    return {
        READ: replace(described_tool(_READ), server=server),
        PROMPT: replace(described_tool(_PROMPT), server=server),
        SAMPLE: replace(described_tool(_SAMPLE), server=server, validate=_validate_sampling),
    }


def _validate_sampling(args: dict[str, Any]) -> dict[str, Any]:
    args = check_args(_SAMPLE.args_schema, args)
    try:
        types.CreateMessageRequestParams.model_validate(args)
    except ValidationError as error:
        raise invalid_arguments({dotted(each["loc"]): each["msg"] for each in error.errors()}) from None
    return args
