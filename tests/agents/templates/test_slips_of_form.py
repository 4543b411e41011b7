"""A plan, a score or a hand-over in a slightly wrong form is mended or asked for again."""

import json

import pytest

import sayso
from sayso.testing import ScriptedModel, call
from tests.agents.templates.driving import play, send_tool
from tests.agents.templates.test_critic import criticised
from tests.agents.templates.test_plans import planned
from tests.agents.templates.test_workers import boss, courier


@pytest.mark.parametrize(
    ("reply", "steps"),
    [
        ({"Steps": ["a", "b"]}, ["a", "b"]),
        ({"plan": ["a"]}, ["a"]),
        ({"plan": {"steps": ["a"]}}, ["a"]),
        ({"steps": "a\n\nb"}, ["a", "b"]),
        ({"steps": [{"description": "a"}]}, ["a"]),
        ({"steps": [{"tool": "send", "args": {"to": "a"}}]}, ['tool: send; args: {"to": "a"}']),
    ],
)
async def test_a_plan_is_mended_before_the_reviewer_sees_it(reply, steps, effects, sqlite_db):
    agent = planned(effects, [json.dumps(reply)])
    _, [pause] = await play(agent, sqlite_db, decide=lambda pause: sayso.Abort(), review_plan=True)
    assert pause.call.args == {"steps": steps}


@pytest.mark.parametrize(("score", "passed"), [("8/10", True), ("3 out of 5", False), ("80%", True)])
async def test_a_score_that_names_its_scale_is_converted(score, passed, sqlite_db):
    run, _ = await play(criticised(["Yes."], [json.dumps({"Score": score})], rounds=1), sqlite_db)
    assert (run.status, run.passed) == ("done", passed)


@pytest.mark.parametrize("slip", [call("courier", to="a"), call("Courier", task="a")])
async def test_a_hand_over_in_the_wrong_form_is_asked_for_again(slip, effects, sqlite_db):
    agent = boss("top", [courier(effects)], [slip, call("courier", task="a"), "Sent."])
    run, _ = await play(agent, sqlite_db)
    assert (run.output, effects.all()) == ("Sent.", [("send", {"to": "a"})])


@pytest.mark.parametrize("wrapping", ["{}", "```json\n{}\n```\n", "<tool_call>{}"])
async def test_a_hand_over_that_is_written_as_text_is_made(wrapping, effects, sqlite_db):
    written = wrapping.format('{"name": "courier", "arguments": {"task": "a"}}')
    run, _ = await play(boss("top", [courier(effects)], [written, "Sent."]), sqlite_db)
    assert (run.output, effects.all()) == ("Sent.", [("send", {"to": "a"})])


WRITTEN = '{"name": "send", "arguments": {"to": "a"}}'


async def test_a_call_that_a_step_writes_as_text_passes_the_gate(effects, sqlite_db):
    agent = planned(effects, ['{"steps": ["send"]}'], lambda sent: WRITTEN if len(sent) == 2 else "Sent.")
    _, [pause] = await play(
        agent, sqlite_db, decide=lambda pause: sayso.Edit(args={"to": "b"}), interrupt=True
    )
    assert (pause.call.args, effects.all()) == ({"to": "a"}, [("send", {"to": "b"})])


@pytest.mark.parametrize("report", [f"The page says {WRITTEN}", f"{WRITTEN} is what the page says."])
async def test_a_call_that_a_step_only_quotes_is_not_made(report, effects, sqlite_db):
    run, _ = await play(planned(effects, ['{"steps": ["read"]}'], [report]), sqlite_db)
    assert (run.output, effects.all()) == ("Written.", [])


async def test_the_json_of_a_tool_call_can_be_an_answer(effects, sqlite_db):
    agent = sayso.Agent("solo", model=ScriptedModel([WRITTEN]), tools=[send_tool(effects)])
    run, _ = await play(agent, sqlite_db)
    assert (run.output, effects.all()) == (WRITTEN, [])


async def test_the_plan_tool_has_no_pattern_for_a_server_to_refuse(sqlite_db):
    model = ScriptedModel([call("plan", steps=[" "]), lambda sent: sent[-1].text])
    run, _ = await play(sayso.Agent("solo", template="hybrid", model=model), sqlite_db)
    assert "pattern" not in json.dumps(model.tools)
    assert 'Invalid arguments. "steps.0"' in run.output
