"""Words the reasons in a verdict. One that is about parts of the call names them, and lists them in `detail`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Literal

from sayso.errors import quoted
from sayso.limits import mend
from sayso.policy.findings import Finding
from sayso.policy.functions import name_of
from sayso.policy.rule import can_be_lifted, condition
from sayso.policy.verdict import Candidate
from sayso.records import Reason

if TYPE_CHECKING:
    from sayso.policy.parts import Part

_PARTS_IN_MESSAGE = 3
_PARTS_IN_DETAIL = 20
_TEXT_IN_DETAIL = 500


def reason(
    message: str, parts: Sequence[Part] | None = None, kind: Literal["action", "error"] = "action"
) -> Reason:
    listed = [
        asdict(replace(part, text=mend(part.text[:_TEXT_IN_DETAIL]), why=part.why and mend(part.why)))
        | {"patterns": list(part.patterns)}
        for part in (parts or ())[:_PARTS_IN_DETAIL]
    ]
    return Reason(kind=kind, message=mend(message), detail={"parts": listed} if listed else {})


def rule_holds(finding: Finding, call: Candidate) -> Reason:
    rule, parts = finding.rule, finding.hits or finding.possible
    if not can_be_lifted(rule):
        parts = _with_no_patterns(parts)
    if rule.reason:
        return reason(f"{rule.reason.removesuffix('.')}: {_listed(parts)}." if parts else rule.reason, parts)
    verb = "denies" if rule.then == "deny" else "asks about"
    subject = _listed(parts) if parts else quoted(call.name)
    return reason(f"A rule {verb} {subject}" + (f" when {condition(rule)}." if rule.when else "."), parts)


def default_denies(call: Candidate, parts: Sequence[Part] | None) -> Reason:
    subject = _listed(parts) if parts else f"this call to {quoted(call.name)}"
    return reason(f"The policy denies by default, and nothing in it allows {subject}.", parts)


def default_asks(parts: Sequence[Part] | None) -> Reason:
    ending = f", and no rule allows {_listed(parts)}." if parts else "."
    return reason(f"The policy asks by default{ending}", parts)


def not_allowed(parts: Sequence[Part] | None) -> Reason:
    return reason(f"Alone, the policy would deny {_listed(parts or ())}.", _with_no_patterns(parts or ()))


def doubts(finding: Finding) -> Iterator[Reason]:
    """The reasons why it cannot be told whether a rule applies."""
    rule, unreadable, possible = finding.rule, finding.unreadable, finding.possible
    if finding.error is not None:
        label = f"it would {rule.then}"
        label += f": {rule.reason}" if rule.reason else f" when {condition(rule)}" if rule.when else ""
        # `failed` tells which rule it was. The error cannot serve, as its text can differ each time.
        failed = label + (f", with facts from {name_of(rule.facts)}" if rule.facts else "")
        message = mend(f"A rule could not be checked ({label}): {finding.error}.")
        yield Reason(kind="error", message=message, detail={"failed": failed})
    if unreadable:
        yield reason(f"The rules cannot be checked on {_listed(unreadable)}.", unreadable, "error")
    elif possible and finding.holds and rule.then == "deny":
        yield reason(f"A rule might deny {_listed(possible)}.", _with_no_patterns(possible), "error")


def _with_no_patterns(parts: Sequence[Part]) -> list[Part]:
    """For a reason that would stand even if a reviewer allowed these commands."""
    return [replace(part, patterns=()) for part in parts]


def _listed(parts: Sequence[Part]) -> str:
    named = [quoted(part.text) + (f" ({part.why})" if part.why else "") for part in parts[:_PARTS_IN_MESSAGE]]
    return ", ".join(named) + (f" and {len(parts) - len(named):,} more" if len(parts) > len(named) else "")
