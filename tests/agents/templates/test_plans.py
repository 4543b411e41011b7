import json

import pytest

import sayso
from sayso.agents.settings import TEMPLATES
from sayso.testing import ScriptedModel, call
from tests.agents.templates.driving import briefing, drive, names, play, recording_calculator, send_tool

planning = pytest.mark.parametrize("template", [name for name, each in TEMPLATES.items() if each.plans])


def plan(*steps):
    return json.dumps({"steps": steps})


def planned(effects, planner, executor=(), writer=("Written.",), critic=None, **settings):
    scripts = {"planner": planner, "executor": executor, "writer": writer} | (
        {"critic": critic} if critic else {}
    )
    return sayso.Agent(
        "office",
        template="planner-executor-critic" if critic else "planner-executor",
        models={role: ScriptedModel(script) for role, script in scripts.items()},
        tools=[send_tool(effects)],
        **settings,
    )


@planning
async def test_a_plan_waits_for_review_before_anything_runs(template, effects, sqlite_db):
    agent = recording_calculator(template, effects)
    run, [pause] = await play(
        agent, sqlite_db, "2-10*5", lambda pause: effects.add("asked"), review_plan=True
    )
    assert (pause.call.kind, len(pause.call.args["steps"])) == ("plan", 2)
    assert (run.output, effects.names()) == ("The answer is -48", ["asked", "mult", "sub"])


@planning
async def test_the_edited_plan_is_the_one_carried_out(template, effects, sqlite_db):
    edit = sayso.Edit(args={"steps": ["Work out x1 = 6 * 7\r"]})
    agent = recording_calculator(template, effects)
    run, _ = await play(agent, sqlite_db, "2-10*5", lambda pause: edit, review_plan=True)
    assert (run.output, effects.all()) == ("The answer is 42", [("mult", {"a": 6, "b": 7})])


@planning
async def test_a_rejected_plan_is_followed_by_one_that_heeds_the_feedback(template, effects, sqlite_db):
    decisions = iter([sayso.Reject(message="(2-10)*5"), sayso.Approve()])
    agent = recording_calculator(template, effects)
    run, pauses = await play(agent, sqlite_db, "2-10*5", lambda pause: next(decisions), review_plan=True)
    assert (run.output, names(pauses)) == ("The answer is -40", ["plan", "plan"])


@pytest.mark.parametrize("steps", [[], [" "], "one", [1], ["x"] * 101])
async def test_an_edit_that_is_no_plan_is_refused(effects, sqlite_db, steps):
    with pytest.raises(sayso.Invalid, match="steps"):
        edit = sayso.Edit(args={"steps": steps})
        await play(planned(effects, [plan("a")]), sqlite_db, decide=lambda pause: edit, review_plan=True)


async def test_the_planner_answers_directly_where_no_step_is_needed(effects, sqlite_db):
    run, pauses = await play(planned(effects, ['{"answer": "Hello."}']), sqlite_db, review_plan=True)
    assert (run.output, run.usage.replies, pauses) == ("Hello.", 1, [])


async def test_steps_see_earlier_reports_and_stay_out_of_the_conversation(effects, sqlite_db):
    agent = planned(effects, [plan("one", "two")], [call("send", to="a"), "Sent a.", "Nothing to add."])
    async with sayso.Runtime([agent], db=sqlite_db) as runtime:
        run, _ = await drive(runtime, "office", "go")
        assert [each.content for each in await runtime.messages(run.thread)] == ["go", "Written."]
    second = briefing(agent.models["executor"].requests[-1])
    assert (second["your_step"], second["steps_done"]) == ("two", [{"step": "one", "report": "Sent a."}])


async def test_a_rejected_step_leads_to_a_replan_that_is_told_and_reviewed(effects, sqlite_db):
    executor = [call("send", to="a"), "Refused.", call("send", to="b"), "Sent b."]
    agent = planned(effects, [plan("to a", "later"), plan("to b")], executor)

    def decide(pause):
        return sayso.Reject(message="Use b.") if pause.call.args == {"to": "a"} else None

    _, pauses = await play(agent, sqlite_db, decide=decide, interrupt=True, review_plan=True)
    told = briefing(agent.models["planner"].requests[1])
    assert told["actions"][1] == {
        "call": "send",
        "args": {"to": "a"},
        "status": "rejected",
        "reason": "Use b.",
    }
    assert told["steps_not_begun"] == ["later"]
    assert (names(pauses), effects.all()) == (["plan", "send", "plan", "send"], [("send", {"to": "b"})])


async def test_an_error_that_the_executor_puts_right_is_no_failed_step(effects, sqlite_db):
    agent = planned(effects, [plan("send")], [call("send", too="a"), call("send", to="a"), "Sent."])
    run, _ = await play(agent, sqlite_db)
    assert (run.output, len(agent.models["planner"].requests)) == ("Written.", 1)


@pytest.mark.parametrize("most", [0, 2])
async def test_replans_are_bounded_and_the_writer_learns_what_is_left(effects, sqlite_db, most):
    agent = planned(effects, lambda _: plan("try", "then"), lambda _: "FAILED: no.", max_replans=most)
    run, _ = await play(agent, sqlite_db)
    assert (run.output, len(agent.models["planner"].requests)) == ("Written.", most + 1)
    assert briefing(agent.models["writer"].requests[0])["steps_not_begun"] == ["then"]


async def test_a_planner_that_insists_on_a_rejected_plan_gives_up(effects, sqlite_db):
    agent = planned(effects, lambda _: plan("same"))
    run, pauses = await play(agent, sqlite_db, decide=lambda pause: sayso.Reject(), review_plan=True)
    assert (run.output, len(pauses), agent.models["executor"].requests) == ("Written.", 1, [])


@pytest.mark.parametrize("cause", ["failed step", "low score"])
async def test_a_new_plan_cannot_quietly_repeat_an_effect(effects, sqlite_db, cause):
    agent = planned(
        effects,
        [plan("send"), plan("send again"), '{"answer": "Sent once."}'],
        [
            call("send", to="a"),
            "FAILED: unsure." if cause == "failed step" else "Sent.",
            call("send", to="a"),
            "No.",
        ],
        critic=['{"score": 0.1}', '{"score": 1}'] if cause == "low score" else None,
    )
    run, [pause] = await play(agent, sqlite_db, decide=lambda pause: sayso.Reject())
    assert (pause.reasons[0].kind, run.output, effects.names()) == ("progress", "Sent once.", ["send"])


async def test_a_malformed_plan_is_asked_for_again_and_then_fails(effects, sqlite_db):
    run, _ = await play(
        planned(effects, ["1. do it", '{"steps": [{"do": "it"}]}', '{"steps": []}']), sqlite_db
    )
    assert (run.status, run.error.code, run.usage.replies) == ("failed", "malformed_reply", 3)


async def test_the_next_plan_knows_what_an_aborted_run_did(effects, sqlite_db):
    agent = planned(effects, [plan("send")], [call("send", to="a"), call("send", to="b")])
    async with sayso.Runtime([agent], db=sqlite_db) as runtime:
        decisions = iter([sayso.Approve(), sayso.Abort(), sayso.Abort()])
        run, _ = await drive(runtime, "office", "go", lambda pause: next(decisions), interrupt=True)
        await drive(
            runtime, "office", "again", lambda pause: next(decisions), interrupt=True, thread=run.thread
        )
    [earlier] = briefing(agent.models["planner"].requests[-1])["conversation"]
    assert [each["status"] for each in earlier["unfinished"]] == ["done", "done", "cancelled"]


async def test_hybrid_runs_no_call_that_came_beside_its_plan(effects, sqlite_db):
    model = ScriptedModel([[call("send", to="a"), call("plan", steps=["send"])], "Stopped."])
    agent = sayso.Agent("solo", template="hybrid", model=model, tools=[send_tool(effects)])
    run, _ = await play(agent, sqlite_db, decide=lambda pause: sayso.Reject(), review_plan=True)
    assert (run.output, effects.all()) == ("Stopped.", [])


async def test_hybrid_cannot_quietly_repeat_an_effect_under_a_second_plan(effects, sqlite_db):
    script = [
        call("plan", steps=["a"]),
        call("send", to="a"),
        call("plan", steps=["b"]),
        call("send", to="a"),
        ".",
    ]
    agent = sayso.Agent("solo", template="hybrid", model=ScriptedModel(script), tools=[send_tool(effects)])
    _, [pause] = await play(agent, sqlite_db, decide=lambda pause: sayso.Reject())
    assert (pause.reasons[0].kind, effects.names()) == ("progress", ["send"])
