"""Words the reasons in a verdict. One that is about parts of the call names them, and lists them in `detail`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from sayso.errors import quoted
from sayso.limits import mend
from sayso.policy.findings import Finding
from sayso.policy.functions import name_of
from sayso.policy.parts import Part
from sayso.policy.rule import Rule, condition
from sayso.policy.verdict import Candidate
from sayso.records import Reason

_PARTS_IN_MESSAGE = 3
_PARTS_IN_DETAIL = 20
_TEXT_IN_DETAIL = 500


def action(message: str, parts: Sequence[Part] | None = None) -> Reason:
    return Reason(kind="action", message=mend(message), detail=_detail(parts))


def rule_holds(finding: Finding, call: Candidate) -> Reason:
    rule, match = finding.rule, finding.match
    parts = (match.hits or match.possible) if match else None
    if parts and (rule.then == "deny" or rule.review or not rule.remember):
        parts = _with_no_patterns(parts)
    if rule.reason:
        return action(f"{rule.reason.removesuffix('.')}: {_listed(parts)}." if parts else rule.reason, parts)
    verb = "denies" if rule.then == "deny" else "asks about"
    subject = _listed(parts) if parts else quoted(call.name)
    return action(f"A rule {verb} {subject}" + (f" when {condition(rule)}." if rule.when else "."), parts)


def default_denies(call: Candidate, parts: Sequence[Part] | None) -> Reason:
    subject = _listed(parts) if parts else f"this call to {quoted(call.name)}"
    return action(f"The policy denies by default, and nothing in it allows {subject}.", parts)


def default_asks(parts: Sequence[Part] | None) -> Reason:
    return action(
        "The policy asks by default" + (f", and no rule allows {_listed(parts)}." if parts else "."), parts
    )


def not_allowed(parts: Sequence[Part] | None) -> Reason:
    return action(f"Alone, the policy would deny {_listed(parts or ())}.", _with_no_patterns(parts or ()))


def doubts(finding: Finding) -> Iterator[Reason]:
    """The reasons why it cannot be told whether a rule applies."""
    rule, match = finding.rule, finding.match
    if finding.error is not None:
        # `failed` tells which rule it was. The error cannot serve, as its text can differ each time.
        failed = _label(rule) + (f", with facts from {name_of(rule.facts)}" if rule.facts else "")
        yield _error(f"A rule could not be checked ({_label(rule)}): {finding.error}.", {"failed": failed})
    if match and match.unreadable:
        yield _error(
            f"The rules cannot be checked on {_listed(match.unreadable)}.", _detail(match.unreadable)
        )
    elif match and match.possible and finding.holds and rule.then == "deny":
        yield _error(
            f"A rule might deny {_listed(match.possible)}.", _detail(_with_no_patterns(match.possible))
        )


def _error(message: str, detail: dict[str, Any]) -> Reason:
    return Reason(kind="error", message=mend(message), detail=detail)


def _label(rule: Rule) -> str:
    label = f"it would {rule.then}"
    return label + (f": {rule.reason}" if rule.reason else f" when {condition(rule)}" if rule.when else "")


def _with_no_patterns(parts: Sequence[Part]) -> list[Part]:
    """For a reason that would stand even if a reviewer allowed these commands."""
    return [replace(part, patterns=()) for part in parts]


def _listed(parts: Sequence[Part]) -> str:
    named = [quoted(part.text) + (f" ({part.why})" if part.why else "") for part in parts[:_PARTS_IN_MESSAGE]]
    return ", ".join(named) + (f" and {len(parts) - len(named):,} more" if len(parts) > len(named) else "")


def _detail(parts: Sequence[Part] | None) -> dict[str, Any]:
    listed = [
        asdict(part)
        | {
            "text": mend(part.text[:_TEXT_IN_DETAIL]),
            "why": part.why and mend(part.why),
            "patterns": list(part.patterns),
        }
        for part in (parts or ())[:_PARTS_IN_DETAIL]
    ]
    return {"parts": listed} if listed else {}
