"""A runner whose event loop is blocked by a tool."""

import asyncio
import threading

import sayso
from sayso.runtime import hangs, heartbeat
from sayso.testing import ScriptedModel, call
from tests.waiting import until


async def test_a_runner_whose_event_loop_hangs_loses_its_run_and_the_tool_runs_once(db, monkeypatch, caplog):
    monkeypatch.setattr(hangs, "CHECK_SECONDS", 0.05)
    for name, seconds in [("BEAT_SECONDS", 0.05), ("GONE_SECONDS", 0.2), ("SILENT_SECONDS", 1)]:
        monkeypatch.setattr(heartbeat, name, seconds)
    paid, released = [], threading.Event()

    async def pay() -> str:
        """Pay, and block the event loop."""
        paid.append(1)
        released.wait(90)
        return "paid"

    def runner(advance):
        model = ScriptedModel(lambda messages: "Done." if messages[-1].type == "tool" else call("pay"))
        agent = sayso.Agent("clerk", model=model, tools=[pay], policy=sayso.Policy(allow=["pay"]))
        return sayso.Runtime([agent], db=db, origin="shop", advance=advance)

    async def hang():
        async with runner("own") as runtime:
            await runtime.wait((await runtime.start("clerk", "Pay.")).id)

    hanging = asyncio.create_task(asyncio.to_thread(asyncio.run, hang()))
    try:
        await until(lambda: paid)
        async with runner("all") as other:
            monkeypatch.setattr(hangs, "HUNG_SECONDS", 2)
            [pause] = await until(other.pauses)
            assert [reason.kind for reason in pause.reasons] == ["unknown_outcome"]
            await other.decide(pause.id, sayso.Respond(result="seen"))
            assert (await other.wait(pause.run)).status == "done"
    finally:
        released.set()
        await hanging
    assert paid == [1]
    assert "event loop has been blocked" in caplog.text
