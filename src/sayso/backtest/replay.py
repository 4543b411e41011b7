"""Asks the policy for its verdict on each recorded call, with the thread as it was then, and counts the verdicts."""

from collections import Counter, deque
from collections.abc import AsyncIterable, Callable, Iterable, Mapping

from sayso.backtest.recording import Recording
from sayso.backtest.report import EXAMPLES, BacktestReport, Example, Gap, ToolCount
from sayso.policy import RECENT, Candidate, Policy, ThreadState, Verdict, overspent
from sayso.policy.findings import try_rules
from sayso.policy.functions import name_of
from sayso.policy.judge import custom_reasons, judge, match_rules, names_in
from sayso.policy.names import matches
from sayso.records import Call, Usage
from sayso.tools.tool import Context

_LOOSEST_FIRST = ("allow", "ask", "deny")


async def backtest(
    recordings: Iterable[Recording] | AsyncIterable[Recording],
    policy: Policy,
    workers: Mapping[tuple[str, ...], Policy] | None = None,
    on_run: Callable[[int], None] = lambda runs: None,
) -> BacktestReport:
    """Count what `policy` would have paused and denied, had each run gone on as recorded.

    `workers` holds the policies of the agent's workers, each under its path below the agent. After each
    run, `on_run` gets the number of runs so far.
    """
    replay = Replay({(): policy, **(workers or {})})
    if isinstance(recordings, AsyncIterable):
        async for recording in recordings:
            await replay.run(recording)
            on_run(replay.report.runs)
    else:
        for recording in recordings:
            await replay.run(recording)
            on_run(replay.report.runs)
    return replay.finish()


class Replay:
    def __init__(self, policies: Mapping[tuple[str, ...], Policy]) -> None:
        self.policies = policies
        self.root = policies[()]
        self.names = list(dict.fromkeys(name for each in policies.values() for name in names_in(each)))
        self.report = BacktestReport()
        self.gaps: Counter[tuple[str, str]] = Counter()
        self.causes: Counter[object] = Counter()
        self.recent: deque[Call] = deque(maxlen=RECENT)
        self.usage = Usage()

    async def run(self, recording: Recording) -> None:
        if not recording.continues:
            self.recent.clear()
            self.usage = Usage()
        pauses, steps, longest, proposed = self.report.pauses, 0, 0, False
        for step in recording.steps:
            if recording.usage is None:
                steps = 1 if step.opens else steps + 1
                longest = max(longest, steps)
                if not proposed and (cost := overspent([self.root], ThreadState(usage=self.usage))):
                    self.count(recording, Candidate("model", {}, "model"), Verdict("ask", cost))
                self.spend(step.usage)
            state = ThreadState(self.usage, steps, tuple(self.recent), recording.context)
            for call in step.calls:
                candidate = self.candidate(call)
                verdict = await self.verdict(candidate, state)
                self.count(recording, candidate, verdict)
                if (outcome := recording.outcomes.get(call.id)) in ("rejected", "edited"):
                    self.count_objection(recording, candidate, verdict, outcome)
            self.recent.extend(step.calls)
            proposed = bool(step.calls)
            self.report.calls += step.invalid
            self.gaps["arguments", "calls with malformed arguments, which never run"] += step.invalid
        if recording.usage is not None:
            longest = recording.usage.replies
            self.spend(recording.usage)
            if self.root.budget:
                self.gaps["usage", "runs whose cost was counted at their end, not reply by reply"] += 1
        self.report.runs += 1
        self.report.runs_paused += self.report.pauses > pauses
        self.report.over_max_steps += longest > self.root.max_steps

    def spend(self, usage: Usage | None) -> None:
        """Add a reply's cost. A figure that the recording lacks is reported as a gap, and pauses nothing."""
        usage = usage or Usage(replies=1, uncounted=1)
        if budget := self.root.budget:
            self.gaps["usage", "replies with no usage, which the budget did not count"] += usage.uncounted
            if budget.usd is not None:
                self.gaps["price", "replies from a model with no known price"] += usage.unpriced
        self.usage += usage.model_copy(update={"uncounted": 0, "unpriced": 0})

    def candidate(self, call: Call) -> Candidate:
        """The call as the model proposed it, before any edit."""
        name, cwd = call.proposed.name, call.external.cwd if call.external else None
        return Candidate(name, call.proposed.args, call.kind, tuple(call.path), self.server_of(name), cwd=cwd)

    def server_of(self, name: str) -> str | None:
        """A recording names no server, so a tool gets the one that the policy names for it."""
        for server, _, tool in (pattern.rpartition(":") for pattern in self.names):
            if server and tool != "*" and matches([tool], Candidate(name, {})):
                return server
        return None

    async def verdict(self, call: Candidate, state: ThreadState) -> Verdict:
        below = call.path[1:]
        policies = [self.policies.get(below[:depth], Policy()) for depth in range(len(below) + 1)]
        findings = await match_rules(call, policies, state)
        needing_facts = [each for each in findings if each.may_hold and each.rule.needs_facts]
        for rule in (each.rule for each in needing_facts):
            verb, source = rule.then.replace("ask", "pause"), rule.facts and name_of(rule.facts)
            self.gaps["facts", f"calls that a rule might {verb}, depending on {source}"] += 1
            if rule in policies[-1].rules:
                # It might hold or not, so the looser of its verdict and the default counts.
                looser = min(policies[-1].default, rule.then, key=_LOOSEST_FIRST.index)
                policies[-1] = policies[-1].model_copy(update={"default": looser})
        findings = [each for each in findings if each not in needing_facts]
        await try_rules(findings, call, state, Context(context=state.context), given_facts={})
        return judge(call, policies, state, findings, await custom_reasons(call, policies, state))

    def count(self, recording: Recording, call: Candidate, verdict: Verdict) -> None:
        report, paused, denied = self.report, verdict.then == "ask", verdict.then == "deny"
        report.pauses += paused
        report.denied += denied
        if call.kind == "model":
            report.model_pauses += 1
        else:
            report.calls += 1
            tool = report.by_tool.setdefault(call.name, ToolCount())
            tool.calls += 1
            tool.pauses += paused
            tool.denied += denied
        kinds = tuple(dict.fromkeys(reason.kind for reason in verdict.reasons))
        if paused:
            report.by_reason.update(kinds)
        cause = (verdict.then, kinds, call.name)
        self.causes[cause] += 1
        if kinds and self.causes[cause] <= EXAMPLES:
            example = Example(recording.where, call.name, call.args, verdict.then, verdict.reasons)
            report.examples.append(example)

    def count_objection(self, recording: Recording, call: Candidate, verdict: Verdict, outcome: str) -> None:
        self.report.objections[outcome] += 1
        if verdict.then == "allow":
            self.report.let_through[outcome] += 1
            if len(self.report.let_through_examples) < EXAMPLES:
                self.report.let_through_examples.append(
                    Example(recording.where, call.name, call.args, "allow", ())
                )

    def finish(self) -> BacktestReport:
        report = self.report
        seen = [Candidate(name, {}, server=self.server_of(name)) for name in report.by_tool]
        report.unmatched = [name for name in self.names if not any(matches([name], tool) for tool in seen)]
        report.by_tool = dict(sorted(report.by_tool.items(), key=lambda row: (-row[1].pauses, -row[1].calls)))
        report.not_evaluated = [Gap(*gap, count) for gap, count in self.gaps.items() if count]
        return report
