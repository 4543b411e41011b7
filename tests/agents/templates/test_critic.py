import json

import pytest

import sayso
from sayso.testing import ScriptedModel, call
from tests.agents.templates.driving import briefing, drive, play, send_tool


def score(value, feedback="Say more."):
    return json.dumps({"score": value, "feedback": feedback})


def criticised(replies, scores, **settings):
    models = {"agent": ScriptedModel(replies), "critic": ScriptedModel(scores)}
    return sayso.Agent("clerk", template="react-critic", models=models, **settings)


async def test_a_low_score_sends_the_feedback_back(sqlite_db):
    agent = criticised(["Short.", "Longer."], [score(0.69), score(0.7, "Good.")])
    async with sayso.Runtime([agent], db=sqlite_db) as runtime:
        run, _ = await drive(runtime, "clerk", "go")
        remarks = [each.detail for each in await runtime.messages(run.thread) if each.role == "critic"]
    assert (run.output, run.passed, run.usage.replies) == ("Longer.", True, 4)
    assert "Say more." in agent.models["agent"].requests[1][-1].text
    assert remarks == [
        {"score": 0.69, "passed": False, "round": 1},
        {"score": 0.7, "passed": True, "round": 2},
    ]


@pytest.mark.parametrize(("settings", "last"), [({}, "3"), ({"rounds": 1}, "1"), ({"rounds": 4}, "4")])
async def test_the_last_answer_is_returned_as_not_passed(sqlite_db, settings, last):
    run, _ = await play(criticised(list("12345"), [score(0.8)] * 5, pass_mark=0.9, **settings), sqlite_db)
    assert (run.status, run.output, run.passed) == ("done", last, False)


async def test_the_next_run_has_its_own_rounds_and_sees_no_closing_remark(sqlite_db):
    agent = criticised(["a", "b", "c", "d"], [score(0, "First."), score(0, "Closing.")], rounds=2)
    async with sayso.Runtime([agent], db=sqlite_db) as runtime:
        first, _ = await drive(runtime, "clerk", "one")
        second, _ = await drive(runtime, "clerk", "two", thread=first.thread)
    assert (first.output, second.output) == ("b", "d")
    assert not any("Closing." in each.text for each in agent.models["agent"].requests[-1])
    assert briefing(agent.models["critic"].requests[-1])["conversation"] == [{"task": "one", "answer": "b"}]


async def test_the_critic_is_told_of_an_edit_and_undoing_it_pauses(sqlite_db, effects):
    replies = [call("send", to="a"), "Sent.", call("send", to="a"), "Left as it was."]
    agent = criticised(replies, [score(0.1), score(1)], tools=[send_tool(effects)])
    decisions = iter([sayso.Edit(args={"to": "b"}), sayso.Reject()])
    run, pauses = await play(agent, sqlite_db, decide=lambda pause: next(decisions), interrupt=True)
    [action] = briefing(agent.models["critic"].requests[0])["actions"]
    assert (action["args"], action["changed_by_reviewer_from"]["args"]) == ({"to": "b"}, {"to": "a"})
    assert "progress" in [reason.kind for reason in pauses[1].reasons]
    assert (run.passed, effects.all()) == (True, [("send", {"to": "b"})])


async def test_a_new_round_cannot_quietly_repeat_an_effect(sqlite_db, effects):
    replies = [call("send", to="a"), "Sent.", call("send", to="a"), "Sent once."]
    agent = criticised(replies, [score(0.1), score(1)], tools=[send_tool(effects)])
    _, [pause] = await play(agent, sqlite_db, decide=lambda pause: sayso.Reject())
    assert (pause.reasons[0].kind, effects.names()) == ("progress", ["send"])


@pytest.mark.parametrize(
    "malformed",
    ["Fine.", "", '{"score": 7}', '{"score": true}', '{"score": NaN}', '{"score": 0.9, "feedback": "cut of'],
)
async def test_a_malformed_score_is_asked_for_again(sqlite_db, malformed):
    agent = criticised(["Yes."], [malformed, f"Here it is:\n```json\n{score(0.9)}\n```"])
    run, _ = await play(agent, sqlite_db)
    assert (run.passed, run.usage.replies) == (True, 3)
    assert "could not be used" in agent.models["critic"].requests[1][-1].text


async def test_three_malformed_scores_fail_the_run_and_a_resume_asks_again(sqlite_db):
    replies = iter(["no", "no", "no", score(1)])
    agent = criticised(["Yes."], lambda messages: next(replies))
    async with sayso.Runtime([agent], db=sqlite_db) as runtime:
        run, _ = await drive(runtime, "clerk", "go")
        assert (run.status, run.error.code) == ("failed", "malformed_reply")
        assert 'critic of "clerk"' in run.error.message
        await runtime.resume(run.id)
        assert (await runtime.wait(run.id)).output == "Yes."
