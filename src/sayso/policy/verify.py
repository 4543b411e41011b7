"""Checks a policy against an agent's tools, so that a misspelt name cannot switch a safeguard off."""

from collections.abc import Iterable, Iterator, Sequence

from sayso.errors import quoted, suggest
from sayso.policy.expression import compiled
from sayso.policy.functions import SUPPLIED, name_of, needed_arguments
from sayso.policy.names import matches
from sayso.policy.rule import Rule
from sayso.policy.sensitive import unknown_arguments
from sayso.policy.settings import PolicySettings
from sayso.records import ToolInfo


def problems(
    policy: PolicySettings, own: Sequence[ToolInfo], below: Sequence[ToolInfo]
) -> Iterator[tuple[str, str]]:
    """The dotted path of each setting that cannot work with these tools, and what is wrong with it."""
    for setting in ("allow", "ask", "deny", "idempotent", "timeouts"):
        inherited = setting in ("ask", "deny", "timeouts")
        if problem := _unmatched(getattr(policy, setting), own, below, inherited=inherited):
            yield setting, problem
    if policy.sensitive and (problem := " ".join(unknown_arguments(policy.sensitive, [*own, *below]))):
        yield "sensitive.arguments", problem
    for place, rule in enumerate(policy.rules):
        inherited = rule.then != "allow"
        if problem := _unmatched(rule.tool, own, below, inherited=inherited):
            yield f"rules.{place}.tool", problem
        elif tools := [tool for tool in (*own, *(below if inherited else ())) if matches(rule.tool, tool)]:
            for setting, problem in _unknown_arguments(rule, tools):
                yield f"rules.{place}.{setting}", problem


def can_match(rule: Rule, tool: ToolInfo) -> bool:
    """Whether the tool may have the argument that the rule's `commands` or `paths` are about."""
    if _takes_any_argument(tool.args_schema):
        return True
    arguments = tool.args_schema["properties"]
    if rule.argument or rule.commands:
        return (rule.argument or "command") in arguments
    from sayso.policy.parts import has_files  # here, as in `match_rules`

    return not rule.paths or has_files(tool.name, arguments)


def _unmatched(
    patterns: Iterable[str], own: Sequence[ToolInfo], below: Sequence[ToolInfo], inherited: bool
) -> str:
    tools = [*own, *below] if inherited else own
    sentences = []
    for pattern in patterns:
        if pattern == "*" or any(matches([pattern], tool) for tool in tools):
            continue
        if any(matches([pattern], tool) for tool in below):
            sentences.append(f"{quoted(pattern)} is a worker's tool. Put this in that worker's own policy.")
        else:
            known = [
                f"{tool.server}:{tool.name}" if tool.server and ":" in pattern else tool.name
                for tool in tools
            ]
            sentences.append(f"no tool matches {quoted(pattern)}.{suggest(pattern, known)}")
    return " ".join(sentences)


def _unknown_arguments(rule: Rule, tools: Sequence[ToolInfo]) -> Iterator[tuple[str, str]]:
    schemas = [tool.args_schema for tool in tools]
    if any(map(_takes_any_argument, schemas)):
        return
    known = {name for schema in schemas for name in schema["properties"]}
    owner = f"{quoted(tools[0].name)} has no" if len(tools) == 1 else "none of this rule's tools has an"
    if not any(can_match(rule, tool) for tool in tools):
        name = rule.argument or ("command" if rule.commands else "path")
        setting = "argument" if rule.argument else "commands" if rule.commands else "paths"
        problem = f"{owner} argument {quoted(name)}. Name the right one in argument."
        yield setting, problem + suggest(name, known)
    if isinstance(rule.when, str):
        for name in sorted(compiled(rule.when).reads.get("args", set()) - known):
            yield "when", f"{owner} argument {quoted(name)}.{suggest(name, known)}"
    for setting, function in (("facts", rule.facts), ("when", rule.when)):
        if callable(function):
            for name in sorted(needed_arguments(function) - known):
                problem = f"{name_of(function)} takes {quoted(name)}, but {owner} argument of that name."
                yield setting, problem + suggest(name, [*known, *SUPPLIED])


def _takes_any_argument(schema: dict[str, object]) -> bool:
    composed = schema.keys() & {"allOf", "anyOf", "oneOf", "$ref", "patternProperties"}
    return (
        bool(composed) or "properties" not in schema or schema.get("additionalProperties", False) is not False
    )
