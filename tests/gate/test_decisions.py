import asyncio
from typing import Annotated

import pytest
from pydantic import AfterValidator

import sayso
from sayso import Approve, Conflict, Edit, Invalid, Reject, Respond, Retry, Runtime
from sayso.testing import ScriptedModel, call
from tests.shop import begin, decide, results, shop, statuses

PAY = [call("pay", amount=5), "Done."]


async def test_approval_that_arrives_twice_does_not_reach_the_next_call(db, effects):
    async with Runtime([shop(effects, [call("pay", amount=1), *PAY], ask=["pay"])], db=db) as runtime:
        [first] = (await begin(runtime)).pauses
        [second] = (await decide(runtime, first, Approve())).pauses
        assert (await decide(runtime, first, Approve(), by=" OPS")).pauses == [second]
        assert len((await runtime.pause(first.id)).decisions) == 1
    assert len(effects.all()) == 1


@pytest.mark.parametrize(
    ("decision", "by"), [(Approve(), "other"), (Reject(), "ops"), (Edit(args={"amount": "bad"}), "ops")]
)
async def test_any_other_later_decision_is_a_conflict_that_says_who_was_first(db, effects, decision, by):
    async with Runtime([shop(effects, PAY, ask=["pay"])], db=db) as runtime:
        [pause] = (await begin(runtime)).pauses
        await decide(runtime, pause, Approve())
        with pytest.raises(Conflict, match="ops already approved"):
            await runtime.decide(pause.id, decision, by=by)


async def test_of_many_decisions_at_once_one_wins(db, effects):
    async with Runtime([shop(effects, PAY, ask=["pay"])], db=db) as runtime:
        [pause] = (await begin(runtime)).pauses
        edits = (runtime.decide(pause.id, Edit(args={"amount": n}), by=f"ops-{n}") for n in range(10))
        outcomes = await asyncio.gather(*edits, return_exceptions=True)
        await runtime.wait(pause.run)
    [winner] = [n for n, outcome in enumerate(outcomes) if not isinstance(outcome, Conflict)]
    assert effects.all() == [("pay", {"amount": winner})]


@pytest.mark.parametrize("has_agent", [True, False])
@pytest.mark.parametrize(
    ("edit", "field"),
    [
        (Edit(args={"to": ["a"]}), "to"),
        (Edit(args={"urgent": True}), "to"),
        (Edit(args={"to": "b", "urgnet": True}), "urgnet"),
        (Edit(args={"path": "x"}, name="delete"), "name"),
        (Edit(), "args"),
        (Retry(), "type"),
        (Approve(top_up={"tokens": 1}), "top_up"),
        (Respond(result=object()), "result"),
    ],
)
async def test_bad_decision_is_refused_naming_the_field_and_the_pause_stays_open(
    sqlite_db, effects, edit, field, has_agent
):
    agent = shop(effects, [call("send", to="a"), "Done."], ask=["send"])
    async with Runtime([agent], db=sqlite_db) as runtime:
        [pause] = (await begin(runtime)).pauses
    async with Runtime([agent] if has_agent else [], db=sqlite_db) as runtime:
        with pytest.raises(Invalid) as refusal:
            await runtime.decide(pause.id, edit, by="ops")
        assert field in refusal.value.fields
        assert await runtime.pauses() == [pause]


async def test_process_without_the_agent_records_an_edit_and_the_next_one_runs_it(db, effects):
    agent = shop(effects, [call("send", to="a"), "Done."], ask=["send"])
    async with Runtime([agent], db=db) as runtime:
        [pause] = (await begin(runtime)).pauses
    async with Runtime(db=db) as runtime:
        await runtime.decide(pause.id, Edit(args={"to": "b"}, note="moved"), by="ops")
        assert not await runtime.owns(pause.run)
        assert (await runtime.wait(pause.run, timeout=0.1)).status == "queued"
    async with Runtime([agent], db=db) as runtime:
        await runtime.wait(pause.run)
        [decided] = await runtime.pauses(pause.run, status=None)
    assert effects.all() == [("send", {"to": "b", "urgent": False})]
    assert (decided.shown.args["to"], decided.call.proposed.args["to"], decided.call.args["to"]) == (
        "a",
        "a",
        "b",
    )
    assert [(vote.type, vote.by, vote.note) for vote in decided.decisions] == [("edit", "ops", "moved")]


async def after_a_deploy(db, before, after, decision):
    async with Runtime([before], db=db) as runtime:
        [pause] = (await begin(runtime)).pauses
    async with Runtime(db=db) as runtime:
        await runtime.decide(pause.id, decision, by="ops")
    async with Runtime([after], db=db) as runtime:
        return await statuses(runtime, await runtime.wait(pause.run))


@pytest.mark.parametrize(
    ("policy", "decision", "status"),
    [
        ({}, Reject(), "rejected"),
        ({"rules": [sayso.Rule(tool="pay", then="ask", approvals=2)]}, Approve(), "done"),
        ({"deny": ["pay"]}, Approve(), "denied"),
    ],
)
async def test_decision_stands_under_a_new_policy_unless_the_call_is_now_denied(
    db, effects, policy, decision, status
):
    before, after = shop(effects, PAY, ask=["pay"]), shop(effects, PAY, **policy)
    assert await after_a_deploy(db, before, after, decision) == [status]
    assert len(effects.all()) == (status == "done")


async def test_waiting_call_does_not_run_when_the_policy_is_loosened(db, effects):
    script = [[call("pay", amount=1), call("pay", amount=2)], "Done."]
    async with Runtime([shop(effects, script, ask=["pay"])], db=db) as runtime:
        first, second = (await begin(runtime)).pauses
    async with Runtime([shop(effects, script)], db=db) as runtime:
        assert (await decide(runtime, first, Approve())).pauses == [second]
    assert effects.all() == [("pay", {"amount": 1})]


def needs_more(amount: int, currency: str):
    raise AssertionError


def offers_more(amount: int, currency: str = "usd"):
    raise AssertionError


@pytest.mark.parametrize(
    ("function", "status"), [(needs_more, "error"), (offers_more, "waiting"), (None, "error")]
)
async def test_approved_call_is_checked_against_the_tool_as_it_is_now(db, effects, function, status):
    if function:
        function.__name__ = "pay"
    after = sayso.Agent("shop", model=ScriptedModel(PAY), tools=[function] if function else [])
    assert await after_a_deploy(db, shop(effects, PAY, ask=["pay"]), after, Approve()) == [status]
    assert status == "waiting" or "did not run" in results(after)[0]


async def test_call_is_asked_again_if_the_tool_would_now_change_a_shown_value(db, effects):
    def pay(amount: Annotated[int, AfterValidator(lambda amount: max(amount, 10))]):
        effects.add("pay", amount=amount)

    after = sayso.Agent("shop", model=ScriptedModel(PAY), tools=[pay])
    assert await after_a_deploy(db, shop(effects, PAY, ask=["pay"]), after, Approve()) == ["waiting"]
    async with Runtime([after], db=db) as runtime:
        [pause] = await runtime.pauses()
        assert (pause.shown.args, effects.all()) == ({"amount": 10}, [])
        await decide(runtime, pause, Approve())
    assert effects.all() == [("pay", {"amount": 10})]


def test_misspelt_field_of_a_decision_is_refused():
    with pytest.raises(Invalid, match="mesage"):
        Reject(mesage="no")
