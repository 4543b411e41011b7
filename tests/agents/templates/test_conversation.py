import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import ensure_config
from langgraph.graph import StateGraph

import sayso
from sayso.testing import ScriptedModel, call
from tests.agents.templates.driving import drive, play, send_tool


def clerk(effects, script, **settings):
    return sayso.Agent("clerk", model=ScriptedModel(script), tools=[send_tool(effects)], **settings)


async def test_a_reply_goes_back_unchanged_after_an_edit_and_a_restart(effects, db):
    signed = AIMessage(
        [
            {"type": "thinking", "thinking": "hm \0 \ud83d", "signature": "abc=="},
            {"type": "text", "text": "So."},
        ],
        additional_kwargs={"signature": b"\xff\x00", "count": 2**70},
        tool_calls=[{"name": "send", "args": {"to": "a"}, "id": "same"}],
        id="msg_1",
    )
    async with sayso.Runtime([clerk(effects, [signed])], db=db) as runtime:
        run = await runtime.wait((await runtime.start("clerk", "go", interrupt=True)).id)
    agent = clerk(effects, [signed, "Done."])
    async with sayso.Runtime([agent], db=db) as runtime:
        await runtime.decide(run.pauses[0].id, sayso.Edit(args={"to": "b"}))
        await runtime.wait(run.id)
    [[*_, sent, result]] = agent.model.requests
    for field in ("content", "additional_kwargs", "tool_calls", "id"):
        assert getattr(sent, field) == getattr(signed, field)
    assert result.text.startswith("[A reviewer changed") and result.text.endswith("sent to b")


@pytest.mark.parametrize("parallel", [True, False])
async def test_after_an_abort_each_call_gets_its_true_result(effects, sqlite_db, parallel):
    policy = sayso.Policy(rules=[sayso.Rule(tool="send", when="args.to != 'a'", then="ask")])
    agent = clerk(
        effects, [[call("send", to=to) for to in "abc"], "Hello."], policy=policy, parallel=parallel
    )
    async with sayso.Runtime([agent], db=sqlite_db) as runtime:
        run, _ = await drive(runtime, "clerk", "go", lambda pause: sayso.Abort())
        await drive(runtime, "clerk", "hi", thread=run.thread)
    *_, a, b, c, hi = (each.text for each in agent.model.requests[-1])
    assert (a, "did not run" in b, "did not run" in c, hi) == ("sent to a", True, True, "hi")


async def test_two_runtimes_that_take_turns_both_see_the_whole_thread(effects, sqlite_db):
    def count(messages):
        return str(len(messages))

    async with (
        sayso.Runtime([clerk(effects, count)], db=sqlite_db, advance="own") as one,
        sayso.Runtime([clerk(effects, count)], db=sqlite_db, advance="own") as other,
    ):
        thread, seen = None, []
        for runtime in (one, other, one, one, other):
            run, _ = await drive(runtime, "clerk", "hi", thread=thread)
            thread = run.thread
            seen.append(run.output)
    assert seen == ["2", "4", "6", "8", "10"]


async def test_a_failed_run_resumes_and_repeats_no_tool(effects, sqlite_db):
    agent = clerk(effects, [call("send", to="a"), ValueError("down"), "Done."])
    async with sayso.Runtime([agent], db=sqlite_db) as runtime:
        run, _ = await drive(runtime, "clerk", "go")
        assert run.status == "failed"
        await runtime.resume(run.id)
        run = await runtime.wait(run.id)
        roles = [each.role for each in await runtime.messages(run.thread)]
    assert (run.output, effects.names(), roles) == (
        "Done.",
        ["send"],
        ["user", "assistant", "tool", "assistant"],
    )


@pytest.mark.parametrize("args", [{"to": float("nan")}, {"to": "\ud83d"}, {"to": 10**30}, {"to": {"\0": 1}}])
async def test_odd_arguments_are_the_models_error_and_the_thread_goes_on(effects, sqlite_db, args):
    async with sayso.Runtime(
        [clerk(effects, [call("send", **args), "Sorry.", "Hi."])], db=sqlite_db
    ) as runtime:
        run, _ = await drive(runtime, "clerk", "go")
        again, _ = await drive(runtime, "clerk", "hi", thread=run.thread)
    assert (run.output, again.output, effects.all()) == ("Sorry.", "Hi.", [])


async def test_a_changed_template_is_an_obstacle_and_runs_nothing(effects, sqlite_db):
    script = [call("send", to="a"), "Done."]
    async with sayso.Runtime([clerk(effects, script)], db=sqlite_db) as runtime:
        run = await runtime.wait((await runtime.start("clerk", "go", interrupt=True)).id)
    async with sayso.Runtime([clerk(effects, [], template="planner-executor")], db=sqlite_db) as runtime:
        assert "began this run with the template react" in (await runtime.obstacles())[run.id]
        await runtime.decide(run.pauses[0].id, sayso.Approve())
        assert ((await runtime.wait(run.id)).error.code, effects.all()) == ("graph_changed", [])
    async with sayso.Runtime([clerk(effects, script)], db=sqlite_db) as runtime:
        await runtime.resume(run.id)
        assert ((await runtime.wait(run.id)).output, effects.names()) == ("Done.", ["send"])


async def test_a_role_reads_the_standing_prompt_and_then_its_own(effects, sqlite_db):
    agent = clerk(effects, ["Hi."], prompt="You post letters.", prompts={"agent": "Be brief."})
    await play(agent, sqlite_db)
    assert agent.model.requests[0][0].text == "You post letters.\n\nBe brief."
    assert [(tool["name"], tool["description"]) for tool in agent.model.tools] == [("send", "Send a letter.")]


async def test_a_long_run_sends_its_whole_history_and_keeps_none_of_it_in_graph_state(effects, sqlite_db):
    agent = clerk(effects, [*(call("send", to=str(number)) for number in range(60)), "Done."])
    async with sayso.Runtime([agent], db=sqlite_db) as runtime:
        run, _ = await drive(runtime, "clerk", "go")
        assert len(str(await runtime.state(run.thread))) < 300
    assert [each.text for each in agent.model.requests[-1][3::2]] == [
        f"sent to {number}" for number in range(60)
    ]
    assert (run.output, run.usage.replies) == ("Done.", 61)


async def test_a_long_loop_of_approvals_runs_each_call_once_and_keeps_a_tools_own_graph_apart(sqlite_db):
    """It crosses two checkpoints, and every step is taken by a new Runtime."""
    graph = StateGraph(dict).add_node("double", lambda state: {"n": 2 * state["n"]}).set_entry_point("double")
    seen = []

    async def double(n: int) -> int:
        seen.append((n, ensure_config()["configurable"]))
        return (await graph.compile().ainvoke({"n": n}))["n"]

    script = [*(call("double", n=n) for n in range(23)), "Done."]
    agent = sayso.Agent("clerk", model=ScriptedModel(script), tools=[double])
    async with sayso.Runtime([agent], db=sqlite_db) as runtime:
        run = await runtime.wait((await runtime.start("clerk", "go", interrupt=True)).id)
    while run.status == "paused":
        async with sayso.Runtime([agent], db=sqlite_db) as runtime:
            await runtime.decide(run.pauses[0].id, sayso.Approve())
            run, calls = await runtime.wait(run.id), await runtime.calls(run.id)
    assert seen == [(n, {}) for n in range(23)]
    assert [each.result for each in calls] == [2 * n for n in range(23)]
    assert (run.output, len(agent.model.requests)) == ("Done.", 24)
