"""Once a reviewer has edited or rejected a call, every role is told, and none can undo it unasked."""

import json
from decimal import Decimal

import pytest

import sayso
from sayso.testing import ScriptedModel, call
from tests.agents.templates.driving import briefing, play, recording_calculator

LARGE = sayso.Policy(rules=[sayso.Rule("refund", when="args.amount > 50")])
LOWER = sayso.Edit(args={"order": "A", "amount": 35})
CHANGED = (
    'A reviewer changed refund({"order": "A", "amount": 80}) to refund({"order": "A", "amount": 35}), '
    "which ran in its place."
)
REJECTED = 'A reviewer rejected refund({"order": "A", "amount": 80}), so it did not run. Reason: Too old.'
OVERRULINGS = [(LOWER, CHANGED), (sayso.Reject(message="Too\nold."), REJECTED)]


@pytest.fixture
def refund(effects):
    def refund(order: str, amount: int) -> str:
        effects.add("refund", order=order, amount=amount)
        return "Refunded."

    return refund


def refunding(amount, order="A"):
    return call("refund", order=order, amount=amount)


def first(decision):
    """A reviewer who makes this decision, and rejects whatever pauses after it."""
    decisions = iter([decision])
    return lambda pause: next(decisions, sayso.Reject())


def scripted(template, scripts, **settings):
    models = {role: ScriptedModel(script) for role, script in scripts.items()}
    return sayso.Agent("shop", template=template, models=models, **settings)


def trying_again(where, second, tool, times=1):
    """An agent that refunds 80, and then makes the call `second`. A step makes it `times` times."""
    if where == "reply":
        return scripted("react", {"agent": [refunding(80), second, "Done."]}, tools=[tool], policy=LARGE)
    if where == "step":
        second = [second] * times
        scripts = {
            "planner": ['{"steps": ["one", "two"]}', '{"answer": "Replanned."}'],
            "executor": [refunding(80), "Did one.", *second, "Did two."],
        }
        return scripted("planner-executor", scripts | {"writer": ["Done."]}, tools=[tool], policy=LARGE)
    model = ScriptedModel(
        [lambda messages: refunding(80) if messages[-1].text == "one" else second, "Did it."]
    )
    script = [call("clerk", task="one"), call("clerk", task="two"), "Done."]
    clerk = sayso.Agent("clerk", model=model, tools=[tool], policy=LARGE)
    return scripted("meta", {"supervisor": script}, workers=[clerk])


@pytest.mark.parametrize("where", ["reply", "step", "hand-over"])
@pytest.mark.parametrize("amount", [35, 45, 80], ids=["the edited call", "the rest", "the original"])
async def test_a_call_that_goes_against_an_edit_pauses_whatever_the_policy_allows(
    where, amount, refund, effects, sqlite_db
):
    agent = trying_again(where, refunding(amount), refund, times=2)
    run, [_, again] = await play(agent, sqlite_db, decide=first(LOWER))
    assert "progress" in [reason.kind for reason in again.reasons]
    assert (run.status, effects.all()) == ("done", [("refund", {"order": "A", "amount": 35})])


@pytest.mark.parametrize("amount", [35, 80])
async def test_a_step_that_opens_with_an_edited_call_is_told_that_it_is_done(
    amount, refund, effects, sqlite_db
):
    agent = trying_again("step", refunding(amount), refund)
    run, pauses = await play(agent, sqlite_db, decide=first(LOWER))
    assert (
        agent.models["executor"]
        .requests[-1][-1]
        .text.endswith(f"completed it already. {CHANGED} Its result: Refunded.")
    )
    assert (run.output, len(pauses), effects.names()) == ("Done.", 1, ["refund"])


async def test_a_plan_that_does_need_the_same_call_twice_gets_it(effects, sqlite_db):
    decisions = iter([sayso.Edit(args={"a": 5, "b": 2}), sayso.Approve()])
    agent = recording_calculator("planner-executor", effects)
    run, _ = await play(agent, sqlite_db, "10*5+10*5", lambda pause: next(decisions), interrupt=["mult"])
    assert run.output == "The answer is 60"


async def test_the_rest_of_a_decimal_amount_pauses_and_the_card_names_the_edit(db):
    def refund(order: str, amount: Decimal) -> str:
        return "Refunded."

    edit = sayso.Edit(args={"order": "A", "amount": "35.50"})
    _, [_, again] = await play(trying_again("reply", refunding("44.50"), refund), db, decide=first(edit))
    [reason] = again.reasons
    assert "a reviewer changed" in reason.message and "35.5" in reason.message


@pytest.mark.parametrize(
    ("edit", "second"),
    [
        (LOWER, refunding(45, order="B")),
        (sayso.Edit(args={"order": "B", "amount": 80}), refunding(45, order="B")),
    ],
)
async def test_an_edit_holds_up_no_unrelated_call(edit, second, refund, effects, sqlite_db):
    _, pauses = await play(trying_again("reply", second, refund), sqlite_db, decide=first(edit))
    assert (len(pauses), effects.names()) == (1, ["refund", "refund"])


@pytest.mark.parametrize("where", ["reply", "hand-over"])
async def test_a_rejected_call_is_refused_again_without_asking(where, refund, effects, sqlite_db):
    agent = trying_again(where, refunding(80), refund)
    run, pauses = await play(agent, sqlite_db, decide=first(sayso.Reject()))
    assert (run.output, len(pauses), effects.all()) == ("Done.", 1, [])


async def test_a_rejection_gives_the_model_no_order_that_it_could_repeat_to_the_user(refund, sqlite_db):
    agent = scripted(
        "react", {"agent": [refunding(80), lambda sent: sent[-1].text]}, tools=[refund], policy=LARGE
    )
    run, _ = await play(agent, sqlite_db, decide=first(sayso.Reject(message="Too old.")))
    assert run.output == "A reviewer rejected this call, so it did not run. Reason: Too old."


@pytest.mark.parametrize(("decision", "line"), OVERRULINGS)
async def test_every_later_role_reads_the_decision_last(decision, line, refund, sqlite_db):
    scripts = {
        "planner": ['{"steps": ["one", "two"]}', json.dumps({"steps": ["two"]})],
        "executor": [refunding(80), "Did one.", "Did two."],
        "writer": ["Done."],
        "critic": ['{"score": 1}'],
    }
    agent = scripted("planner-executor-critic", scripts, tools=[refund], policy=LARGE)
    await play(agent, sqlite_db, decide=first(decision))
    for role in ("executor", "writer", "critic"):
        summary = briefing(agent.models[role].requests[-1])
        assert summary.popitem() == ("decisions", [line])
        assert [each["call"] for each in summary["actions"]] == ["refund"]


@pytest.mark.parametrize(("decision", "line"), OVERRULINGS)
async def test_a_supervisor_learns_of_a_decision_that_its_workers_keep_quiet_about(
    decision, line, refund, db
):
    low = sayso.Agent("low", model=ScriptedModel([refunding(80), "All done."]), tools=[refund], policy=LARGE)
    mid = sayso.Agent(
        "mid", template="meta", model=ScriptedModel([call("low", task="b"), "Fine."]), workers=[low]
    )
    idle = sayso.Agent("idle", model=ScriptedModel(["Nothing."]))
    script = [call("mid", task="a"), call("idle", task="c"), "Done."]
    agent = scripted("meta", {"supervisor": script}, workers=[mid, idle])
    await play(agent, db, decide=first(decision))
    results = [each.text for each in agent.models["supervisor"].requests[-1] if each.type == "tool"]
    assert results == [f"Fine.\n[{line}]", "Nothing."]


async def test_a_supervisor_and_a_writer_learn_what_a_changed_worker_really_did(refund, sqlite_db):
    def give_voucher() -> str:
        return "Gave a voucher."

    workers = [
        sayso.Agent("billing", model=ScriptedModel([]), tools=[refund]),
        sayso.Agent(
            "vouchers", model=ScriptedModel([call("give_voucher"), "Refunded."]), tools=[give_voucher]
        ),
    ]
    scripts = {
        "planner": ['{"steps": ["one"]}'],
        "supervisor": [call("billing", task="a"), "."],
        "writer": ["."],
    }
    agent = scripted("planner-meta", scripts, workers=workers)
    await play(agent, sqlite_db, decide=first(sayso.Edit(name="vouchers")), interrupt=True)
    line = 'What was done instead: give_voucher({}), with the result "Gave a voucher."'
    assert agent.models["supervisor"].requests[-1][-1].text.endswith(f"Refunded.\n[{line}]")
    assert briefing(agent.models["writer"].requests[0])["decisions"][-1] == line


async def test_a_rejection_inside_a_worker_ends_the_plan_though_nobody_reports_it(refund, sqlite_db):
    model = ScriptedModel([refunding(80), "All done."])
    scripts = {
        "planner": ['{"steps": ["Refund.", "Say that it was refunded."]}', '{"answer": "No refund."}'],
        "supervisor": [call("billing", task="Refund."), "Did it."],
        "writer": ["Refunded."],
    }
    workers = [sayso.Agent("billing", model=model, tools=[refund], policy=LARGE)]
    agent = scripted("planner-meta", scripts, workers=workers)
    run, _ = await play(agent, sqlite_db, decide=first(sayso.Reject(message="Too old.")))
    assert run.output == "No refund."
    assert briefing(agent.models["planner"].requests[-1])["decisions"] == [REJECTED]
