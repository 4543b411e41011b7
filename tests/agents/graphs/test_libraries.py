"""Agents that deepagents, langgraph-supervisor and langgraph-swarm build, each as its README says.

Every step has a Runtime and a graph of its own, as after a restart, and the last ones have changed code.
"""

import runpy
from pathlib import Path

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware, ToolRetryMiddleware, wrap_tool_call
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import create_react_agent
from langgraph_supervisor import create_supervisor
from langgraph_swarm import create_handoff_tool, create_swarm

import sayso
from sayso.testing import ScriptedModel, call
from tests.agents.graphs.runs import asked, decided, post, resumed, started
from tests.agents.graphs.test_deploys import agent_of, joined

SUPPORT = Path(__file__).parents[3] / "examples" / "deep_agent" / "support.py"
EDITED = [("mail", {"to": "ann"}), ("pay", {"amount": 20})]


def bill(messages):
    if messages[-1].name in ("mail", "pay"):
        return next(each.text for each in reversed(messages) if each.name == "pay")
    return [call("mail", to="ann"), call("pay", amount=40)]


async def test_the_deepagents_example_takes_an_edit_in_its_sub_agent_after_a_deploy(db):
    example = runpy.run_path(str(SUPPORT))
    model = ScriptedModel(example["respond"])
    run = await started(example["build"](model), db)
    new = example["build"](model, middleware=[ToolRetryMiddleware(), ModelCallLimitMiddleware(run_limit=9)])
    run = await decided(new, db, run, sayso.Edit(args={"order": "A-7", "amount": 200}))
    assert (run.output.endswith("Refunded 200 for A-7."), example["REFUNDS"]) == (True, [("A-7", 200)])
    calls = [(each.name, each.kind, each.status) for each in await asked(new, db, "calls", run.id)]
    assert calls == [("task", "worker", "done"), ("look_up", "tool", "done"), ("refund", "tool", "done")]
    assert run.usage.replies == 5


def deep(effects, billing, tasks=1, **policy):
    def lead(messages):
        if messages[-1].type == "tool":
            return messages[-1].text
        return [call("task", subagent_type="billing", description=f"Bill {n}.") for n in range(tasks)]

    clerk = {
        "name": "billing",
        "description": "Bills.",
        "tools": post(effects),
        "model": ScriptedModel(billing),
    }
    graph = create_deep_agent(ScriptedModel(lead), subagents=[clerk])
    return sayso.Agent("own", graph=graph, policy=sayso.Policy(**policy))


async def test_two_sub_agents_of_deepagents_pause_apart_after_their_tasks_were_approved(sqlite_db, effects):
    agent = deep(effects, bill, tasks=2, ask=["task", "pay"])
    run, shown = await started(agent, sqlite_db), []
    while run.status == "paused":
        shown.append(run.pauses[0].call.name)
        assert await asked(agent, sqlite_db, "obstacles") == {}
        run = await decided(agent, sqlite_db, run, sayso.Approve())
    assert (run.output, sorted(shown)) == ("paid 40", ["pay", "pay", "task", "task"])
    assert sorted(effects.names()) == ["mail", "mail", "pay", "pay"]


async def test_a_sub_agent_of_deepagents_stops_at_a_budget_and_goes_on_after_its_model_failed(
    sqlite_db, effects
):
    def down(messages):
        if messages[-1].type == "tool":
            raise ConnectionError("The provider is down.")
        return bill(messages)

    run = await started(deep(effects, down), sqlite_db)
    assert "provider is down" in run.error.message
    agent = deep(effects, bill, budget={"tokens": 20})
    run = await resumed(agent, sqlite_db, run)
    assert run.pauses[0].reasons[0].kind == "cost"
    while run.status == "paused":
        run = await decided(agent, sqlite_db, run, sayso.Approve())
    assert (run.output, sorted(effects.names())) == ("paid 40", ["mail", "pay"])


async def test_a_file_in_the_state_is_kept_when_the_step_fails_after_its_tool_has_ended(sqlite_db):
    faults = [ConnectionError()]

    @wrap_tool_call
    async def fail_once(request, handler):
        result = await handler(request)
        if faults:
            raise faults.pop()
        return result

    script = [
        call("write_file", file_path="/a.txt", content="tea"),
        call("read_file", file_path="/a.txt"),
        lambda messages: messages[-1].text,
    ]
    agent = sayso.Agent("own", graph=create_deep_agent(ScriptedModel(script), middleware=[fail_once]))
    run = await started(agent, sqlite_db)
    assert (run.status, "tea" in (await resumed(agent, sqlite_db, run)).output) == ("failed", True)


@pytest.mark.filterwarnings("ignore:create_react_agent")
async def test_a_supervisors_team_takes_an_edit_after_a_deploy(db, effects):
    def lead(messages):
        return call("transfer_to_billing") if messages[-1].type == "human" else messages[-3].text

    def team(*names):
        members = [create_react_agent(ScriptedModel(bill), post(effects), name=name) for name in names]
        return create_supervisor(members, model=ScriptedModel(lead), prompt="You manage a team.")

    run = await started(agent_of(team("billing").compile()), db)
    new = agent_of(joined(team("billing", "returns"), "billing").compile())
    run = await decided(new, db, run, sayso.Edit(args={"amount": 20}))
    assert (run.output.endswith("paid 20"), effects.all(), run.usage.replies) == (True, EDITED, 4)


async def test_a_swarm_takes_an_edit_after_a_deploy_and_remembers_who_is_active(db, effects):
    def swarm():
        to_bob, to_alice = (create_handoff_tool(agent_name=name) for name in ("Bob", "Alice"))
        alice = create_agent(ScriptedModel(lambda _: call("transfer_to_bob")), [to_bob], name="Alice")
        bob = create_agent(ScriptedModel(bill), [*post(effects), to_alice], name="Bob")
        return create_swarm([alice, bob], default_active_agent="Alice")

    run = await started(agent_of(swarm().compile(checkpointer=InMemorySaver())), db)
    new = agent_of(joined(swarm(), "Bob").compile(checkpointer=InMemorySaver()))
    run = await decided(new, db, run, sayso.Edit(args={"amount": 20}))
    assert (run.output.endswith("paid 20"), effects.all(), run.usage.replies) == (True, EDITED, 3)
    run = await started(new, db, "Again.", thread=run.thread)
    assert sorted(each.name for each in await asked(new, db, "calls", run.id)) == ["mail", "pay"]
