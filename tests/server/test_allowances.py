"""Withdrawing what "always allow" gave."""

from tests.server.harness import refusal


async def allowed(client, tool, args, **fields):
    run = await client.start(tool, args, **fields)
    await client.decide(run, remember=True)
    return (await client.settled(run))["thread"]


async def test_whoever_sees_a_thread_can_withdraw_its_allowances(site):
    admin = site["admin"]
    thread = await allowed(admin, "cancel", {"order": "A"})
    path = f"/api/threads/{thread}/allowances"
    assert refusal(await site["customer-1"].delete(path)) == (404, "not_found")
    assert refusal(await admin.delete(path, params={"tool": "refund"})) == (404, "not_found")
    assert (await admin.start("cancel", {"order": "B"}, thread=thread))["status"] == "done"
    assert (await site["ops"].delete(path, params={"tool": "cancel"})).json()["remembered"] == []
    assert (await admin.start("cancel", {"order": "C"}, thread=thread))["status"] == "paused"


async def test_only_a_name_that_is_new_in_interrupt_withdraws_its_allowance(site):
    admin = site["admin"]
    thread = await allowed(admin, "note", {"text": "a"}, interrupt=["note"])

    async def status(interrupt):
        return (await admin.start("note", {"text": "b"}, thread=thread, interrupt=interrupt))["status"]

    assert await status(["note", "cancel"]) == "done"
    assert await status(True) == "done"
    assert await status(["no*"]) == "paused"
