"""Who may decide a pause, when enough people have, and when an approval no longer covers its call."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from sayso.ledger.pauses import Ask
from sayso.policy import Verdict
from sayso.records import Pause, Reason, Review, Reviewer, Vote

_ABOUT_ARGUMENTS = ("action", "custom", "error")
"""The kinds of reason that an edit can bring about, or make obsolete."""

_DEEDS = {
    "approve": "approved {}",
    "edit": "edited {}",
    "reject": "rejected {}",
    "respond": "answered {}",
    "retry": "approved a retry of {}",
    "abort": "aborted {}",
}
# Once a call may have run, "rejected" and "answered" would be false: both say that it did not.
_DEEDS_IF_UNKNOWN = _DEEDS | {"reject": "left the outcome of {} unknown", "respond": "confirmed {} as done"}


def deed(vote: Vote, pause: Pause, call: str) -> str:
    """What the voter did, in words. `call` is how the sentence refers to the call."""
    return (_DEEDS_IF_UNKNOWN if "retry" in pause.choices else _DEEDS)[vote.type].format(call)


def same_person(one: str, other: str | None) -> bool:
    return other is not None and one.strip().casefold() == other.strip().casefold()


def _belongs(groups: Iterable[str], review: Review) -> bool:
    wanted = {group.casefold() for group in review.reviewers}
    return not wanted or any(group.casefold() in wanted for group in groups)


def bar(ask: Ask, started_by: str | None, who: Reviewer) -> str | None:
    """Why this person may not decide, or `None` if they may."""
    if who.toggle_only and (
        who.name != started_by or ask.reviews or any(each.kind != "interrupt" for each in ask.reasons)
    ):
        return f"{who.name} may decide only what their own toggle paused. Ask a reviewer."
    if named := [review for review in ask.demands if review.reviewers]:
        groups = " or ".join(ask.reviewers)
        if same_person(who.name, started_by):
            return f"{who.name} started this run, so someone else from {groups} has to decide."
        if not any(_belongs(who.groups, review) for review in named):
            return f"Only members of {groups} may decide this, and {who.name} is not one."
    return None


def voter(vote: Vote) -> Reviewer:
    return Reviewer(vote.by, vote.groups, toggle_only=vote.toggle_only)


def is_met(ask: Ask, started_by: str | None, votes: Iterable[Vote]) -> bool:
    """Whether these votes, one to a person, satisfy every review."""
    counted = [vote for vote in votes if not bar(ask, started_by, voter(vote))]
    return all(
        sum(_belongs(vote.groups, review) for vote in counted) >= review.approvals
        for review in ask.demands or [Review()]
    )


def deadline(verdict: Verdict) -> datetime | None:
    return None if verdict.expires_after is None else datetime.now(UTC) + verdict.expires_after


def reopened(
    ask: Ask, verdict: Verdict | None, pause: Pause, votes: Sequence[Vote], *, edited: bool
) -> tuple[Ask, Vote | None] | None:
    """The new question that the call needs before it may start, and any vote that carries over to it.

    A decision stands when the policy changes. It does not cover facts or a failed rule that the reviewers
    never saw, nor a review that only the edited arguments call for.
    """
    news = _news(ask, verdict) if verdict else []
    if verdict and (edited or news):
        ask = _widened(ask, verdict, news)
    if not news and (not edited or is_met(ask, pause.started_by, votes)):
        return None
    # A vote that is on record already was cast without knowing the news.
    edit = next(
        (vote for vote in votes if vote.type == "edit" and not (news and vote in pause.decisions)), None
    )
    if edit and (bar(ask, pause.started_by, voter(edit)) or is_met(ask, pause.started_by, [edit])):
        edit = None  # it would not count, or it would decide the new pause before anyone has seen it
    return ask, edit


def _news(ask: Ask, verdict: Verdict) -> list[Reason]:
    """The failed rules or changed facts in today's verdict that the pause did not show."""
    shown = [reason.detail for reason in ask.reasons if reason.kind == "error"]
    if errors := [each for each in verdict.reasons if each.kind == "error" and each.detail not in shown]:
        return errors
    before, after = ask.facts, dict(verdict.facts)
    changed = [key for key in before | after if before.get(key) != after.get(key)]
    if not changed:
        return []
    listed = "; ".join(
        f"{key} was {_brief(before.get(key))}, now {_brief(after.get(key))}" for key in changed[:10]
    )
    message = f"The facts have changed since they were shown: {listed}."
    return [Reason(kind="action", message=message, detail={"before": before, "after": after})]


def _brief(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 200 else text[:200] + "…"


def _widened(ask: Ask, verdict: Verdict, news: list[Reason]) -> Ask:
    """The same question with what the policy says now. It never needs less review than it did."""
    kept = [reason for reason in ask.reasons if reason.kind not in _ABOUT_ARGUMENTS]
    fresh = [reason for reason in verdict.reasons if reason.kind in _ABOUT_ARGUMENTS and reason not in news]
    if not fresh:
        kept = [reason for reason in ask.reasons if "before" not in reason.detail]
    return replace(
        ask,
        reasons=[*news, *kept, *fresh] or ask.reasons,
        reviews=list(dict.fromkeys([*ask.reviews, *verdict.reviews])),
        facts=dict(verdict.facts),
        expires_at=deadline(verdict) or ask.expires_at,
    )
