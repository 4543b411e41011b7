"""How a resource read and a sampling request appear to the policy and to a reviewer: as calls to two tools."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from mcp import types
from pydantic import ValidationError

from sayso.gate.screening import described_tool
from sayso.policy import Policy, Rule
from sayso.policy.names import matches
from sayso.records import ToolInfo
from sayso.tools.schema import check_args, dotted, refusal
from sayso.tools.tool import Tool

READ = "resources/read"
SAMPLE = "sampling/createMessage"

_READ = ToolInfo(
    name=READ,
    description="Read one of the server's resources.",
    schema={"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]},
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
        SAMPLE: replace(described_tool(_SAMPLE), server=server, validate=_validate_sampling),
    }


def policy_for(name: str, policy: Policy) -> Policy:
    """The policy as it applies to the tool of this name, which differs only for these two.

    A policy that was written about tools must not let these requests through by chance: a resource can hold
    the very file that a denied tool would read. So only a name with a slash in it allows them, and neither
    `default = "allow"` nor a pattern such as "*" does.
    """
    if name not in (READ, SAMPLE):
        return policy

    def naming(patterns: Iterable[str]) -> tuple[str, ...]:
        unqualified = ToolInfo(name=name)
        return tuple(it for it in patterns if "/" in it and matches([it.rpartition(":")[2]], unqualified))

    rules = [
        it.model_copy(update={"tool": naming(it.tool)}) if it.then == "allow" else it for it in policy.rules
    ]
    allow = naming(policy.allow)
    if policy.default == "allow" and not allow and not any(naming(it.tool) for it in rules):
        rules.append(Rule(name, reason=f'The policy does not name "{name}", so it asks.'))
    default = "deny" if policy.default == "deny" else "ask"
    return policy.model_copy(update={"default": default, "allow": allow, "rules": tuple(rules)})


def _validate_sampling(args: dict[str, Any]) -> dict[str, Any]:
    args = check_args(_SAMPLE.args_schema, args)
    try:
        types.CreateMessageRequestParams.model_validate(args)
    except ValidationError as error:
        raise refusal({dotted(each["loc"]): each["msg"] for each in error.errors()}) from None
    return args
