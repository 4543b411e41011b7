"""Builds a `Policy` from a `policy` table, importing the functions that it names."""

from typing import Any

from sayso.config.imports import imported
from sayso.config.schema import GatewayTable, PolicyTable, RuleTable
from sayso.config.section import Section
from sayso.errors import suggest
from sayso.policy import Candidate, Policy, Rule
from sayso.policy.paths import in_home


def read_policy(section: Section) -> Policy:
    table = section.read(PolicyTable)
    rules = [_rule(section[f"rules.{index}"], rule) for index, rule in enumerate(table.rules)]
    breakpoints = [imported(section["breakpoints"], path) for path in table.breakpoints]
    settings = dict(table.model_extra or {})
    if isinstance(folder := settings.get("folder", ""), str):
        settings["folder"] = section.file.resolve().parent / in_home(folder)
    with section.naming_errors():
        return Policy(**settings, rules=rules, breakpoints=breakpoints)


def narrowed(policy: Policy, section: Section, gateway: GatewayTable) -> Policy:
    """The policy with `[gateway.only]` added: a rule for each server that denies the tools which are not listed."""

    def deny_others(server: str, tools: tuple[str, ...]) -> Rule:
        def is_not_listed(call: Candidate) -> bool:
            return call.name not in tools

        if server not in gateway.servers:
            raise section[server].error(f"the gateway has no such server.{suggest(server, gateway.servers)}")
        return Rule(
            f"{server}:*", when=is_not_listed, then="deny", reason="It is not listed under gateway.only"
        )

    rules = [deny_others(server, tools) for server, tools in gateway.only.items()]
    return policy.model_copy(update={"rules": (*policy.rules, *rules)})


def _rule(section: Section, rule: RuleTable) -> dict[str, Any]:
    settings = rule.model_dump(exclude_unset=True)
    if rule.facts is not None:
        settings["facts"] = imported(section["facts"], rule.facts)
    # No CEL expression has this shape: its only colons follow a "?" or stand in a map or a string.
    module, colon, name = (rule.when or "").strip().partition(":")
    if colon and all(part.isidentifier() for part in f"{module}.{name}".split(".")):
        settings["when"] = imported(section["when"], settings["when"])
    return settings
