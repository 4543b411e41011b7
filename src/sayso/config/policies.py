"""From a `policy` table to a `Policy`."""

from typing import Any

from sayso.config.imports import imported
from sayso.config.section import Section
from sayso.policy import Policy


def read_policy(section: Section) -> Policy:
    settings = section.settings(but=("rules", "breakpoints"))
    rules = [_rule(each) for each in section.tables("rules")]
    breakpoints = [imported(section, "breakpoints", each) for each in section.texts("breakpoints")]
    with section.blamed():
        return Policy(**settings, rules=rules, breakpoints=breakpoints)


def _rule(section: Section) -> dict[str, Any]:
    settings = section.settings()
    if (facts := section.text("facts")) is not None:
        settings["facts"] = imported(section, "facts", facts)
    # No CEL expression has this shape: its only colons follow a "?" or stand in a map or a string.
    module, colon, name = (section.text("when") or "").strip().partition(":")
    if colon and all(part.isidentifier() for part in f"{module}.{name}".split(".")):
        settings["when"] = imported(section, "when", settings["when"])
    return settings
