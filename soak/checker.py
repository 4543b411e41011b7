"""Judges a soak from the tools' own record of effects, what the public API says, and a verification of the ledger."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import sayso
from sayso.ledger.verification import verify
from sayso.runtime import ledger_of
from soak.shop import LARGE, is_payment

KINDS = (
    "duplicate effect",
    "effect without approval",
    "wrong argument",
    "lost decision",
    "stuck run",
    "work after the end",
    "false record",
    "broken chain",
)

Finding = tuple[str, str]
Receipt = tuple[str, str, str]
"""A decision that `decide` accepted: the pause, who decided, and its type."""


@dataclass(frozen=True)
class Evidence:
    effects: list[dict[str, Any]]
    receipts: list[Receipt]
    runs: dict[str, sayso.Run]
    calls: dict[str, sayso.Call]
    pauses: list[sayso.Pause]
    alterations: list[str]
    """What `sayso ledger verify` finds."""

    @classmethod
    async def gather(cls, api: sayso.Runtime, effects: list[dict[str, Any]], receipts: list[Receipt]) -> Self:
        runs = {run.id: run for run in await api.runs()}
        calls = {call.id: call for run in runs for call in await api.calls(run)}
        alterations = [each.message for each in (await ledger_of(api).read(verify)).findings]
        return cls(effects, receipts, runs, calls, await api.pauses(status=None), alterations)

    def asked_because(self, words: str) -> list[sayso.Call]:
        """The calls that paused for a reason with these words in it."""
        paused = (it for it in self.pauses if any(words in reason.message for reason in it.reasons))
        return list({pause.call.id: pause.call for pause in paused}.values())

    def approvals(self) -> dict[str, tuple[dict[str, Any], float]]:
        """For each approved payment, the arguments that enough people agreed to, and when the last did.

        A deploy can have a call asked about again, and then only the latest answer counts.
        """
        found: dict[str, tuple[dict[str, Any], float]] = {}
        for pause in self.pauses:
            id, votes = pause.call.id, pause.decisions
            agreed = pause.status == "decided" and all(
                it.type in ("approve", "edit", "retry") for it in votes
            )
            if "retry" in pause.choices:
                if agreed and id in found:
                    found[id] = pause.shown.args, found[id][1]
            elif agreed and is_payment(pause.call.name):
                args = votes[-1].args or pause.shown.args
                if len({vote.by for vote in votes}) >= (2 if args["amount"] > LARGE else 1):
                    found[id] = args, max(vote.at for vote in votes).timestamp()
            else:
                found.pop(id, None)
        return found


def check(evidence: Evidence) -> list[Finding]:
    """Every breach, as one of `KINDS` and what it is about."""
    alterations = [("broken chain", each) for each in evidence.alterations]
    return [*_effects(evidence), *_decisions(evidence), *_runs(evidence), *alterations]


def _effects(evidence: Evidence) -> Iterator[Finding]:
    # By order and not by call, so that a repeat under a new id, or by another tool, counts too.
    counts = Counter((is_payment(it["tool"]), it["args"]["order"]) for it in evidence.effects)
    for (paid, order), count in counts.items():
        if count > 1:
            yield "duplicate effect", f"order {order} was {'paid' if paid else 'noted'} {count} times"
    approvals = evidence.approvals()
    for effect in evidence.effects:
        call, approval = evidence.calls.get(effect["call"]), approvals.get(effect["call"])
        if call is None or call.status not in ("done", "answered", "unknown") or call.args != effect["args"]:
            yield "false record", f"call {effect['call']} ran, and the ledger does not show that as it was"
        if not is_payment(effect["tool"]):
            continue
        if approval is None or effect["at"] < approval[1]:
            yield "effect without approval", f"call {effect['call']}"
        elif effect["args"] != approval[0]:
            yield "wrong argument", f"call {effect['call']} ran with {effect['args']}, not {approval[0]}"


def _decisions(evidence: Evidence) -> Iterator[Finding]:
    on_record = {(pause.id, vote.by, vote.type) for pause in evidence.pauses for vote in pause.decisions}
    for pause, by, type in sorted(set(evidence.receipts) - on_record):
        yield "lost decision", f"{by}'s {type} on pause {pause} is not on record"
    happened = {effect["call"] for effect in evidence.effects}
    for id in sorted(evidence.approvals().keys() - happened):
        if evidence.runs[evidence.calls[id].run].status == "done":
            yield "lost decision", f"call {id} was approved and never ran"
    for call in evidence.calls.values():
        if (call.kind, call.status) == ("tool", "done") and call.id not in happened:
            yield "false record", f"call {call.id} is on record as done and never ran"


def _runs(evidence: Evidence) -> Iterator[Finding]:
    for run in evidence.runs.values():
        if run.status != "done" and not run.aborted_by:
            yield "stuck run", f"run {run.id} is {run.status}: {run.error}"
        if run.aborted_by and run.status != "aborted":
            yield "work after the end", f"run {run.id} was aborted, and is {run.status}"
    for call in evidence.calls.values():
        ended = evidence.runs[call.run].ended_at
        if ended and (not call.ended_at or (call.started_at or call.created_at) > ended):
            yield "work after the end", f"call {call.id} is {call.status} in a run that had ended before"
