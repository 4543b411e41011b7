"""Describes what a policy does to a tool, for `sayso check`. It needs no call and runs no user's function."""

from collections.abc import Sequence

from pydantic import Field

from sayso.policy.durations import format_duration
from sayso.policy.findings import Finding
from sayso.policy.functions import name_of
from sayso.policy.judge import is_idempotent, judge, names_in, rules_for, time_limit
from sayso.policy.names import Named, matches
from sayso.policy.policy import Policy
from sayso.policy.rule import Rule, condition, has_patterns
from sayso.policy.verdict import Candidate, Then, ThreadState
from sayso.policy.verify import can_match
from sayso.records import Escalation, Record, ToolInfo


class RuleSummary(Record):
    """A rule that names the tool, as `sayso check` shows it."""

    then: Then
    commands: list[str]
    paths: list[str]
    argument: str | None
    when: str | None
    reason: str | None
    facts: str | None
    reviewers: list[str]
    approvals: int
    expires_after: str | None
    escalation: Escalation | None
    remember: bool


class ToolSummary(Record):
    """A tool's rules, and in `then` the verdict on a call for which none of their conditions holds."""

    name: str
    then: Then
    why: str
    rules: list[RuleSummary]
    idempotent: bool
    timeout: str | None = Field(default=None, exclude_if=lambda limit: limit is None)

    @property
    def always_denied(self) -> bool:
        """Whether no arguments could get a call past the policy."""
        return self.then == "deny" and all(rule.then == "deny" for rule in self.rules)


def explain(tool: Named, policies: Sequence[Policy], *, is_worker: bool = False) -> ToolSummary:
    """What `policies` do to a tool or a worker. The root agent's policy is first and its own agent's last."""
    call = Candidate(tool.name, {}, server=tool.server)
    rules = [
        rule for rule in rules_for(call, policies) if not isinstance(tool, ToolInfo) or can_match(rule, tool)
    ]
    unconditional = [rule for rule in rules if rule.when is None and not has_patterns(rule)]
    unlimited = [policy.model_copy(update={"budget": None}) for policy in policies]
    verdict = judge(call, unlimited, ThreadState(), [Finding(rule, holds=True) for rule in unconditional])
    if verdict.reasons:
        why = " ".join(reason.message for reason in verdict.reasons)
    elif matches(policies[-1].allow, call):
        why = "It is on the policy's allow list."
    else:
        why = "A rule allows it." if unconditional else "The policy allows by default."
    denying = [rule for rule in unconditional if rule.then == "deny"]
    return ToolSummary(
        name=tool.name,
        then=verdict.then,
        why=why,
        rules=[_summary(rule) for rule in denying or rules],
        idempotent=is_idempotent(call, policies),
        timeout=format_duration(limit) if (limit := time_limit(call, policies)) and not is_worker else None,
    )


def tools_named_in(policy: Policy) -> list[ToolInfo]:
    """What to explain for an agent whose tools are not known: each name in the policy, and `*` for any other."""
    names = dict.fromkeys([*(name for name in names_in(policy) if name != "*"), "*"])
    split = (name.rpartition(":") for name in names)
    return [ToolInfo(name=name, server=server or None) for server, _, name in split]


def _summary(rule: Rule) -> RuleSummary:
    as_text = {
        "when": condition(rule) or None,
        "facts": None if rule.facts is None else name_of(rule.facts),
        "expires_after": rule.expires_after and format_duration(rule.expires_after),
        "escalation": rule.review and rule.review.escalation,
    }
    return RuleSummary.model_validate(rule.model_dump(exclude={"tool", "escalate", *as_text}) | as_text)
