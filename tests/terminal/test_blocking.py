import sys
from types import ModuleType
from typing import TypedDict

import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

import sayso
from sayso import examples
from sayso.testing import ScriptedModel, call


@pytest.fixture
def agent(effects):
    def refund(amount: int, context: sayso.Context) -> str:
        effects.add("refund", amount=amount, deps=context.deps)
        return "refunded"

    return sayso.Agent("support", model=ScriptedModel([call("refund", amount=20), "Done."]), tools=[refund])


@pytest.fixture
def notebook(monkeypatch):
    """Makes `input` give these answers, as a notebook's kernel would."""

    def answering(*answers):
        left = list(answers)

        def read():
            if isinstance(answer := left.pop(0), BaseException):
                raise answer
            return answer

        monkeypatch.setitem(sys.modules, "ipykernel", ModuleType("ipykernel"))
        monkeypatch.setattr("builtins.input", read)

    return answering


def test_review_decides_in_place_of_a_person(agent, effects):
    run = sayso.run(
        agent, "Refund", interrupt=True, review=lambda _: sayso.Edit(args={"amount": 5}), deps="shop"
    )
    assert (run.output, effects.all()) == ("Done.", [("refund", {"amount": 5, "deps": "shop"})])


def test_with_nobody_to_ask_the_run_comes_back_paused_and_can_be_resumed(project, agent, effects, sqlite_db):
    run = sayso.run(agent, "Refund", interrupt=True, db=sqlite_db)
    assert run.status == "paused"
    assert project("approve", run.pauses[0].id, "--db", sqlite_db).status == 5
    assert effects.all() == []
    assert sayso.run(agent, resume=run.id, db=sqlite_db).output == "Done."
    assert effects.names() == ["refund"]


async def test_it_blocks_inside_a_running_loop_and_raises_there(agent):
    assert sayso.run(agent, "Refund").output == "Done."
    with pytest.raises(sayso.Invalid, match='Did you mean "refund"'):
        sayso.run(agent, "Refund", interrupt=["refnud"])


async def test_a_notebook_is_asked_through_input(agent, effects, notebook, capsys):
    notebook("e", "7", "c")
    assert sayso.run(agent, "Refund", interrupt=True).status == "done"
    assert effects.all() == [("refund", {"amount": 7, "deps": None})]
    assert "refund(amount=20)" in capsys.readouterr().out


@pytest.mark.parametrize("how", [KeyboardInterrupt(), EOFError(), NotImplementedError()])
async def test_a_notebook_that_does_not_answer_leaves_the_pause_open(agent, effects, notebook, how):
    notebook(how)
    assert (sayso.run(agent, "Refund", interrupt=True).status, effects.all()) == ("paused", [])


async def test_a_budget_is_topped_up_from_its_card(effects, notebook):
    def look() -> str:
        effects.add("look")
        return "seen"

    model = ScriptedModel([call("look"), call("look"), "Done."])
    agent = sayso.Agent("reader", model=model, tools=[look], policy=sayso.Policy(budget={"tokens": 10}))
    notebook("u", "many", "u", "1,000")
    assert (sayso.run(agent, "Look").status, effects.names()) == ("done", ["look", "look"])


async def test_a_hand_over_is_given_to_another_worker(notebook, capsys):
    workers = [sayso.Agent(name, model=ScriptedModel([f"from {name}"])) for name in ("junior", "senior")]
    model = ScriptedModel([call("junior", task="Check it"), lambda messages: messages[-1].text])
    notebook("e", "2", "", "c")
    run = sayso.run(sayso.Agent("boss", template="meta", model=model, workers=workers), "Go", interrupt=True)
    assert "from senior" in run.output
    assert "junior → senior" in capsys.readouterr().out


async def test_a_plan_is_edited_step_by_step(notebook, capsys):
    agent = next(each for each in examples.agents() if each.name == "calculator-planner-executor")
    notebook("e", "Work out x1 = 6 * 7", "-", "", "c")
    assert "42" in sayso.run(agent, "2-10*5", review_plan=True).output
    assert "1. Work out x1 = 10 * 5" in capsys.readouterr().out


async def test_a_graphs_own_question_takes_only_an_answer_or_an_abort(notebook, capsys):
    class State(TypedDict):
        colour: str

    graph = StateGraph(State)
    graph.add_node("ask", lambda state: {"colour": interrupt("Which colour?")}).add_edge(START, "ask")
    notebook("c", "s", "green")
    assert sayso.run(sayso.Agent("painter", graph=graph), {"colour": ""}).output == {"colour": "green"}
    shown = capsys.readouterr().out
    assert "Which colour?" in shown
    assert "\n[s] respond  [a] abort\n" in shown


def test_a_resumed_run_offers_its_open_pause_to_review(agent, effects):
    run = sayso.run(agent, "Refund", interrupt=True)
    assert sayso.run(agent, resume=run.id, review=lambda _: sayso.Approve()).output == "Done."
    assert effects.names() == ["refund"]
