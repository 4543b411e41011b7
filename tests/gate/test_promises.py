"""A state machine that does whatever reviewers, clocks and deploys can do, and checks the six promises."""

import asyncio
import tempfile
from collections import Counter
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

import sayso
from sayso import Abort, Approve, Edit, Reject, Respond, Retry, Reviewer
from sayso.ledger import Tx
from sayso.testing import ScriptedModel, call
from tests.postgres import database

LARGE, FORBIDDEN = 100, 1000
STARTER = "finance-0"
PEOPLE = [Reviewer(f"finance-{n}", ["finance"]) for n in (1, 2, 3, 0)] + [Reviewer("ops")]
NEVER_RUN = {"waiting", "rejected", "denied", "answered", "expired", "cancelled"}

amounts = st.sampled_from([1, 2, LARGE, LARGE + 1, FORBIDDEN])
proposals = st.tuples(st.sampled_from(["pay", "pay", "wire", "read", "wipe", "broken"]), amounts)
decisions = st.one_of(
    st.sampled_from([Approve(), Retry()]),
    st.builds(lambda amount: Edit(args={"amount": amount}), amounts),
    st.sampled_from([Reject(), Respond(result="by hand"), Abort(), Edit(args={"amuont": 1})]),
)


def agent(effects):
    def tool(name):
        async def run(amount: int, context: sayso.Context):
            effects.append((context.call_id, name, amount))
            if name == "wire":
                raise sayso.UnknownOutcome("The line went dead.")

        run.__name__ = name
        return run

    def script(messages):
        """The input lists the calls of one reply."""
        if messages[-1].type != "human":
            return "Done."
        return [
            call(name, amount=int(amount)) for name, amount in map(str.split, messages[-1].text.split(","))
        ]

    rules = [
        sayso.Rule(
            tool="pay",
            when=f"args.amount >= {LARGE}",
            then="ask",
            reviewers=["finance"],
            approvals=2,
            expires_after="1h",
        ),
        sayso.Rule(tool="pay", when=f"args.amount >= {FORBIDDEN}", then="deny"),
        sayso.Rule(tool="broken", when=lambda args: 1 / 0, then="deny"),
    ]
    tools = [tool(name) for name in ("pay", "wire", "read", "wipe", "broken")]
    policy = sayso.Policy(ask=["pay"], deny=["wipe"], rules=rules)
    return sayso.Agent("bank", model=ScriptedModel(script), tools=tools, policy=policy)


class Promises(RuleBasedStateMachine):
    """No rule has a precondition: who wins a race differs from run to run, and the steps drawn must not."""

    def __init__(self, ledger, monkeypatch, seen):
        super().__init__()
        self.ledger, self.seen = ledger, seen
        self.db = ledger.__enter__()
        self.loop = asyncio.Runner()
        self.effects, self.accepted, self.asked, self.ended = [], set(), {}, {}
        self.runs, self.pauses = [], []
        self.ahead = timedelta()
        monkeypatch.setattr(Tx, "now", property(lambda _: datetime.now(UTC) + self.ahead))
        self.agent = agent(self.effects)
        self.open()

    def open(self):
        self.runtime = self.loop.run(sayso.Runtime([self.agent], db=self.db).__aenter__())

    def teardown(self):
        self.loop.run(self.runtime.__aexit__())
        self.loop.close()
        self.ledger.__exit__(None, None, None)

    def settle(self):
        self.runs = [self.loop.run(self.runtime.wait(run.id)) for run in self.runs]
        self.pauses = self.loop.run(self.runtime.pauses(status=None))

    @initialize(batch=st.lists(proposals, min_size=1, max_size=3))
    def begin(self, batch):
        self.propose([("pay", LARGE), *batch], False)

    @rule(batch=st.lists(proposals, min_size=1, max_size=3), same_thread=st.booleans())
    def propose(self, batch, same_thread):
        text = ",".join(f"{name} {amount}" for name, amount in batch)
        thread = self.runs[-1].thread if same_thread else None
        self.runs.append(
            self.loop.run(self.runtime.start("bank", text, thread=thread, if_paused="abort", by=STARTER))
        )
        self.settle()

    @rule(
        pick=st.integers(0, 20),
        ballots=st.lists(st.tuples(decisions, st.sampled_from(PEOPLE)), min_size=1, max_size=3),
        stale=st.booleans(),
        elsewhere=st.booleans(),
    )
    def decide_at_once(self, pick, ballots, stale, elsewhere):
        waiting = [pause for pause in self.pauses if pause.status == "open"]
        among = self.pauses if stale or not waiting else waiting
        if not among:
            return
        pause = among[pick % len(among)]

        async def cast(runtime, decision, who):
            with suppress(sayso.Conflict, sayso.Forbidden, sayso.Invalid):
                await runtime.decide(pause.id, decision, by=who)
                self.accepted.add((pause.id, who.name))

        async def race():
            async with sayso.Runtime(db=self.db) if elsewhere else nullcontext(self.runtime) as runtime:
                await asyncio.gather(*(cast(runtime, *ballot) for ballot in ballots))

        self.loop.run(race())
        self.settle()

    @rule(who=st.sampled_from(PEOPLE), restart=st.booleans())
    def let_through(self, who, restart):
        self.work_the_inbox([Approve(), Retry()], who, restart)

    @rule(amount=amounts, who=st.sampled_from(PEOPLE), restart=st.booleans())
    def change(self, amount, who, restart):
        self.work_the_inbox([Edit(args={"amount": amount}), Respond(result="by hand")], who, restart)

    def work_the_inbox(self, decisions, who, restart):
        """On each of the oldest pauses, the first of the decisions that it takes."""
        for pause in [pause for pause in self.pauses if pause.status == "open"][:3]:
            decision = next(each for each in decisions if each.type in pause.choices)
            with suppress(sayso.Conflict, sayso.Forbidden):
                self.loop.run(self.runtime.decide(pause.id, decision, by=who))
                self.accepted.add((pause.id, who.name))
        if restart:  # while the run is on its way
            self.restart()
        self.settle()

    @rule()
    def restart(self):
        self.loop.run(self.runtime.__aexit__())
        self.open()

    @rule()
    def decide_two_hours_late(self):
        self.ahead = timedelta(hours=2)
        for pause in self.pauses:
            if pause.status == "open" and pause.expires_at:
                with pytest.raises(sayso.Conflict, match="expired"):
                    self.loop.run(self.runtime.decide(pause.id, Abort(), by=PEOPLE[0]))
        self.ahead = timedelta()
        self.settle()

    @rule()
    def abort(self):
        with suppress(sayso.Conflict):
            self.loop.run(self.runtime.abort(self.runs[-1].id, by="ops"))
        self.settle()

    @invariant()
    def promises_hold(self):
        times = Counter(id for id, _, _ in self.effects)
        for run in self.runs:
            calls = self.loop.run(self.runtime.calls(run.id))
            assert run.status in ("done", "aborted") or (run.status == "paused" and run.pauses), run
            if run.status != "paused":
                assert all(each.ended_at for each in calls), "a run ended with a call open"
                count = sum(times[each.id] for each in calls)
                assert self.ended.setdefault(run.id, count) == count, "something ran after the end"
            for each in calls:
                self.seen.add(each.status)
                self.check_call(
                    each, times[each.id], [pause for pause in self.pauses if pause.call.id == each.id]
                )
        for pause in self.pauses:
            self.seen.add(pause.status)
            question = pause.shown, pause.reasons, pause.reviews, pause.expires_at
            assert self.asked.setdefault(pause.id, question) == question, "a pause changed its question"
        assert self.asked.keys() == {pause.id for pause in self.pauses}, "a pause was lost"
        recorded = {(pause.id, vote.by) for pause in self.pauses for vote in pause.decisions}
        assert self.accepted <= recorded, "a decision was lost"

    def check_call(self, call, times, pauses):
        decided = [pause for pause in pauses if pause.status == "decided"]
        retries = sum(pause.decisions[-1].type == "retry" for pause in decided)
        assert times <= 1 + retries, "it ran more often than it was allowed to"
        if call.status == "done":
            assert times == 1
        if call.status in NEVER_RUN and not call.started_at:
            assert times == 0
        if not times:
            return
        amount = call.args["amount"]
        assert {effect[1:] for effect in self.effects if effect[0] == call.id} == {(call.name, amount)}
        assert call.name != "wipe"
        if call.name in ("pay", "broken"):
            votes = decided[-1].decisions
            assert {vote.type for vote in votes} <= {"approve", "edit"}
            assert call.args == (votes[-1].args or decided[-1].shown.args), "it ran with other arguments"
        if call.name == "pay" and amount >= LARGE:
            self.seen.add("two approvals")
            assert amount < FORBIDDEN
            assert len({vote.by for vote in votes if "finance" in vote.groups} - {STARTER}) >= 2


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_promises_hold_whatever_people_do(kind, request, monkeypatch):
    @contextmanager
    def ledger():
        with (
            database(request.getfixturevalue("postgres"))
            if kind == "postgres"
            else tempfile.TemporaryDirectory() as place
        ):
            yield place if kind == "postgres" else Path(place, "ledger.db")

    seen = set()
    quick = settings(
        max_examples=15 if kind == "sqlite" else 10,
        stateful_step_count=20,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Promises(ledger(), monkeypatch, seen), settings=quick)
    assert seen >= NEVER_RUN | {"done", "unknown", "superseded", "two approvals"}, (
        "the search was too shallow"
    )
