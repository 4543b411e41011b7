"""`sayso.Gate` behaves the same on a ledger and on a server."""

import asyncio
import inspect
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel

import sayso
from sayso import Abort, Approve, Edit, Pending, Policy, Refused, Reject, Respond, Retry, Reviewer, Rule
from sayso.gate import caller
from tests.adapters.places import soon

ORDER = {"order": "A-7", "amount": 500}


@pytest.fixture
def refund(effects):
    def refund(order: str, amount: int) -> str:
        """Refund part of an order."""
        effects.add("refund", order=order, amount=amount)
        return f"Refunded {amount}."

    return refund


@pytest.fixture
def elsewhere():
    with ThreadPoolExecutor(8) as pool:
        yield pool


def pending(gate, function, args=ORDER, **settings):
    with pytest.raises(Pending) as raised:
        gate.run(function, args, wait=0, **settings)
    return raised.value.pause


def test_an_allowed_call_returns_the_functions_own_result_and_is_on_record(place):
    gate = place.gate()

    @gate.tool
    def lookup(order: str, full: bool = False) -> set:
        """Find an order."""
        return {order}

    assert (lookup.__name__, lookup.__doc__) == ("lookup", "Find an order.")
    assert list(inspect.signature(lookup).parameters) == ["order", "full"]
    assert lookup("A-7") == gate.run(lookup, {"order": "A-7"}) == {"A-7"}
    assert [(call.status, call.args, call.result) for call in place.calls()] == [
        ("done", {"order": "A-7", "full": False}, ["A-7"])
    ] * 2
    assert [run.status for run in place.ask("runs")] == ["done"] * 2


def test_a_held_call_gets_the_answer_of_each_decision(place, refund, effects, elsewhere):
    gate = place.gate()

    def decided(decision):
        def call():
            with gate.thread("ticket-41", request="Refund order A-7", context={"customer": 41}):
                return gate.tool(refund)("A-7", 500)

        held = elsewhere.submit(call)
        pause = place.decide(decision)
        assert (pause.request, pause.description) == ("Refund order A-7", "Refund part of an order.")
        return held.exception() or held.result()

    refused = decided(Reject(message="Paid already."))
    assert (type(refused), refused.reason, refused.call.status) == (Refused, "Paid already.", "rejected")
    assert pickle.loads(pickle.dumps(refused)).call == refused.call
    assert decided(Abort()).call.status == "cancelled"
    assert decided(Respond(result="Done by hand.")) == "Done by hand."
    assert effects.all() == []
    assert decided(Edit(args=ORDER | {"amount": 50})) == "Refunded 50."
    assert decided(Approve()) == "Refunded 500."
    assert [args["amount"] for _, args in effects.all()] == [50, 500]
    [thread] = place.ask("threads")
    assert (thread.name, thread.context) == ("ticket-41", {"customer": 41})


def test_a_denied_or_expired_call_never_runs(file_place, refund, effects):
    rules = [Rule("refund", when="args.amount > 1000", then="deny"), Rule("refund", expires_after=0.2)]
    gate = file_place.gate(Policy(rules=rules))
    for amount, status in [(5000, "denied"), (5, "expired")]:
        with pytest.raises(Refused) as raised:
            gate.run(refund, ORDER | {"amount": amount})
        assert raised.value.call.status == status
    assert effects.all() == []


def test_a_key_finds_its_call_again_and_only_that_call(place, refund, effects):
    pause = pending(place.gate(), refund, key="step-3")
    other = place.gate()
    assert pending(other, refund, key="step-3").id == pause.id
    with pytest.raises(sayso.Conflict) as raised:
        other.run(refund, ORDER | {"amount": 1}, key="step-3")
    assert raised.value.code == "key_reused"
    place.decide(Edit(args=ORDER | {"amount": 50}))
    assert [other.run(refund, ORDER, key="step-3") for _ in range(2)] == ["Refunded 50."] * 2
    with other.thread("another ticket"):
        assert pending(other, refund, key="step-3").id != pause.id
    assert len(effects.all()) == 1


def test_without_a_key_a_thread_finds_its_unfinished_call_and_each_answer_is_given_once(place, refund):
    gate = place.gate()
    assert pending(gate, refund).id != pending(gate, refund).id  # no thread, so nothing to find it by
    with gate.thread("ticket"):
        first = pending(gate, refund)
        assert pending(gate, refund).id == first.id
        place.ask("decide", first.id, Reject())
        with pytest.raises(Refused):
            gate.run(refund, ORDER)
        assert pending(gate, refund).id != first.id


def test_callers_that_race_for_one_call_cause_one_effect_and_all_get_its_result(place, effects, elsewhere):
    def refund(order: str) -> str:
        effects.add("refund")
        time.sleep(0.1)
        return "Refunded."

    racers = [elsewhere.submit(place.gate().run, refund, {"order": "A"}, key="k") for _ in range(4)]
    place.decide(Approve())
    assert [each.result() for each in racers] == ["Refunded."] * 4
    assert (len(effects.all()), place.statuses()) == (1, ["done"])


def test_an_allowance_stays_in_its_thread(file_place, refund):
    gate = file_place.gate()
    with gate.thread("customer 1"):
        pending(gate, refund)
        file_place.decide(Approve(remember=True))
        assert gate.run(refund, ORDER | {"amount": 1}, wait=0) == "Refunded 1."
    with gate.thread("customer 2"):
        pending(gate, refund)


def test_rules_see_facts_and_context_and_ask_for_their_quorum(file_place, refund, effects):
    rule = Rule(
        "refund",
        facts=lambda order: {"total": 100},
        when="args.amount > facts.total && context.tier == 'new'",
        reviewers=["finance"],
        approvals=2,
    )
    gate = file_place.gate(Policy(rules=[rule]))
    with gate.thread("t", context={"tier": "new"}):
        pause = pending(gate, refund)
        assert pause.facts == {"total": 100}
        file_place.decide(Approve(), by=Reviewer("one", ["finance"]))
        assert pending(gate, refund).id == pause.id
        file_place.decide(Approve(), by=Reviewer("two", ["finance"]))
        assert gate.run(refund, ORDER, wait=0) == "Refunded 500."
    with gate.thread("t", context={"tier": "old"}), pytest.raises(sayso.Conflict, match="context is fixed"):
        gate.run(refund, ORDER)
    assert len(effects.all()) == 1


def test_a_loop_pauses(file_place, refund):
    gate = file_place.gate(Policy(repeats=3))
    with gate.thread("t"):
        gate.run(refund, ORDER), gate.run(refund, ORDER)
        assert [reason.kind for reason in pending(gate, refund).reasons] == ["progress"]


class Address(BaseModel):
    city: Annotated[str, AfterValidator(str.upper)]
    express: bool = False


def test_the_function_gets_the_approved_values_in_their_own_types(file_place):
    gate = file_place.gate(Policy(default="ask"))

    def ship(to: Address, day: date, price: Decimal):
        return to, day, price

    args = {"to": Address(city="Oslo"), "day": date(2027, 1, 31), "price": Decimal("99999999999999.99")}
    shown = pending(gate, ship, args, key="k").shown.args
    assert shown == {
        "to": {"city": "OSLO", "express": False},
        "day": "2027-01-31",
        "price": "99999999999999.99",
    }
    with pytest.raises(sayso.Invalid, match="dya"):
        file_place.decide(Edit(args=shown | {"dya": "2027-02-01"}))
    file_place.decide(Edit(args=shown | {"to": {"city": "Bergen"}}))
    again = pending(
        gate, ship, args, key="k"
    )  # only the function knows its validator, and nobody has seen its work
    assert again.shown.args["to"] == {"city": "BERGEN", "express": False}
    file_place.decide(Approve())
    assert gate.run(ship, args, key="k") == (Address(city="Bergen"), args["day"], args["price"])


def test_a_default_that_a_deploy_adds_is_put_to_a_person(file_place, refund, effects):
    gate = file_place.gate()
    pending(gate, refund, key="k")
    file_place.decide(Approve())

    def refund(order: str, amount: int, notify: bool = True):
        effects.add("refund")

    assert pending(gate, refund, key="k").shown.args == ORDER | {"notify": True}
    assert effects.all() == []


def test_an_error_is_raised_as_it_is_and_a_repeat_of_its_key_does_not_run_again(file_place, effects):
    def send(to: str):
        effects.add("send")
        raise ValueError("No such address.")

    gate = file_place.gate()
    with pytest.raises(ValueError, match="No such address"):
        gate.run(send, {"to": "a"}, key="k")
    with pytest.raises(sayso.SaysoError, match=r"run already.*No such address"):
        gate.run(send, {"to": "a"}, key="k")
    assert (len(effects.all()), file_place.statuses()) == (1, ["error"])


@pytest.mark.parametrize("error", [TimeoutError(), sayso.UnknownOutcome("No answer."), KeyboardInterrupt()])
def test_a_function_that_may_have_taken_effect_runs_again_only_on_a_persons_word(file_place, effects, error):
    def charge():
        effects.add("charge")
        raise error

    gate = file_place.gate()
    with gate.thread("t"):
        with pytest.raises(type(error)):
            gate.run(charge)
        assert "retry" in pending(gate, charge, {}).choices
        assert len(effects.all()) == 1
        file_place.decide(Retry())
        with pytest.raises(type(error)):
            gate.run(charge)
        file_place.decide(Respond(result="It went through."))
        assert gate.run(charge) == "It went through."
    assert len(effects.all()) == 2


def test_the_timeout_of_an_idempotent_function_asks_nobody(file_place):
    def fetch():
        raise TimeoutError

    with pytest.raises(TimeoutError):
        file_place.gate(Policy(idempotent=["fetch"])).run(fetch)
    assert file_place.statuses() == ["error"]


def test_a_claim_is_renewed_while_the_function_blocks_its_event_loop(file_place, monkeypatch):
    monkeypatch.setattr(caller, "CLAIM_SECONDS", 1.5)

    async def slow():
        first = file_place.calls()[0].deadline
        soon(lambda: file_place.calls()[0].deadline > first)
        time.sleep(1.6)
        return "Finished."

    assert asyncio.run(file_place.gate().arun(slow)) == "Finished."
    assert (file_place.statuses(), file_place.ask("pauses")) == (["done"], [])


async def test_it_works_inside_a_running_event_loop_and_runs_the_function_where_it_was_called(file_place):
    gate = file_place.gate()

    @gate.tool
    async def here() -> int:
        return id(asyncio.get_running_loop())

    def thread() -> int:
        return threading.get_ident()

    assert inspect.iscoroutinefunction(here)
    assert await asyncio.gather(here(), gate.arun(here)) == [id(asyncio.get_running_loop())] * 2
    assert gate.run(thread) == threading.get_ident() != await gate.arun(thread)
    with pytest.raises(sayso.Invalid, match="arun"):
        gate.run(here)


async def test_a_wait_that_is_cancelled_leaves_the_approval_for_the_next_call(file_place, refund, effects):
    gate = file_place.gate()
    waiting = asyncio.create_task(gate.arun(refund, ORDER, key="k"))
    await asyncio.to_thread(file_place.next_pause)
    waiting.cancel()
    await asyncio.wait([waiting])
    await asyncio.sleep(0.2)
    file_place.decide(Approve())
    await asyncio.sleep(0.3)
    assert (effects.all(), file_place.statuses()) == ([], ["approved"])
    assert await gate.arun(refund, ORDER, key="k") == "Refunded 500."


def test_for_a_model_a_refusal_is_text_and_a_result_says_what_was_edited(file_place, refund, elsewhere):
    tool = file_place.gate().tool(for_model=True)(refund)
    for decision, told in [
        (Reject(message="Too much."), "rejected this call, so it did not run"),
        (Edit(args=ORDER | {"amount": 50}), '"amount": 50}).]\nRefunded 50.'),
    ]:
        held = elsewhere.submit(tool, **ORDER)
        file_place.decide(decision)
        assert told in held.result()
    assert "valid integer" in tool("A-7", "all of it")


def test_methods_and_objects_that_are_no_json_pass_unseen(local):
    gate = local.gate()

    class Shop:
        @gate.tool
        def note(self, lock: threading.Event, text: str, *tags: str, **more: int):
            return self, lock, text, tags, more

    shop, event = Shop(), threading.Event()
    assert shop.note(event, "a", "b", size=1) == (shop, event, "a", ("b",), {"size": 1})
    assert gate.run(shop.note, {"lock": event, "text": "c"}) == (shop, event, "c", (), {})
    assert [call.args for call in local.calls()] == [
        {"text": "a", "tags": ["b"], "size": 1},
        {"text": "c", "tags": []},
    ]


def test_a_generator_does_its_work_before_its_result_is_recorded(local):
    def count(to: int, context: sayso.Context):
        yield from [*range(to), context.call_id]

    assert local.gate().run(count, {"to": 2}) == local.calls()[0].result == [0, 1, local.calls()[0].id]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"order": "A-7"}, "amount"),
        ({"order": "A-7", "amount": Decimal(5)}, "Give its parameter a type"),
        ({"order": "x" * 2_000_001, "amount": 1}, "over the limit"),
        (["A-7", 5], "should be a dict"),
    ],
    ids=["missing", "untyped", "large", "list"],
)
def test_bad_arguments_are_named_and_nothing_is_recorded(local, args, message):
    def refund(order: str, amount): ...

    with pytest.raises(sayso.Invalid, match=message):
        local.gate().run(refund, args)
    assert local.calls() == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policy": Policy(budget={"usd": 1})}, "policy.budget: sayso sees no model"),
        ({"policy": Policy(max_steps=3)}, "policy.max_steps"),
        ({"policy": Policy(timeout="1s")}, "cannot stop them"),
        ({"url": "http://127.0.0.1:1", "token": "t", "policy": Policy()}, "are the server's"),
        ({"url": "http://127.0.0.1:1"}, "--role caller"),
        ({"url": "localhost:8000", "token": "t"}, "http://"),
        ({"token": "t"}, "Give its url"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_with_the_reason(settings, message):
    with pytest.raises(sayso.ConfigError, match=message):
        sayso.Gate("support", **settings)


def test_nothing_runs_when_the_ledger_cannot_be_opened(tmp_path, refund, effects):
    with pytest.raises(sayso.LedgerError):
        sayso.Gate("support", db=tmp_path).run(refund, ORDER)
    assert effects.all() == []
