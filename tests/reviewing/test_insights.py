"""Stats, suggestions and backtests, from what people decided."""

import tomllib
from datetime import UTC, datetime, timedelta

import pytest

import sayso
from sayso.backtest import backtest, read_history
from sayso.backtest.recording import Recording, Step
from sayso.backtest.suggestions import suggest
from sayso.config import Config
from sayso.ledger import tables
from sayso.records import Action
from sayso.runtime import ledger_of
from sayso.testing import call
from tests.cli.project import calls, project
from tests.server import harness
from tests.shop import begin, decide, shop

__all__ = ["project"]

HISTORY = [
    *((call("pay", amount=amount), sayso.Approve()) for amount in (5, 40, 20, 90)),
    (call("pay", amount=60), sayso.Edit(args={"amount": 6})),
    (call("pay", amount=500), sayso.Reject()),
    *((call("send", to=to), sayso.Approve()) for to in "abc"),
    *((call("delete", path=path), sayso.Reject()) for path in "abc"),
]


@pytest.fixture
async def runtime(sqlite_db, effects):
    agent = shop(effects, [*(made for made, _ in HISTORY), "Done."], default="ask")
    async with sayso.Runtime([agent], db=sqlite_db) as runtime:
        run = await begin(runtime)
        for _, decision in HISTORY:
            run = await decide(runtime, run.pauses[0], decision)
        yield runtime


async def test_stats_count_each_pause_and_vote_once_and_only_what_the_asker_may_see(db, effects):
    two = sayso.Rule("note", approvals=2, reason="Notes")
    async with harness.Site.open(sayso.Runtime([harness.shop(effects, two)], db=db)) as site:
        customer = site["customer-1"]
        for type, fields in (("approve", {}), ("reject", {}), ("respond", {"result": 1})):
            await site["ops"].decide(await customer.start("cancel", {"order": "A"}), type, **fields)
        await customer.start("refund", {"amount": 500})
        await site["ops"].decide(await customer.start("note", {"text": "a"}), "edit", args={"text": "b"})
        (again,) = await site.runtime.pauses(name="note")
        await site.runtime.decide(again.id, sayso.Approve(), by="lead")

        def figures(rows):
            keys = ("pauses", "open", "decided", "approved", "edited", "rejected", "answered")
            return {row["name"]: [row[key] for key in keys] for row in rows}

        stats = await site["admin"].read("/api/stats")
        assert figures(stats["by_tool"]) == {
            "cancel": [3, 0, 3, 1, 0, 1, 1], "note": [2, 0, 2, 1, 1, 0, 0], "refund": [1, 1, 0, 0, 0, 0, 0]
        }  # fmt: skip
        assert figures(stats["by_reviewer"]) == {"ops": [4, 0, 4, 1, 1, 1, 1], "lead": [1, 0, 1, 1, 0, 0, 0]}
        assert [row["name"] for row in stats["by_rule"]][1:] == ["Notes", "Refund over $100"]
        assert 0 < stats["total"]["median_seconds"] <= stats["total"]["p90_seconds"]
        assert sum(row["pauses"] for row in stats["by_day"]) == stats["total"]["pauses"] == 6
        assert (await site["ops"].read("/api/stats"))["total"]["pauses"] == 5
        assert (await site["customer-2"].read("/api/stats"))["by_tool"] == []
        assert (await site["admin"].read("/api/stats", agent="other"))["by_tool"] == []
        assert (await site.runtime.stats(since=datetime.now(UTC) + timedelta(days=1))).total.pauses == 0


async def test_a_decision_from_a_machine_whose_clock_is_behind_is_counted(runtime):
    behind = tables.decisions.update().values(at=datetime.now(UTC) - timedelta(hours=1))
    await ledger_of(runtime).write(lambda tx: tx.execute(behind).rowcount)
    stats = await runtime.stats()
    assert (stats.total.decided, stats.by_reviewer[0].decided, stats.total.median_seconds) == (12, 12, 0)


async def test_a_backtest_counts_the_objections_that_a_policy_would_let_through(runtime):
    policy = sayso.Policy(rules=[sayso.Rule("pay", when="args.amount > 100")])
    report = await backtest(read_history(runtime, "shop"), policy)
    assert (report.objections, report.let_through) == (
        {"rejected": 4, "edited": 1},
        {"rejected": 3, "edited": 1},
    )
    assert report.let_through_examples[0].args == {"amount": 60}


@pytest.mark.parametrize(
    "today",
    [
        {"ask": ["pay", "send", "delete"]},
        {"default": "ask"},
        {"default": "deny", "ask": ["pay", "send", "delete"]},
        {"ask": ["pay"], "rules": [{"tool": ["pay", "send", "delete"], "expires_after": "1h"}]},
    ],
)
async def test_a_suggested_diff_changes_whatever_asks_today(runtime, today):
    found = {
        each.tool: each for each in await suggest(read_history(runtime, "shop"), sayso.Policy(**today), 3)
    }
    assert [(each.then, each.up_to, each.decisions) for each in found.values()] == [
        ("allow", 40, 3), ("allow", None, 3), ("deny", None, 3)
    ]  # fmt: skip
    after = tomllib.loads("\n".join(line[1:] for line in found["pay"].diff.splitlines() if line[0] != "-"))
    changed = sayso.Policy(**today | after)
    assert [changed.check("pay", {"amount": amount}).then for amount in (40, 41)] == ["allow", "ask"]
    assert changed.check("send", {"to": "a"}).then == "ask"


async def test_no_diff_is_offered_that_would_not_work(runtime):
    pay, *_ = await suggest(read_history(runtime, "shop"), sayso.Policy(ask=["*"]), 3)
    assert (pay.diff, "by hand" in pay.message) == ("", True)
    assert await suggest(read_history(runtime, "shop"), sayso.Policy(ask=["*"]), 4) == []
    assert await suggest(read_history(runtime, "shop"), sayso.Policy(), 1) == []


async def past(runtime, *decided):
    """A recording in which `pay` was called with each `(args, path, outcome)`."""
    like = (await runtime.calls((await runtime.runs())[0].id))[0]
    made = [
        like.model_copy(update={"id": str(n), "path": path, "proposed": Action(name="pay", args=args)})
        for n, (args, path, _) in enumerate(decided)
    ]
    outcomes = {str(n): outcome for n, (*_, outcome) in enumerate(decided)}
    yield Recording("past", [Step(calls=made)], outcomes=outcomes)


async def test_a_suggestion_stays_below_what_was_rejected_for_a_worker(runtime):
    own = [({"amount": amount}, ["shop"], "approved") for amount in (5, 40)]
    history = past(runtime, *own, ({"amount": 20}, ["shop", "clerk"], "rejected"))
    (found,) = await suggest(history, sayso.Policy(ask=["bank:pay"]), 1)
    assert found.up_to == 5 and '+tool = ["bank:pay"]' in found.diff


@pytest.mark.parametrize("args", [{"amount": "5.00"}, {"lines": [{"price": 5}]}, {"tip": 1}])
async def test_small_amounts_that_cannot_be_bounded_are_no_reason_to_stop_asking(runtime, args):
    history = past(runtime, ({}, ["shop"], "approved"), (args, ["shop"], "approved"))
    assert await suggest(history, sayso.Policy(ask=["pay"]), 1) == []


def test_the_gateway_has_a_policy_to_try_and_to_improve(project):
    project.add('[mcp.files]\ncommand = "files"\n[gateway]\nservers = ["files"]\n')
    assert "nothing to suggest" in project("suggest", "--agent", "gateway").out
    assert "no runs" in project("backtest", "--agent", "gateway").err


def test_a_gateway_that_gets_its_first_policy_from_a_suggestion_still_asks_about_other_tools(project):
    project.add('[mcp.files]\ncommand = "files"\n[gateway]\nservers = ["files"]\n')
    gate = sayso.Gate("gateway", policy=sayso.Policy(default="ask"), db=Config(project.file).db)

    def read(path: str): ...

    with pytest.raises(sayso.Pending) as pending:
        gate.run(read, {"path": "a"}, wait=0)
    project("approve", pending.value.pause.id)

    (found,) = project("suggest", "--min-decisions", "1", "--json").json["items"]
    project.add("".join(f"{line[1:]}\n" for line in found["diff"].splitlines()))

    policy = Config(project.file).policy("gateway")
    assert [policy.check(tool, {}).then for tool in ("read", "write")] == ["allow", "ask"]


def test_the_commands_report_and_change_no_policy(project):
    assert "no pauses" in project("stats").out
    for amount, verb in ((10, "approve"), (40, "approve"), (70, "reject")):
        project(verb, project.pause(calls(("refund", {"order": "A", "amount": amount})))["id"])
    settings = project.file.read_text()

    stats, suggested = project("stats", "--since", "1d").out, project("suggest", "--min-decisions", "2").out
    assert project("stats", "--since", "2001-01-01").out == stats
    assert "no pauses" in project("stats", "--since", "2999-01-01").out

    print(stats, suggested)
    assert "2 (67%)" in stats
    assert "only when amount is above 40" in suggested and '-ask = ["refund", "write"]' in suggested
    assert "+[[agents.support.policy.rules]]" in suggested
    assert project.file.read_text() == settings
    project.file.write_text(settings.replace('"refund", ', ""))
    assert (
        "would let through: 1 of 1 rejected, 0 of 0 edited" in project("backtest", "--agent", "support").out
    )
