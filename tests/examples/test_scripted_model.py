import pytest
from langchain_core.messages import HumanMessage

import sayso
from sayso.testing import ScriptedModel, ScriptError, call, reply
from tests.agents.templates.driving import play


def test_a_new_model_finds_its_place_from_the_conversation():
    script = [
        ["Both.", call("a", x=1), call("b")],
        reply("Dear.", usage=(900, 100)),
        lambda sent: sent[0].text,
    ]
    messages = [HumanMessage("hello")]
    for _ in script:
        messages.append(ScriptedModel(script).invoke(messages))
    _, first, second, third = messages
    assert (first.text, [(each["name"], each["args"]) for each in first.tool_calls]) == (
        "Both.",
        [("a", {"x": 1}), ("b", {})],
    )
    assert (second.usage_metadata["total_tokens"], third.text) == (1000, "hello")


def test_an_exception_is_raised_once():
    model = ScriptedModel([TimeoutError(), "Back."])
    with pytest.raises(TimeoutError):
        model.invoke("hi")
    assert (model.invoke("hi").text, len(model.requests)) == ("Back.", 2)


@pytest.mark.parametrize("script", ["Hello.", [5], []])
def test_a_script_that_is_off_fails(script):
    with pytest.raises(ScriptError):
        ScriptedModel(script).invoke("hi")


async def test_one_script_for_two_roles_fails_the_run(sqlite_db):
    agent = sayso.Agent("a", template="planner-executor", model=ScriptedModel(['{"steps": ["x"]}', "Done."]))
    run, _ = await play(agent, sqlite_db)
    assert (run.error.code, "Give each role its own" in run.error.message) == ("script", True)
