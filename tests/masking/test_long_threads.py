"""Masking costs no more on a long thread than on a short one."""

import sayso
from sayso.ledger import secrets, verification
from sayso.runtime import ledger_of
from sayso.testing import ScriptedModel, call

STEPS = 12


def instructions_to_mask(tx, pause):
    """SQLite's own count of its work, which includes the rows that a query passes over."""
    ticks, driver = [], tx.connection.connection.dbapi_connection
    secrets.masked_in(tx, pause)  # so that the statements are prepared
    driver.set_progress_handler(lambda: ticks.append(1), 1)
    secrets.masked_in(tx, pause)
    driver.set_progress_handler(None, 1)
    return len(ticks)


async def test_masking_a_pause_reads_no_more_as_its_thread_grows_and_keeps_its_reveals(sqlite_db):
    def sign_in(password: str) -> str:
        return "in"

    model = ScriptedModel(
        [*(call("sign_in", password=f"swordfish {step}") for step in range(STEPS)), "Done."]
    )
    policy = sayso.Policy(ask=["sign_in"], sensitive={"arguments": "password"})
    agent, costs = sayso.Agent("door", model=model, tools=[sign_in], policy=policy), []
    async with sayso.Runtime([agent], db=sqlite_db) as runtime:
        ledger, run = ledger_of(runtime), await runtime.start("door", "Go.")
        while pauses := (await runtime.wait(run.id)).pauses:
            await runtime.reveal(pauses[0].id, by="ann")
            costs.append(await ledger.read(lambda tx: instructions_to_mask(tx, pauses[0])))
            await runtime.decide(pauses[0].id, sayso.Approve())
        shown = await runtime.masked(await runtime.pauses(run.id, status=None))
        assert (await ledger.read(verification.verify)).findings == []
    assert costs == [costs[0]] * STEPS
    assert [[each.by for each in pause.reveals] for pause in shown] == [["ann"]] * STEPS
