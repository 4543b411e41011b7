"""A short soak, and proof that its checker can fail. sayso is broken from here, in the runners only."""

from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import ANY

import pytest

import sayso
from sayso.gate.gate import RunGate
from sayso.ledger import Tx, lease, tables
from sayso.runtime import ledger_of
from soak import checker, shop
from soak.temporal import Temporal
from soak.trial import Plan, Trial
from tests.fleet.conftest import clerks, hurry, orders


async def soak(folder, cluster, temporal=None, **plan):
    short = Plan(freeze_seconds=4, outage_seconds=1, limit_seconds=200, runs_at_once=4, prepare=hurry)
    plan.setdefault("callers", False)
    report = await Trial(replace(short, **plan), folder, cluster, temporal).run()
    assert report.finished
    return report


@pytest.mark.timeout(600)
async def test_a_short_soak_keeps_every_promise(tmp_path, own_postgres, engine, monkeypatch):
    faults = [
        "kill after effect",
        "freeze before effect",
        "fail over",
        "kill anywhere",
        "freeze in model and abort",
    ]
    monkeypatch.delenv("SAYSO_ENGINE", raising=False)  # it restarts a server of its own
    with Temporal(durable=True) if engine else nullcontext() as temporal:
        faults += ["restart temporal", "cut connections"] if engine else []
        report = await soak(tmp_path, own_postgres, temporal, approvals=60, faults=faults)
    assert report.findings == []
    assert len(report.evidence.approvals()) >= 60
    assert report.conflicts > 0
    assert any("retry" in pause.choices for pause in report.evidence.pauses)


@pytest.mark.timeout(600)
async def test_a_short_soak_keeps_every_promise_through_a_deploy_and_tools_that_hang(tmp_path, own_postgres):
    faults = ["hang before effect", "timeout after effect", "deploy", "timeout after note", "hang after note"]
    report = await soak(
        tmp_path, own_postgres, approvals=20, faults=faults, runners=2, tool_seconds=2, tools_per_fault=1
    )
    assert report.findings == []
    evidence = report.evidence
    assert {each.path[0] for each in evidence.asked_because("that was not shown")} == set(shop.AGENTS)
    assert "pay_by_route_1" in {effect["tool"] for effect in evidence.effects}
    assert all(map(evidence.asked_because, ["time limit", "TimeoutError", "started earlier"]))


@pytest.mark.timeout(600)
async def test_a_short_soak_keeps_every_promise_to_external_callers(tmp_path, own_postgres):
    faults = ["kill caller after effect", "kill server", "freeze caller before effect"]
    plan = {"approvals": 1, "runners": 1, "runs_at_once": 1, "callers": True}
    report = await soak(tmp_path, own_postgres, faults=faults, **plan)
    assert report.findings == []
    paid = {effect["args"]["order"].partition(".")[0] for effect in report.evidence.effects}
    assert paid >= {"ledger", "server"}
    assert len(report.evidence.asked_because("stopped answering")) >= 2


def break_the_claim():
    """A tool is put on record as running only after it has run."""
    hurry()
    claim, report = RunGate._claim, RunGate._report

    async def skipped(self, call, name):
        if call.kind != "tool":
            return await claim(self, call, name)
        return call.model_copy(update={"status": "running", "claims": [name], "late": {"stored": call}})

    async def late(self, scope, call, name, *outcome):
        return await report(self, scope, await claim(self, call.late["stored"], name), name, *outcome)

    RunGate._claim, RunGate._report = skipped, late


async def test_the_checker_catches_a_broken_claim(tmp_path, own_postgres):
    report = await soak(
        tmp_path, own_postgres, approvals=1, faults=["kill after effect"], prepare=break_the_claim
    )
    assert "duplicate effect" in dict(report.findings)


def break_the_fence():
    """An advance writes without asking whether the run is still its own."""
    hurry()
    one, as_expected = Tx.one, {"epoch": ANY, "status": ANY}
    Tx.one = lambda tx, table, statement, id: (
        one(tx, table, statement, id) | (as_expected if statement is lease._FENCE else {})
    )


async def test_the_checker_catches_a_broken_fence(tmp_path, own_postgres):
    # A runner that hears of the abort before it writes stops by itself, so one strike may show nothing.
    faults = ["freeze in model and abort"] * 6
    report = await soak(
        tmp_path, own_postgres, approvals=1, faults=faults, freeze_seconds=0.5, prepare=break_the_fence
    )
    assert "work after the end" in dict(report.findings)


async def test_the_checker_sees_each_kind_of_breach_in_forged_evidence(sqlite_db, fleet):
    async with clerks(sqlite_db, "all") as runtime:
        [pause] = (await runtime.wait((await runtime.start("clerk", orders(5))).id)).pauses
        waiting = await checker.Evidence.gather(runtime, shop.effects(fleet.folder), [])
        await runtime.decide(pause.id, sayso.Approve(), by="ops")
        await runtime.wait(pause.run)
        true = await checker.Evidence.gather(
            runtime, shop.effects(fleet.folder), [(pause.id, "ops", "approve")]
        )
        await ledger_of(runtime).write(lambda tx: tx.execute(tables.decisions.update().values(via="mail")))
        altered = await checker.Evidence.gather(runtime, true.effects, true.receipts)
    note, pay = true.effects

    def kinds(evidence=true, **forged):
        return {kind for kind, _ in checker.check(replace(evidence, **forged))}

    assert kinds() == set()
    assert kinds(altered) == {"broken chain"}
    assert kinds(waiting) == {"stuck run"}
    assert kinds(effects=[note, pay, pay]) == {"duplicate effect"}
    assert kinds(effects=[note, pay | {"at": note["at"]}]) == {"effect without approval"}
    assert kinds(pauses=waiting.pauses) == {"effect without approval", "lost decision"}
    assert kinds(effects=[note, pay | {"args": pay["args"] | {"amount": 6}}]) == {
        "wrong argument",
        "false record",
    }
    assert kinds(effects=[note]) == {"lost decision", "false record"}
