"""Interrupts, decisions and breakpoints work the same in all seven templates."""

import sqlite3
from contextlib import closing

import pytest

import sayso
from sayso.agents.settings import TEMPLATES
from tests.agents.templates.driving import drive, in_new_process, names, play, recording_calculator

pytestmark = pytest.mark.parametrize("template", TEMPLATES)

BOTH = [("mult", {"a": 10, "b": 5}), ("sub", {"a": 2, "b": 50})]


@pytest.fixture
def calculate(template, effects, sqlite_db):
    def run(decide=lambda pause: None, text="2-10*5", policy=None, **options):
        return play(
            recording_calculator(template, effects, **policy or {}), sqlite_db, text, decide, **options
        )

    return run


async def test_nothing_pauses_by_default(calculate, effects, template):
    run, pauses = await calculate()
    assert (run.output, pauses, effects.all()) == ("The answer is -48", [], BOTH)
    assert run.passed is (True if "critic" in template else None)


async def test_the_toggle_pauses_each_call_of_the_agent_itself(calculate, effects, template):
    run, pauses = await calculate(interrupt=True)
    assert names(pauses) == {"meta": ["clerk"], "planner-meta": ["clerk"] * 2}.get(template, ["mult", "sub"])
    assert (run.output, effects.all()) == ("The answer is -48", BOTH)


async def test_a_named_tool_pauses_alone_at_any_depth(calculate, effects):
    run, pauses = await calculate(lambda pause: effects.add("asked"), interrupt=["sub"])
    assert (run.output, names(pauses)) == ("The answer is -48", ["sub"])
    assert effects.names() == ["mult", "asked", "sub"]


async def test_an_edit_changes_the_answer(calculate, effects):
    run, _ = await calculate(lambda pause: sayso.Edit(args={"a": 5, "b": 2}), interrupt=["mult"])
    assert run.output == "The answer is -8"
    assert effects.all() == [("mult", {"a": 5, "b": 2}), ("sub", {"a": 2, "b": 10})]


async def test_a_response_stands_as_the_result(calculate, effects):
    run, _ = await calculate(lambda pause: sayso.Respond(result=7), interrupt=["mult"])
    assert (run.output, effects.all()) == ("The answer is -5", [("sub", {"a": 2, "b": 7})])


async def test_a_rejected_call_never_runs_and_the_answer_says_why(calculate, effects):
    run, pauses = await calculate(lambda pause: sayso.Reject(message="Not today."), interrupt=["mult"])
    assert (run.status, len(pauses), effects.all()) == ("done", 1, [])
    assert "Not today." in run.output


async def test_an_abort_ends_the_run_and_the_thread_goes_on(template, effects, db):
    async with sayso.Runtime([recording_calculator(template, effects)], db=db) as runtime:
        run, _ = await drive(runtime, "calc", "2-10*5", lambda pause: sayso.Abort(), interrupt=["sub"])
        assert (run.status, effects.names()) == ("aborted", ["mult"])
        again, _ = await drive(runtime, "calc", "3*4", thread=run.thread)
        history = await runtime.messages(run.thread)
    assert (again.output, effects.names()) == ("The answer is 12", ["mult", "mult"])
    proposed = [call["id"] for message in history for call in message.tool_calls]
    assert proposed == [message.tool_call_id for message in history if message.role == "tool"]


async def test_the_action_breakpoint_pauses_on_a_rule(calculate):
    rules = [sayso.Rule(tool=["mult", "sub"], when="args.b > 10", then="ask")]
    run, [pause] = await calculate(policy={"rules": rules})
    assert (pause.call.name, pause.reasons[0].kind, run.output) == ("sub", "action", "The answer is -48")


async def test_the_cost_breakpoint_pauses_and_no_reply_counts_twice(calculate):
    free, _ = await calculate()
    run, pauses = await calculate(policy={"budget": {"tokens": 1}})
    assert {reason.kind for pause in pauses for reason in pause.reasons} == {"cost"}
    assert (run.output, run.usage) == (free.output, free.usage)


async def test_the_progress_breakpoint_pauses_a_repeat(calculate):
    run, pauses = await calculate(text="1*1*1*1", policy={"repeats": 3})
    assert {reason.kind for pause in pauses for reason in pause.reasons} == {"progress"}
    assert run.output == "The answer is 1"


async def test_a_custom_breakpoint_pauses(calculate):
    def subtracts(call, state):
        return "It subtracts." if call.name == "sub" else None

    run, [pause] = await calculate(policy={"breakpoints": [subtracts]})
    assert (pause.call.name, pause.reasons[0].kind, run.output) == ("sub", "custom", "The answer is -48")


async def test_max_steps_fails_the_run(calculate):
    run, _ = await calculate(policy={"max_steps": 2})
    assert (run.status, run.error.code, run.usage.replies) == ("failed", "max_steps", 2)


async def test_a_new_process_carries_on_from_every_pause(calculate, template, effects, sqlite_db):
    run, legs = in_new_process(template, effects, sqlite_db, None), 1
    while run["pauses"]:
        run, legs = in_new_process(template, effects, sqlite_db, run["pauses"][0]["id"]), legs + 1
    assert (run["output"], effects.all()) == ("The answer is -48", BOTH)
    unbroken, pauses = await calculate(interrupt=["*"], review_plan=True)
    assert (legs, run["usage"]) == (len(pauses) + 1, unbroken.usage.to_json())


async def test_a_graph_that_is_behind_its_messages_asks_for_no_reply_twice(
    calculate, template, effects, sqlite_db
):
    """A crash can fall between a node's messages and its checkpoint. Here the checkpoint is put back by hand."""

    def execute(statement, rows=((),)):
        with closing(sqlite3.connect(sqlite_db.removeprefix("sqlite:///"))) as ledger, ledger:
            return [found for row in rows for found in ledger.execute(statement, row)]

    saved = []

    def put_back(pause):
        if pause.call.name == "mult":
            saved.extend(execute("SELECT thread, graph, key, value FROM sayso_checkpoints"))
        else:
            execute("REPLACE INTO sayso_checkpoints (thread, graph, key, value) VALUES (?, ?, ?, ?)", saved)

    run, _ = await calculate(put_back, interrupt=["mult", "sub"])
    assert saved and (run.output, effects.all()) == ("The answer is -48", BOTH)
    assert run.usage == (await calculate())[0].usage


@pytest.mark.parametrize("deny", [[], ["mult"]])
async def test_a_replys_text_never_runs_ahead_of_the_message_before_it(sqlite_db, effects, template, deny):
    async with sayso.Runtime([recording_calculator(template, effects, deny=deny)], db=sqlite_db) as runtime:
        run, written = await runtime.start("calc", "2-10*5"), ""
        async for event in runtime.stream(run.id):
            if event.type == "text":
                written += event.text
            elif event.type == "message":
                assert written in ("", event.message.content)
                written = ""
