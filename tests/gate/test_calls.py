from datetime import date
from typing import Annotated
from uuid import uuid4

import pytest
from langchain_core.messages import AIMessage
from pydantic import Field

import sayso
from sayso import Abort, Approve, Edit, Reject, Respond, Runtime
from sayso.testing import ScriptedModel, call
from tests.shop import begin, decide, release, results, shop, statuses
from tests.waiting import until


async def test_call_that_nothing_pauses_just_runs(db, effects):
    async with Runtime([shop(effects, [call("pay", amount=5), "Paid."])], db=db) as runtime:
        run = await begin(runtime)
        assert (run.status, run.output, run.usage.tokens) == ("done", "Paid.", 30)
        assert await runtime.pauses(status=None) == []
    assert effects.all() == [("pay", {"amount": 5})]


async def test_reviewer_sees_converted_arguments_and_defaults_and_those_run(db):
    got = []

    def book(day: date, seats: int = 2):
        got.append((day, seats))

    model = ScriptedModel([["Booking it.", call("book", day="2027-01-31")], "Booked."])
    async with Runtime([sayso.Agent("shop", model=model, tools=[book])], db=db) as runtime:
        [pause] = (await begin(runtime, interrupt=True)).pauses
        assert (pause.call.args, pause.call.said, got) == (
            {"day": "2027-01-31", "seats": 2},
            "Booking it.",
            [],
        )
        await decide(runtime, pause, Approve())
    assert got == [(date(2027, 1, 31), 2)]


async def test_allowed_sibling_of_a_paused_call_runs_once_across_a_restart(db, effects):
    script = [[call("send", to="a"), call("delete", path="x")], "Done."]
    async with Runtime([shop(effects, script, ask=["delete"])], db=db) as runtime:
        run = await begin(runtime)
    assert effects.names() == ["send"]
    async with Runtime([shop(effects, script, ask=["delete"])], db=db) as runtime:
        assert (await decide(runtime, run.pauses[0], Approve())).status == "done"
    assert effects.names() == ["send", "delete"]


async def test_three_parallel_calls_are_each_decided_alone(db, effects):
    agent = shop(effects, [[call("pay", amount=n) for n in (1, 2, 3)], "Done."])
    async with Runtime([agent], db=db) as runtime:
        first, second, third = (await begin(runtime, interrupt=True)).pauses
        assert len((await decide(runtime, third, Approve())).pauses) == 2
        assert effects.all() == [("pay", {"amount": 3})]
        await decide(runtime, first, Reject(message="too early"))
        run = await decide(runtime, second, Edit(args={"amount": 20}))
        assert await statuses(runtime, run) == ["rejected", "done", "done"]
    assert effects.all() == [("pay", {"amount": 3}), ("pay", {"amount": 20})]
    rejected, edited, approved = results(agent)
    assert "too early" in rejected
    assert edited == '[A reviewer changed this call from pay({"amount": 2}) to pay({"amount": 20}).]\npaid 20'
    assert approved == "paid 3"
    assert [each["args"]["amount"] for each in agent.model.requests[-1][-4].tool_calls] == [1, 2, 3]


async def test_approved_call_does_not_wait_for_a_slow_sibling(db, effects):
    agent = shop(effects, [[call("slow", label="a"), call("pay", amount=1)], "Done."], ask=["pay"])
    async with Runtime([agent], db=db) as runtime:
        run = await runtime.start("shop", "go")
        [pause] = await until(runtime.pauses)
        await until(effects.names)
        await runtime.decide(pause.id, Approve(), by="ops")
        await until(lambda: effects.names() == ["slow", "pay"])
        release(effects)
        assert (await runtime.wait(run.id)).status == "done"


async def test_calls_go_one_at_a_time_when_not_parallel(db, effects):
    agent = shop(effects, [[call("delete", path="x"), call("send", to="a")], "Done."], False, ask=["delete"])
    async with Runtime([agent], db=db) as runtime:
        run = await begin(runtime)
        assert effects.all() == []
        await decide(runtime, run.pauses[0], Approve())
    assert effects.names() == ["delete", "send"]


@pytest.mark.parametrize("id", ["same", None])
async def test_repeated_or_missing_provider_ids_are_separate_calls(db, effects, id):
    def pays(*amounts):
        calls = [{"name": "pay", "args": {"amount": n}, "id": id} for n in amounts]
        return AIMessage("", tool_calls=calls)

    class Careless(ScriptedModel):
        def _next(self, messages):
            reply = super()._next(messages)
            for each in reply.tool_calls:
                each["id"] = id
            return reply

    agent = sayso.Agent("shop", model=Careless([pays(1, 1), pays(1), "Done."]), tools=shop(effects, []).tools)
    async with Runtime([agent], db=db) as runtime:
        first, second = (await begin(runtime, interrupt=True)).pauses
        assert [each.id for each in (await decide(runtime, first, Approve())).pauses] == [second.id]
        [third] = (await decide(runtime, second, Approve())).pauses
        assert len(effects.all()) == 2
        assert (await decide(runtime, third, Approve())).status == "done"
    assert len(effects.all()) == 3


async def test_response_stands_as_the_result(db, effects):
    agent = shop(effects, [call("pay", amount=5), "Done."])
    async with Runtime([agent], db=db) as runtime:
        run = await begin(runtime, interrupt=True)
        await decide(runtime, run.pauses[0], Respond(result={"receipt": 10**30}))
        [answered] = await runtime.calls(run.id)
    assert (answered.status, answered.result, effects.all()) == ("answered", {"receipt": 10**30}, [])
    assert results(agent) == [f'{{"receipt": {10**30}}}']


async def test_rejected_call_is_refused_again_unasked_until_the_next_message(db, effects):
    again = call("send", urgent=False, to="a")
    agent = shop(effects, [call("send", to="a"), again, "I could not.", again, "Sent."], ask=["send"])
    async with Runtime([agent], db=db) as runtime:
        run = await decide(runtime, (await begin(runtime)).pauses[0], Reject(message="wrong address"))
        assert (run.status, await statuses(runtime, run)) == ("done", ["rejected", "rejected"])
        assert ["wrong address" in each for each in results(agent)] == [True, True]
        assert (await begin(runtime, "please", thread=run.thread)).status == "paused"
    assert effects.all() == []


async def test_denied_call_never_runs_and_no_toggle_offers_it(db, effects):
    agent = shop(effects, [call("delete", path="x"), "Not allowed."], deny=["del*"])
    async with Runtime([agent], db=db) as runtime:
        run = await begin(runtime, interrupt=True)
        assert (run.status, await statuses(runtime, run), effects.all()) == ("done", ["denied"], [])
    assert "denied" in results(agent)[0]


@pytest.mark.parametrize(
    ("bad", "told"),
    [
        (call("pya", amount=1), 'Did you mean "pay"?'),
        (call("pay", amount="lots"), "amount"),
        (call("send", to="a", urgnet=True), "urgent"),
        (call("send", to="a" * 2_000_001), "limit"),
        (call("pay", amount=float("nan")), "finite"),
        (call("send", to="\ud800"), "surrogate"),
        (call("no\0such\ud800"), "no tool"),
        (
            AIMessage("", invalid_tool_calls=[{"name": "pay", "args": "{amount", "id": "1", "error": None}]),
            "JSON",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_malformed_call_does_not_run_and_the_model_can_try_again(db, effects, bad, told):
    agent = shop(effects, [bad, call("pay", amount=1), "Done."])
    async with Runtime([agent], db=db) as runtime:
        run = await begin(runtime)
        assert (run.error, await statuses(runtime, run)) == (None, ["error", "done"])
    assert told in results(agent)[0]
    assert effects.all() == [("pay", {"amount": 1})]


async def test_too_many_calls_in_one_reply_fail_the_run_and_none_runs(sqlite_db, effects):
    async with Runtime([shop(effects, [[call("pay", amount=1)] * 257])], db=sqlite_db) as runtime:
        assert (await begin(runtime)).error.code == "too_large"
    assert effects.all() == []


async def test_tool_error_is_a_result_and_spares_its_siblings(db, effects):
    def broken():
        raise KeyError("nul\0")

    model = ScriptedModel([[call("broken"), call("pay", amount=1)], "Done."])
    agent = sayso.Agent("shop", model=model, tools=[broken, *shop(effects, []).tools])
    async with Runtime([agent], db=db) as runtime:
        assert await statuses(runtime, await begin(runtime)) == ["error", "done"]
    assert results(agent) == ["KeyError: 'nul\\x00'", "paid 1"]


async def test_abort_in_a_batch_starts_nothing_and_the_thread_goes_on(db, effects):
    agent = shop(effects, [[call("pay", amount=n) for n in (1, 2, 3)], "Hello again."])
    async with Runtime([agent], db=db) as runtime:
        first, second, _ = (await begin(runtime, interrupt=True)).pauses
        run = await decide(runtime, second, Abort())
        assert (run.status, run.aborted_by, run.pauses) == ("aborted", "ops", [])
        assert await statuses(runtime, run) == ["cancelled"] * 3
        with pytest.raises(sayso.Conflict, match="ops aborted"):
            await runtime.decide(first.id, Approve(), by="other")
        assert (await begin(runtime, "hi", thread=run.thread)).output == "Hello again."
    assert effects.all() == []
    assert ["did not run" in each for each in results(agent)] == [True] * 3


async def test_abort_lets_a_running_tool_finish_and_records_it(db, effects):
    agent = shop(effects, [[call("slow", label="a"), call("pay", amount=1)], "Done."], False)
    async with Runtime([agent], db=db) as runtime:
        run = await runtime.start("shop", "go")
        await until(effects.names)
        assert (await runtime.abort(run.id, by="ops")).status == "aborted"
        assert await statuses(runtime, run) == ["unknown"]
        release(effects)
        await runtime.wait(run.id)
        [finished] = await runtime.calls(run.id)
    assert (finished.status, finished.result, effects.names()) == ("done", "finished a", ["slow"])


async def test_max_steps_fails_the_run_and_resume_repeats_nothing(db, effects):
    script = [call("pay", amount=1), call("pay", amount=2), "Done."]
    async with Runtime([shop(effects, script, max_steps=2)], db=db) as runtime:
        run = await begin(runtime)
        assert (run.status, run.error.code) == ("failed", "max_steps")
    async with Runtime([shop(effects, script, max_steps=3)], db=db) as runtime:
        await runtime.resume(run.id)
        run = await runtime.wait(run.id)
    assert (run.output, run.error, run.usage.replies, len(effects.all())) == ("Done.", None, 3, 2)


async def test_rejection_holds_for_a_call_whose_default_differs_each_time(db, effects):
    def pay(amount: int, reference: Annotated[str, Field(default_factory=lambda: uuid4().hex)]):
        effects.add("pay", amount=amount)

    agent = sayso.Agent("shop", model=ScriptedModel([call("pay", amount=1)] * 2 + ["No."]), tools=[pay])
    async with Runtime([agent], db=db) as runtime:
        run = await decide(runtime, (await begin(runtime, interrupt=True)).pauses[0], Reject())
        assert await statuses(runtime, run) == ["rejected", "rejected"]


async def test_call_with_an_unknown_outcome_pauses_when_it_is_proposed_again(db, effects):
    def wire(amount: int):
        effects.add("wire", amount=amount)
        raise sayso.UnknownOutcome("The bank did not answer.")

    agent = sayso.Agent("shop", model=ScriptedModel([call("wire", amount=1)] * 2), tools=[wire])
    async with Runtime([agent], db=db) as runtime:
        [doubt] = (await begin(runtime)).pauses
        [again] = (await decide(runtime, doubt, Reject())).pauses
    assert "The bank did not answer." in doubt.reasons[0].message
    assert (again.reasons[0].kind, effects.names()) == ("progress", ["wire"])
