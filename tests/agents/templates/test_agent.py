import pytest

import sayso
from sayso.testing import ScriptedModel
from tests.agents.templates.driving import play

MODEL = "openai:gpt-5"
WORKER = sayso.Agent("worker", model=MODEL)


def plan(steps: str) -> str:
    return steps


@pytest.mark.parametrize(
    ("settings", "field", "words"),
    [
        ({"model": None}, "model", "is required"),
        ({"model": 5}, "model", "should be"),
        ({"template": "reakt"}, "template", 'Did you mean "react"?'),
        ({"tools": plan}, "tools", "should be a list"),
        ({"policy": {"ask": ["x"]}}, "policy", "sayso.Policy"),
        ({"pass_mark": 70}, "pass_mark", "0 to 1"),
        ({"rounds": 0}, "rounds", "1 or more"),
        ({"models": {"critic": MODEL}}, "models.critic", "no such role"),
        ({"template": "react-critic", "prompts": {"critc": ""}}, "prompts.critc", 'Did you mean "critic"?'),
        ({"workers": [WORKER]}, "workers", '"meta"'),
        ({"template": "meta"}, "workers", "at least one"),
        ({"template": "meta", "workers": ["worker"]}, "workers", "list of agents"),
        ({"template": "meta", "workers": [WORKER], "tools": [plan]}, "tools", "takes workers"),
        ({"template": "meta", "workers": [WORKER, WORKER]}, "workers", "two workers"),
        ({"template": "meta", "workers": [sayso.Agent("a b", model=MODEL)]}, "workers", "rename"),
        ({"template": "meta", "workers": [sayso.Agent("top", model=MODEL)]}, "workers", "cycle"),
        ({"graph": object(), "tools": [plan]}, "tools", "beside graph"),
    ],
)
def test_a_setting_that_cannot_work_is_named(settings, field, words):
    with pytest.raises(sayso.ConfigError) as refusal:
        sayso.Agent("top", **{"model": MODEL} | settings)
    assert words in refusal.value.fields[field]


def test_workers_nest_to_a_limit():
    agent = WORKER
    for level in range(16):
        agent = sayso.Agent(f"level{level}", model=MODEL, template="meta", workers=[agent])
    with pytest.raises(sayso.ConfigError, match="16 levels"):
        sayso.Agent("top", model=MODEL, template="meta", workers=[agent])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"policy": sayso.Policy(ask=["plna"])}, 'Agent "top".*Did you mean "plan"'),
        ({"template": "hybrid"}, "Rename yours"),
    ],
)
async def test_what_depends_on_the_tools_is_refused_at_load(sqlite_db, settings, words):
    with pytest.raises(sayso.ConfigError, match=words):
        await play(sayso.Agent("top", model=MODEL, tools=[plan], **settings), sqlite_db)


async def test_an_agent_loads_without_a_key_and_no_run_starts_without_its_workers_key(sqlite_db):
    agent = sayso.Agent("top", model=ScriptedModel([]), template="meta", workers=[WORKER])
    async with sayso.Runtime([agent], db=sqlite_db) as runtime:
        assert runtime.agents[0].workers[0].model == MODEL
        with pytest.raises(sayso.ConfigError, match="OPENAI_API_KEY"):
            await runtime.start("top", "go")
        assert await runtime.runs() == []


@pytest.mark.parametrize("input", ["", " \n", {"text": "hi"}, None])
async def test_a_template_takes_text(sqlite_db, input):
    with pytest.raises(sayso.Invalid, match="input"):
        await play(sayso.Agent("top", model=ScriptedModel([])), sqlite_db, input)
