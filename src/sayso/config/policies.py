"""Builds a `Policy` from a `policy` table, importing the functions that it names."""

from typing import Any

from sayso.config.imports import imported
from sayso.config.schema import PolicyTable, RuleTable
from sayso.config.section import Section
from sayso.policy import Policy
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


def _rule(section: Section, rule: RuleTable) -> dict[str, Any]:
    settings = rule.model_dump(exclude_unset=True)
    if rule.facts is not None:
        settings["facts"] = imported(section["facts"], rule.facts)
    # No CEL expression has this shape: its only colons follow a "?" or stand in a map or a string.
    module, colon, name = (rule.when or "").strip().partition(":")
    if colon and all(part.isidentifier() for part in f"{module}.{name}".split(".")):
        settings["when"] = imported(section["when"], settings["when"])
    return settings
