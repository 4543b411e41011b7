"""Ways to take a run through its pauses."""

import asyncio
import json

import sayso
from sayso.examples import calculator
from sayso.examples.calculator_model import CalculatorModel
from soak.runners import fork, forks


async def drive(runtime, agent, text, decide=lambda pause: None, **options):
    """Run to the end, approving whatever `decide` has no other decision for. Gives the run and its pauses."""
    run, seen = await runtime.start(agent, text, **options), []
    while (run := await runtime.wait(run.id)).pauses:
        seen.append(run.pauses[0])
        await runtime.decide(seen[-1].id, decide(seen[-1]) or sayso.Approve(), by="ops")
    return run, seen


async def play(agent, db, text="go", decide=lambda pause: None, **options):
    async with sayso.Runtime([agent], db=db) as runtime:
        return await drive(runtime, agent.name, text, decide, **options)


def names(pauses):
    return [pause.call.name for pause in pauses]


def briefing(request):
    return json.loads(request[1].text)


def send_tool(effects):
    def send(to: str) -> str:
        """Send a letter."""
        effects.add("send", to=to)
        return f"sent to {to}"

    return send


def recording_calculator(template, effects, **policy):
    """A calculator of any template whose tools leave a trace."""

    def mult(a: int, b: int) -> int:
        effects.add("mult", a=a, b=b)
        return a * b

    def sub(a: int, b: int) -> int:
        effects.add("sub", a=a, b=b)
        return a - b

    model, means = CalculatorModel(), {"tools": [calculator.add, mult, sub]}
    if "meta" in template:
        means = {"workers": [sayso.Agent("clerk", model=model, **means)]}
    return sayso.Agent("calc", model=model, template=template, policy=sayso.Policy(**policy), **means)


def _one_leg(template, effects, db, pause, results):
    async def leg():
        async with sayso.Runtime([recording_calculator(template, effects)], db=db, origin="tests") as runtime:
            if pause is None:
                run = (await runtime.start("calc", "2-10*5", interrupt=["*"], review_plan=True)).id
            else:
                run = (await runtime.decide(pause, sayso.Approve())).run
            results.put((await runtime.wait(run)).to_json())

    asyncio.run(leg())


def in_new_process(template, effects, db, pause):
    """Start the run, or approve `pause`, in a process that has seen nothing of it, and give the run as JSON."""
    results = forks.SimpleQueue()
    process = fork(_one_leg, template, effects, db, pause, results)
    process.join()
    assert process.exitcode == 0
    return results.get()
