"""An advance reads before its first write marks the run as running. What happens in between must not be lost."""

import asyncio

import pytest

import sayso
from sayso.gate.gate import RunGate
from sayso.ledger import lease
from sayso.testing import ScriptedModel, call
from tests.waiting import until


@pytest.fixture
def paid():
    return []


@pytest.fixture
def clerk(paid):
    async def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    model = ScriptedModel([[call("pay", amount=1), call("pay", amount=2)], "Done."])
    return sayso.Agent("clerk", model=model, tools=[pay], policy=sayso.Policy(ask=["pay"]))


def hold_once(monkeypatch, method):
    """Hold the next advance just after the gate's `method`. Returns the events "it is there" and "go on"."""
    real, there, go_on = getattr(RunGate, method), asyncio.Event(), asyncio.Event()

    async def held(*args, **settings):
        try:
            return await real(*args, **settings)
        finally:
            there.set()
            await go_on.wait()

    monkeypatch.setattr(RunGate, method, held)
    return there, go_on


async def test_a_decision_after_the_advance_has_read_its_pause_is_acted_on(db, clerk, paid, monkeypatch):
    monkeypatch.setattr(lease, "_FLUSH_SECONDS", 60)
    async with sayso.Runtime([clerk], db=db) as runtime:
        run = await runtime.wait((await runtime.start("clerk", "Pay.")).id)
        there, go_on = hold_once(monkeypatch, "submit")
        await runtime.decide(run.pauses[0].id, sayso.Reject())  # which leaves the advance nothing to write
        await there.wait()
        await runtime.decide(run.pauses[1].id, sayso.Approve())
        go_on.set()
        assert (await runtime.wait(run.id)).status == "done"
    assert paid == [2]


async def test_an_abort_before_the_first_write_starts_no_tool(db, clerk, paid, monkeypatch):
    monkeypatch.setattr(lease, "_FLUSH_SECONDS", 60)
    async with sayso.Runtime([clerk], db=db) as runtime, sayso.Runtime(db=db) as other:
        run = await runtime.wait((await runtime.start("clerk", "Pay.")).id)
        there, go_on = hold_once(monkeypatch, "_propose")
        await runtime.decide(run.pauses[0].id, sayso.Approve())
        await there.wait()
        await other.abort(run.id)
        go_on.set()
        assert (await runtime.wait(run.id)).status == "aborted"
    assert paid == []


async def test_a_slow_advance_shows_as_running_before_it_has_anything_to_write(sqlite_db, clerk, monkeypatch):
    async with sayso.Runtime([clerk], db=sqlite_db) as runtime:
        run = await runtime.wait((await runtime.start("clerk", "Pay.")).id)
        _, go_on = hold_once(monkeypatch, "_propose")
        await runtime.decide(run.pauses[0].id, sayso.Approve())
        await until(lambda: runtime.runs(status="running"))
        go_on.set()


async def test_an_approval_returns_the_pause_as_it_is_stored(db, clerk):
    async with sayso.Runtime([clerk], db=db) as runtime:
        run = await runtime.wait((await runtime.start("clerk", "Pay.")).id)
    async with sayso.Runtime(db=db) as runtime:
        returned = await runtime.decide(run.pauses[0].id, sayso.Approve(note="Fine."), by="ops")
        assert returned == await runtime.pause(returned.id)
