"""A process that runs a user's graph is killed with SIGKILL, and another carries the run on."""

import asyncio
import os
import signal

import pytest
from langchain.agents import create_agent

import sayso
from sayso.testing import ScriptedModel, call
from soak.runners import fork
from tests.agents.graphs.test_tutorials import loop


def post(kind, effects, dies_in=None):
    def reach(place):
        if place == dies_in:
            os.kill(os.getpid(), signal.SIGKILL)

    def send(to: str) -> str:
        """Send a letter."""
        effects.add("send", to=to)
        reach("tool")
        return f"sent to {to}"

    def answer(messages):
        reach("model")
        return messages[-1].text

    model = ScriptedModel([call("send", to="a"), answer])
    if kind == "toolbox":
        return sayso.Agent("post", graph=loop(model, sayso.toolbox([send])))
    return sayso.Agent("post", graph=create_agent(model, [send], middleware=[sayso.GateMiddleware()]))


def _approve_and_die(kind, effects, db, place):
    async def run():
        async with sayso.Runtime([post(kind, effects, place)], db=db, origin="tests") as runtime:
            run = await runtime.wait((await runtime.start("post", "Go.", interrupt=True)).id)
            await runtime.decide(run.pauses[0].id, sayso.Approve())
            await runtime.wait(run.id)

    asyncio.run(run())


@pytest.mark.parametrize("place", ["tool", "model"])
@pytest.mark.parametrize("kind", ["toolbox", "middleware"])
async def test_a_kill_never_repeats_a_call(kind, place, effects, sqlite_db):
    process = fork(_approve_and_die, kind, effects, sqlite_db, place)
    await asyncio.to_thread(process.join)
    assert process.exitcode == -signal.SIGKILL

    async with sayso.Runtime([post(kind, effects)], db=sqlite_db, origin="tests") as runtime:
        [run] = await runtime.runs()
        run = await runtime.wait(run.id)
        if place == "tool":
            [pause] = run.pauses
            assert (pause.call.status, pause.reasons[0].kind) == ("unknown", "unknown_outcome")
            await runtime.decide(pause.id, sayso.Respond(result="sent to a"))
            run = await runtime.wait(run.id)
        roles = [each.role for each in await runtime.messages(run.thread)]
    assert (run.status, effects.all()) == ("done", [("send", {"to": "a"})])
    assert "sent to a" in run.output and roles == ["user", "assistant", "tool", "assistant"]
