import random

import pytest

import sayso
from sayso import examples
from tests.agents.templates.driving import drive

CALCULATORS = [agent.name for agent in examples.agents() if agent.name.startswith("calculator")]


@pytest.fixture
async def runtime(sqlite_db):
    async with sayso.Runtime(examples.agents(), db=sqlite_db) as runtime:
        yield runtime


async def answer(runtime, text, agent="calculator"):
    run, _ = await drive(runtime, agent, text)
    assert run.status == "done", run.error
    return run.output


async def test_it_reads_arithmetic_as_people_type_it(runtime):
    for text, value in {
        "What is 2-10*5?": -48,
        "\ufeffwhat's 6 TIMES 7\r\n": 42,
        "-(2+3)*-2": 10,
        "0.1 + .2": 0.3,
        "2(3+4) =": 14,
        "1,000 \N{DIVISION SIGN} 8": 125,
        "3x4 minus 007": 5,
        "7 divided by 2.": 3.5,
        "12345678901234567890123 * 1000": 12345678901234567890123000,
        "5": 5,
    }.items():
        assert await answer(runtime, text) == f"The answer is {value}", text


async def test_it_says_what_it_cannot_do_and_never_guesses(runtime):
    unreadable = [
        "hello",
        "2^3",
        "2**3",
        "5!",
        "2\N{SUPERSCRIPT TWO}",
        "square root of 9",
        "(1+",
        "1 2",
        "1,5+1",
    ]
    for text in [*unreadable, "7//2", "1+" * 500 + "1", "(" * 900 + "1" + ")" * 900, "9" * 5000, "1e999"]:
        assert "offline model" in await answer(runtime, text), text[:20]
    assert "division by zero" in await answer(runtime, "1/(2-2)")
    assert "could not finish" in await answer(runtime, "*".join(["9" * 1500] * 3))


@pytest.mark.parametrize("agent", CALCULATORS)
async def test_each_calculator_agrees_with_python(runtime, agent):
    dice = random.Random(agent)

    def expression(depth):
        if depth == 0:
            return str(dice.randint(-99, 99))
        left, right = expression(depth - 1), expression(dice.randrange(depth))
        return dice.choice(["{} {} {}", "({} {} {})", "-({} {} {})"]).format(left, dice.choice("+-*"), right)

    for text in (expression(depth) for depth in range(4)):
        assert await answer(runtime, text, agent) == f"The answer is {eval(text)}", text
    assert "offline model" in await answer(runtime, "hello", agent)


async def test_it_streams_its_answer_and_says_that_it_is_offline(runtime):
    run = await runtime.wait((await runtime.start("calculator", "10*5", interrupt=True)).id)
    [pause] = run.pauses
    assert str(pause.call.args) == "{'a': 10, 'b': 5}"
    await runtime.decide(pause.id, sayso.Approve())
    pieces = [event.text async for event in runtime.stream(run.id) if event.type == "text"]
    assert pieces == ["The ", "answer ", "is ", "50"]
    assert (await runtime.run(run.id)).usage.estimated and all(agent.offline for agent in runtime.agents)
