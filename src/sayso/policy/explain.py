"""What a policy does to a tool, told without a call: no function of the user's runs."""

from collections.abc import Sequence
from typing import Literal

from sayso.policy.durations import spell
from sayso.policy.findings import Finding
from sayso.policy.functions import name_of
from sayso.policy.judge import condition, is_idempotent, judge, rules_for
from sayso.policy.names import Named, matches
from sayso.policy.policy import Policy
from sayso.policy.rule import Rule
from sayso.policy.verdict import Candidate, ThreadState
from sayso.records import Record

Then = Literal["allow", "ask", "deny"]


class Clause(Record):
    """A rule that has a say in a tool's calls."""

    then: Then
    when: str | None
    reason: str | None
    facts: str | None
    reviewers: list[str]
    approvals: int
    expires_after: str | None


class Fate(Record):
    """`then` is what happens to a call for which no condition holds, breakpoints aside."""

    name: str
    then: Then
    why: str
    rules: list[Clause]
    idempotent: bool

    @property
    def always_denied(self) -> bool:
        """No arguments could get a call past the policy."""
        return self.then == "deny" and all(rule.then == "deny" for rule in self.rules)


def explain(tool: Named, policies: Sequence[Policy]) -> Fate:
    """The fate of a tool or worker under `policies`, the root agent's first and its own agent's last."""
    call = Candidate(tool.name, {}, server=tool.server)
    rules = rules_for(call, policies)
    certain = [rule for rule in rules if rule.when is None]
    unlimited = [policy.model_copy(update={"budget": None}) for policy in policies]
    verdict = judge(call, unlimited, ThreadState(), [Finding(rule, holds=True) for rule in certain])
    if verdict.reasons:
        why = " ".join(reason.message for reason in verdict.reasons)
    elif matches(policies[-1].allow, call):
        why = "It is on the policy's allow list."
    else:
        why = "A rule allows it." if certain else "The policy allows by default."
    settled = [rule for rule in certain if rule.then == "deny"]
    return Fate(
        name=tool.name,
        then=verdict.then,
        why=why,
        rules=[_clause(rule) for rule in settled or rules],
        idempotent=is_idempotent(call, policies),
    )


def _clause(rule: Rule) -> Clause:
    return Clause(
        then=rule.then,
        when=condition(rule) or None,
        reason=rule.reason,
        facts=None if rule.facts is None else name_of(rule.facts),
        reviewers=list(rule.reviewers),
        approvals=rule.approvals,
        expires_after=spell(rule.expires_after) if rule.expires_after else None,
    )
