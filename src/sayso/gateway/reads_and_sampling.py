"""How a resource read and a sampling request appear to the policy and to a reviewer: as calls to two tools."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any

from mcp import types
from pydantic import ValidationError

from sayso.policy import Policy, Rule
from sayso.policy.names import matches
from sayso.records import ToolInfo
from sayso.tools.schema import check_args, dotted, refusal
from sayso.tools.tool import Context, Result, Tool

READ = "resources/read"
SAMPLE = "sampling/createMessage"

_DESCRIBED: dict[str, tuple[str, dict[str, Any]]] = {
    READ: (
        "Read one of the server's resources.",
        {"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]},
    ),
    SAMPLE: (
        "The server asks the client's model to answer these messages, at the client's expense.",
        {
            "type": "object",
            "properties": {
                "systemPrompt": {"type": "string"},
                "messages": {"type": "array", "items": {"type": "object"}},
                "maxTokens": {"type": "integer"},
            },
            "required": ["messages", "maxTokens"],
            "additionalProperties": True,
        },
    ),
}


def request_infos(server: str) -> list[ToolInfo]:
    return [
        ToolInfo(name=name, description=description, schema=schema, server=server)
        for name, (description, schema) in _DESCRIBED.items()
    ]


def request_tool(name: str, server: str, run: Callable[[dict[str, Any], Context], Awaitable[Result]]) -> Tool:
    return Tool(name, *_DESCRIBED[name], partial(_validate, name), run, server=server)


def policy_for(name: str, policy: Policy) -> Policy:
    """The policy as it applies to one of the two tools.

    A policy that was written about tools must not let these requests through by chance: a resource can hold
    the very file that a denied tool would read. So only a name with a slash in it allows them, and neither
    `default = "allow"` nor a pattern such as "*" does.
    """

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


def _validate(name: str, args: dict[str, Any]) -> dict[str, Any]:
    args = check_args(_DESCRIBED[name][1], args)
    if name == SAMPLE:
        try:
            types.CreateMessageRequestParams.model_validate(args)
        except ValidationError as error:
            raise refusal({dotted(each["loc"]): each["msg"] for each in error.errors()}) from None
    return args
