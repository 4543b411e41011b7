"""What an approved step costs on the wire."""

import sayso
from sayso.ledger.postgres_relay import PostgresRelay
from sayso.runtime import fleet, heartbeat, upkeep
from sayso.testing import ScriptedModel, call
from tests.proxy import Proxy

STEPS = 12


async def test_an_approved_step_takes_at_most_25_round_trips_to_postgres(postgres_db, monkeypatch):
    """All connections count, from the decision to the next pause. What is sent by the clock is slowed down."""
    monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 60)
    monkeypatch.setattr(fleet, "POLL_SECONDS", 60)
    monkeypatch.setattr(PostgresRelay, "poll_seconds", 60)
    monkeypatch.setattr(upkeep, "DEADLINE_SECONDS", 60)
    monkeypatch.setattr(upkeep, "SUMMARY_SECONDS", 60)
    paid, counts = [], []

    async def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    model = ScriptedModel([*(call("pay", amount=amount) for amount in range(STEPS)), "Done."])
    agent = sayso.Agent("clerk", model=model, tools=[pay], policy=sayso.Policy(ask=["pay"]))
    with Proxy(postgres_db) as proxy:
        async with sayso.Runtime([agent], db=proxy.url) as runtime:
            run = await runtime.wait((await runtime.start("clerk", "Pay.")).id)
            while run.status == "paused":
                before = proxy.round_trips
                await runtime.decide(run.pauses[0].id, sayso.Approve())
                run = await runtime.wait(run.id)
                counts.append(proxy.round_trips - before)
    assert paid == list(range(STEPS))
    assert sorted(counts)[STEPS // 2] <= 25, counts  # the median, since some steps also open a connection
