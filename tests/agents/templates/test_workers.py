import asyncio

import pytest
from langgraph.graph import START, MessagesState, StateGraph

import sayso
from sayso.agents.settings import TEMPLATES
from sayso.examples import calculator
from sayso.testing import ScriptedModel, call
from tests.agents.templates.driving import drive, names, play, recording_calculator, send_tool


def boss(name, workers, script, **settings):
    return sayso.Agent(name, template="meta", model=ScriptedModel(script), workers=workers, **settings)


def relay(messages):
    return messages[-1].text


def courier(effects, name="courier", **settings):
    model = ScriptedModel([lambda messages: call("send", to=messages[-1].text), relay])
    return sayso.Agent(name, model=model, tools=[send_tool(effects)], **settings)


async def test_a_pause_two_agents_down_reaches_the_inbox_and_nothing_is_repeated(effects, db):
    def tree():
        script = [call("send", to="first"), call("send", to="second"), "Both sent."]
        policy = sayso.Policy(rules=[sayso.Rule(tool="send", when="args.to == 'second'", then="ask")])
        low = sayso.Agent("low", model=ScriptedModel(script), tools=[send_tool(effects)], policy=policy)
        return boss(
            "top", [boss("mid", [low], [call("low", task="b"), relay])], [call("mid", task="a"), relay]
        )

    async with sayso.Runtime([tree()], db=db) as runtime:
        run = await runtime.wait((await runtime.start("top", "go")).id)
    async with sayso.Runtime([tree()], db=db) as runtime:
        [pause] = await runtime.pauses()
        await runtime.decide(pause.id, sayso.Approve())
        run = await runtime.wait(run.id)
        to_mid, to_low, *_ = await runtime.calls(run.id)
        thread = await runtime.thread(run.thread)
    assert (pause.call.path, pause.call.parent, to_low.parent) == (
        ["top", "mid", "low"],
        to_low.id,
        to_mid.id,
    )
    assert (run.output, effects.all()) == (
        "Both sent.",
        [("send", {"to": "first"}), ("send", {"to": "second"})],
    )
    assert (thread.usage.replies, thread.usage.tokens) == (7, 7 * 15)


@pytest.mark.parametrize("second", ["courier", "other"])
async def test_parallel_hand_overs_pause_apart_and_share_no_history(effects, db, second):
    workers = [courier(effects), courier(effects, "other")]
    agent = boss("top", workers, [[call("courier", task="a"), call(second, task="b")], "Done."])
    async with sayso.Runtime([agent], db=db) as runtime:
        run = await runtime.wait((await runtime.start("top", "go", interrupt=["send"])).id)
        pauses = {pause.call.args["to"]: pause for pause in run.pauses}
        await runtime.decide(pauses["b"].id, sayso.Approve())
        assert [pause.id for pause in (await runtime.wait(run.id)).pauses] == [pauses["a"].id]
        await runtime.decide(pauses["a"].id, sayso.Approve())
        await runtime.wait(run.id)
    assert effects.all() == [("send", {"to": "b"}), ("send", {"to": "a"})]
    requests = [request for worker in workers for request in worker.model.requests]
    heard = sorted([each.text for each in request[1:] if each.text] for request in requests)
    assert heard == [["a"], ["a", "sent to a"], ["b"], ["b", "sent to b"]]
    assert [each.text for each in agent.model.requests[-1][-2:]] == ["sent to a", "sent to b"]


async def test_a_parent_denies_a_tool_that_the_worker_allows(effects, sqlite_db):
    worker = courier(effects, policy=sayso.Policy(allow=["send"]))
    agent = boss("top", [worker], [call("courier", task="a"), relay], policy=sayso.Policy(deny=["send"]))
    run, _ = await play(agent, sqlite_db)
    assert ("denied" in run.output, effects.all()) == (True, [])


async def test_the_workers_of_one_reply_work_at_the_same_time(sqlite_db):
    barrier = asyncio.Barrier(2)

    async def meet() -> str:
        await asyncio.wait_for(barrier.wait(), 60)
        return "met"

    worker = sayso.Agent("guest", model=ScriptedModel([call("meet"), relay]), tools=[meet])
    run, _ = await play(
        boss("top", [worker], [[call("guest", task="a"), call("guest", task="b")], relay]), sqlite_db
    )
    assert run.output == "met"


@pytest.mark.parametrize("name", ["calculator-meta", "calculator-planner-meta"])
@pytest.mark.parametrize(
    ("decision", "answer"),
    [
        (sayso.Approve(), "The answer is 144"),
        (sayso.Edit(args={"task": "3*4"}), "The answer is 12"),
        (sayso.Edit(name="estimator"), "The answer is 100"),
        (sayso.Respond(result="It is 7."), "The answer is 7"),
        (sayso.Reject(message="No."), "Reason: No."),
    ],
)
async def test_a_reviewer_has_the_say_over_a_hand_over(sqlite_db, name, decision, answer):
    [agent] = [each for each in calculator.agents() if each.name == name]
    run, [pause] = await play(agent, sqlite_db, "12 * 12", lambda pause: decision, interrupt=True)
    assert (pause.call.kind, pause.call.name, pause.shown.args) == ("worker", "exact", {"task": "12 * 12"})
    assert [each.name for each in pause.workers] == ["exact", "estimator"]
    assert run.output.endswith(answer)


async def test_a_named_worker_pauses_and_a_trusted_one_runs_by_itself(effects, sqlite_db):
    script = [[call("courier", task="a"), call("trusted", task="b")], "Done."]
    agent = boss("top", [courier(effects), courier(effects, "trusted")], script)
    _, pauses = await play(agent, sqlite_db, decide=lambda pause: sayso.Reject(), interrupt=["courier"])
    assert (names(pauses), effects.all()) == (["courier"], [("send", {"to": "b"})])


async def test_an_abort_stops_the_whole_tree(effects, sqlite_db):
    agent = boss("top", [courier(effects)], [[call("courier", task="a"), call("courier", task="b")]])
    async with sayso.Runtime([agent], db=sqlite_db) as runtime:
        run, _ = await drive(runtime, "top", "go", lambda pause: sayso.Abort(), interrupt=["send"])
        assert [each.status for each in await runtime.calls(run.id)] == ["cancelled"] * 4
        assert (run.status, await runtime.pauses(), effects.all()) == ("aborted", [], [])


@pytest.mark.parametrize("template", TEMPLATES)
async def test_any_template_can_be_a_worker(effects, sqlite_db, template):
    agent = boss("top", [recording_calculator(template, effects)], [call("calc", task="2-10*5"), relay])
    run, pauses = await play(agent, sqlite_db, interrupt=["mult", "sub"])
    assert (run.output, names(pauses), effects.names()) == ("The answer is -48", *[["mult", "sub"]] * 2)


async def test_a_supervisor_learns_that_a_workers_answer_did_not_pass(sqlite_db):
    models = {"agent": ScriptedModel(["Draft."]), "critic": ScriptedModel(['{"score": 0}'])}
    worker = sayso.Agent("author", template="react-critic", models=models, rounds=1)
    run, _ = await play(boss("top", [worker], [call("author", task="a"), relay]), sqlite_db)
    assert run.output == "[This worker's critic did not pass its answer.]\nDraft."


async def test_a_replan_cannot_quietly_repeat_a_workers_effect(effects, sqlite_db):
    scripts = {
        "planner": ['{"steps": ["one"]}', '{"steps": ["two"]}'],
        "supervisor": [call("courier", task="a"), "FAILED: unsure.", call("courier", task="a"), "Done."],
        "writer": ["Written."],
    }
    models = {role: ScriptedModel(script) for role, script in scripts.items()}
    agent = sayso.Agent("top", template="planner-meta", models=models, workers=[courier(effects)])
    _, [pause] = await play(agent, sqlite_db, decide=lambda pause: sayso.Reject())
    assert (pause.call.name, pause.reasons[0].kind, effects.names()) == ("send", "progress", ["send"])


async def test_a_worker_that_is_gone_is_an_obstacle(effects, sqlite_db):
    async with sayso.Runtime(
        [boss("top", [courier(effects)], [call("courier", task="a")])], db=sqlite_db
    ) as runtime:
        run = await runtime.wait((await runtime.start("top", "go", interrupt=["send"])).id)
        assert await runtime.obstacles() == {}
    async with sayso.Runtime([boss("top", [courier(effects, "other")], [])], db=sqlite_db) as runtime:
        assert await runtime.obstacles() == {run.id: '"top" no longer has the worker "courier".'}


async def test_a_deploy_that_changes_the_graph_of_a_worker_is_seen_beforehand(effects, sqlite_db):
    def tree(node):
        model = ScriptedModel([call("send", to="a")])
        graph = StateGraph(MessagesState).add_sequence(
            [
                ("ask", lambda state: {"messages": model.invoke(state["messages"])}),
                (node, sayso.toolbox([send_tool(effects)])),
            ]
        )
        own = sayso.Agent("own", graph=graph.add_edge(START, "ask"))
        return boss("top", [boss("mid", [own], [call("own", task="b")])], [call("mid", task="a")])

    async with sayso.Runtime([tree("tools")], db=sqlite_db) as runtime:
        run = await runtime.wait((await runtime.start("top", "go", interrupt=["send"])).id)
        assert (run.status, await runtime.obstacles()) == ("paused", {})
    async with sayso.Runtime([tree("renamed")], db=sqlite_db) as runtime:
        assert 'node "tools"' in (await runtime.obstacles())[run.id]
