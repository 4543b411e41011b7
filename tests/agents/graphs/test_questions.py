import asyncio
import operator
from itertools import count
from typing import Annotated, TypedDict
from uuid import uuid4

import pytest
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

import sayso
from sayso.testing import ScriptedModel, call
from tests.agents.graphs.runs import decided, started
from tests.agents.graphs.test_own_graph import agent_of, by_hand


class Notes(TypedDict):
    notes: Annotated[list, operator.add]


def side_by_side(*nodes):
    builder = StateGraph(Notes)
    for node in nodes:
        builder.add_node(node).add_edge(START, node.__name__)
    return builder


@pytest.mark.parametrize("nested", [False, True])
async def test_questions_at_once_and_in_a_row_each_get_their_own_answer(nested, db):
    def twice(state):
        return {"notes": [interrupt("first"), interrupt("second")]}

    async def unsteady(state):
        return {"notes": [interrupt({"ticket": uuid4().hex})]}

    graph = side_by_side(twice, unsteady).compile()
    outer = StateGraph(Notes).add_node("inner", graph).add_edge(START, "inner")
    agent = sayso.Agent("asker", graph=outer if nested else graph)

    def place(run, question):
        return [pause.call.args["question"] for pause in run.pauses].index(question)

    run = await started(agent, db, {"notes": []})
    assert [(pause.call.kind, pause.choices) for pause in run.pauses] == [
        ("question", ["respond", "abort"])
    ] * 2
    run = await decided(agent, db, run, sayso.Respond(result="a"), place(run, "first"))
    run = await decided(agent, db, run, sayso.Respond(result=None), place(run, "second"))
    assert len(run.pauses) == 1
    run = await decided(agent, db, run, sayso.Respond(result={"ok": False}))
    assert run.output == {"notes": ["a", None, {"ok": False}]}


async def test_an_answer_that_does_not_fit_is_asked_for_again(sqlite_db):
    def ask(state):
        return {"notes": [interrupt("How many?", response_schema=int)]}

    agent = sayso.Agent("asker", graph=side_by_side(ask))
    run = await decided(agent, sqlite_db, await started(agent, sqlite_db, {}), sayso.Respond(result="lots"))
    assert "did not fit" in run.pauses[0].call.said
    assert (await decided(agent, sqlite_db, run, sayso.Respond(result=3))).output == {"notes": [3]}


async def test_a_question_that_was_aborted_is_not_in_the_way_of_the_next_run(sqlite_db):
    def ask(state):
        return {"notes": [interrupt(state["notes"][-1])]}

    agent = sayso.Agent("asker", graph=side_by_side(ask))
    run = await started(agent, sqlite_db, {"notes": ["old"]})
    run = await started(agent, sqlite_db, {"notes": ["new"]}, thread=run.thread, if_paused="abort")
    assert [pause.call.args for pause in run.pauses] == [{"question": "new"}]


async def test_an_entrypoint_asks_and_repeats_no_task(sqlite_db, effects):
    @task
    def draft(topic):
        effects.add("draft")
        return f"On {topic}"

    @entrypoint()
    def write(topic):
        return f"{draft(topic).result()}: {interrupt('Verdict?')}"

    agent = sayso.Agent("writer", graph=write)
    run = await decided(
        agent, sqlite_db, await started(agent, sqlite_db, "tea"), sayso.Respond(result="good")
    )
    assert (run.output, effects.names()) == ("On tea: good", ["draft"])


async def echoed(agent, db, run):
    """Answer each question with its own words. Returns the run, and the questions in the order they came."""
    asked = []
    while run.status == "paused" and len(asked) < 9:
        asked.append(run.pauses[0].call.args["question"])
        run = await decided(agent, db, run, sayso.Respond(result=asked[-1]))
    return run, asked


@pytest.mark.parametrize("place", ["node", "tool"])
async def test_questions_under_gather_get_their_own_answers_in_whatever_order_they_come(place, sqlite_db):
    entries = count()

    async def one(words):
        return f"{words}={interrupt(words)}"

    async def ask() -> str:
        """Ask three things, each time starting with another."""
        first = next(entries) % 3
        return " ".join(sorted(await asyncio.gather(*map(one, "abcab"[first : first + 3]))))

    async def node(state):
        return {"notes": [await ask()]}

    if place == "tool":
        model = ScriptedModel([call("ask"), lambda messages: messages[-1].text])
        agent, given, output = agent_of(by_hand(model, [ask]), idempotent=["ask"]), "Go.", "a=a b=b c=c"
    else:
        agent, given, output = agent_of(side_by_side(node)), {}, {"notes": ["a=a b=b c=c"]}
    run, asked = await echoed(agent, sqlite_db, await started(agent, sqlite_db, given))
    assert (run.output, sorted(asked)) == (output, ["a", "b", "c"])


async def test_a_question_that_a_deploy_puts_ahead_does_not_get_the_other_ones_answer(sqlite_db):
    def version(*questions):
        def ask(state):
            return {"notes": [interrupt(each) for each in questions]}

        return agent_of(side_by_side(ask))

    run = await started(version("Publish?"), sqlite_db, {})
    run, asked = await echoed(version("Wipe?", "Publish?"), sqlite_db, run)
    assert (run.output, asked) == ({"notes": ["Wipe?", "Publish?"]}, ["Publish?", "Wipe?"])
