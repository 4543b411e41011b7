import asyncio

import pytest

import sayso
from sayso.testing import ScriptedModel, call


class Payer:
    """Makes four payments. The first waits for `go_on`."""

    def __init__(self, **settings):
        self.paid, self.started, self.go_on = [], asyncio.Event(), asyncio.Event()

        async def pay(number: int) -> str:
            """Make a payment."""
            self.started.set()
            await self.go_on.wait()
            self.paid.append(number)
            return "paid"

        script = [*(call("pay", number=number) for number in range(4)), "Done."]
        self.agent = sayso.Agent("payer", model=ScriptedModel(script), tools=[pay], **settings)


@pytest.mark.parametrize("interrupt", [True, ["pay"]])
async def test_the_next_call_pauses_on_whichever_runtime_advances_the_run(db, interrupt):
    payer = Payer()
    async with (
        sayso.Runtime([payer.agent], db=db) as runner,
        sayso.Runtime([payer.agent], db=db, advance="none") as other,
    ):
        run = await runner.start("payer", "Pay.")
        await payer.started.wait()
        assert (await other.switch(run.id, interrupt=interrupt)).interrupt == interrupt
        payer.go_on.set()
        [pause] = (await runner.wait(run.id)).pauses
        assert (payer.paid, pause.call.args) == ([0], {"number": 1})

        assert (await other.switch(run.id, interrupt=False)).pauses == [pause]
        await runner.decide(pause.id, sayso.Approve())
        assert (await runner.wait(run.id)).status == "done"
        assert payer.paid == [0, 1, 2, 3]
        with pytest.raises(sayso.Conflict, match="has ended"):
            await other.switch(run.id, interrupt=True)


async def test_a_switch_lifts_no_pause_of_the_policy_and_asks_nothing_twice(sqlite_db):
    payer = Payer(policy=sayso.Policy(ask=["pay"]))
    payer.go_on.set()
    async with sayso.Runtime([payer.agent], db=sqlite_db) as runtime:
        run = await runtime.start("payer", "Pay.", review_plan=True)
        for paid, interrupt in enumerate([True, False], 1):
            [pause] = (await runtime.wait(run.id)).pauses
            assert (await runtime.switch(run.id, interrupt=interrupt)).review_plan
            await runtime.decide(pause.id, sayso.Approve())
            assert (await runtime.wait(run.id)).pauses[0].call.args == {"number": paid}
        with pytest.raises(sayso.Invalid, match='Did you mean "pay"'):
            await runtime.switch(run.id, interrupt=["pya"])


async def test_ticking_a_tool_during_a_run_withdraws_its_allowance(sqlite_db):
    payer = Payer()
    async with sayso.Runtime([payer.agent], db=sqlite_db) as runtime:
        run = await runtime.wait((await runtime.start("payer", "Pay.", interrupt=True)).id)
        await runtime.decide(run.pauses[0].id, sayso.Approve(remember=True))
        await payer.started.wait()
        await runtime.switch(run.id, interrupt=["pay"])
        payer.go_on.set()
        assert ((await runtime.wait(run.id)).status, payer.paid) == ("paused", [0])
