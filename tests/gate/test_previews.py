"""An edit is checked and converted before it is confirmed, and only what was confirmed runs."""

from itertools import count
from typing import Annotated

import pytest
from langchain_core.tools import BaseTool
from langchain_core.tools import tool as langchain_tool
from pydantic import AfterValidator, BaseModel

import sayso
from sayso import Conflict, Edit, Forbidden, Invalid, Reject, Rule, Runtime
from sayso.testing import ScriptedModel, call
from sayso.tools.loading import to_tool
from tests.server.harness import Site
from tests.shop import begin, decide

ADDED = {"passengers": [{"name": "ann"}]}
CONVERTED = {"passengers": [{"name": "Ann", "insurance": True}], "seats": 1, "notify": True}


class Passenger(BaseModel):
    name: Annotated[str, AfterValidator(str.title)]
    insurance: bool = True


def airline(effects, free=(9,), *rules):
    def book(passengers: list[Passenger], seats=1, notify: bool = True):
        effects.add("book", passengers=[each.model_dump() for each in passengers], seats=seats, notify=notify)

    book.__annotations__["seats"] = Annotated[int, AfterValidator(lambda seats: min(seats, free[0]))]
    model = ScriptedModel([call("book", passengers=[], notify=False), "Done."])
    return sayso.Agent("shop", model=model, tools=[book], policy=sayso.Policy(ask=["book"], rules=rules))


async def test_a_preview_shows_what_the_tool_gets_and_records_nothing(sqlite_db, effects):
    async with Runtime([airline(effects)], db=sqlite_db) as runtime:
        [pause] = (await begin(runtime)).pauses
        previewed = await runtime.preview(pause.id, Edit(args=ADDED))
        assert (previewed.name, previewed.args) == ("book", CONVERTED)
        assert await runtime.pause(pause.id) == pause
        await decide(runtime, pause, Edit(args=previewed.args, exact=True))
    assert effects.all() == [("book", CONVERTED)]


async def test_a_preview_is_refused_as_the_decision_would_be(sqlite_db, effects):
    rules = Rule("book", when="args.seats > 5", then="deny"), Rule("book", reviewers="desk")
    clerk = sayso.Reviewer("clerk", "desk")
    async with Runtime([airline(effects, (9,), *rules)], db=sqlite_db) as runtime:
        [pause] = (await begin(runtime)).pauses

        async def both_raise(error, args, by=clerk):
            with pytest.raises(error) as previewed:
                await runtime.preview(pause.id, Edit(args=args), by=by)
            with pytest.raises(error) as decided:
                await runtime.decide(pause.id, Edit(args=args), by=by)
            assert previewed.value.to_json() == decided.value.to_json()

        await both_raise(Invalid, {"passengers": [{"nmae": "Ann"}]})
        await both_raise(Forbidden, ADDED | {"seats": 6})
        await both_raise(Forbidden, ADDED, by="stranger")
        await runtime.decide(pause.id, Reject(), by=clerk)
        await both_raise(Conflict, ADDED)


async def test_an_edit_that_converts_differently_after_its_preview_is_refused(sqlite_db, effects):
    free = [5]
    async with Runtime([airline(effects, free)], db=sqlite_db) as runtime:
        [pause] = (await begin(runtime)).pauses
        previewed = await runtime.preview(pause.id, Edit(args=ADDED | {"seats": 4}))
        free[0] = 2
        with pytest.raises(Conflict) as refused:
            await runtime.decide(pause.id, Edit(args=previewed.args, exact=True))
        assert (refused.value.code, list(refused.value.fields)) == ("edit_changed", ["seats"])
        assert (await runtime.pause(pause.id), effects.all()) == (pause, [])


async def test_an_edit_made_without_the_tools_code_is_asked_again_if_the_tool_converts_it(sqlite_db, effects):
    async with Runtime([airline(effects)], db=sqlite_db) as runtime:
        [pause] = (await begin(runtime)).pauses
    async with Runtime(db=sqlite_db) as bare:
        previewed = await bare.preview(pause.id, Edit(args=ADDED))
        assert previewed.args["passengers"] == [{"name": "ann", "insurance": True}]
        await bare.decide(pause.id, Edit(args=previewed.args, exact=True))
    async with Runtime([airline(effects)], db=sqlite_db) as runtime:
        [again] = (await runtime.wait(pause.run)).pauses
    assert (again.shown.args, effects.all()) == (CONVERTED, [])


async def test_a_preview_over_http_has_the_access_rules_and_errors_of_a_decision(sqlite_db, effects):
    async with Site.open(Runtime([airline(effects)], db=sqlite_db)) as site:
        [pause] = (await begin(site.runtime)).pauses
        path = f"/api/pauses/{pause.id}/preview"
        answer = await site["admin"].post(path, json={"args": ADDED})
        assert (answer.status_code, answer.json()) == (200, {"name": "book", "args": CONVERTED})
        answer = await site["admin"].post(path, json={"args": {}})
        assert (answer.status_code, list(answer.json()["error"]["fields"])) == (422, ["passengers"])
        assert (await site["customer-1"].post(path, json={"args": ADDED})).status_code == 403
        assert await site.runtime.pause(pause.id) == pause


def as_subclass(function):
    class Pay(BaseTool):
        def _run(self, amount):
            function(amount)

    return Pay(name="pay", description="Pay.", args_schema=langchain_tool(function).args_schema)


@pytest.mark.parametrize(
    "wrap",
    [lambda function: function, langchain_tool, as_subclass],
    ids=["function", "langchain", "subclass"],
)
async def test_a_validator_that_strays_once_as_the_tool_starts_does_not_change_what_runs(wrap):
    received, refused = [], 0
    for stray in range(4):
        turns = count()

        def pay(
            amount: Annotated[
                int, AfterValidator(lambda it, turns=turns, stray=stray: it + (next(turns) == stray))
            ],
        ):
            """Pay."""
            received.append(amount)

        try:
            await to_tool(wrap(pay)).run({"amount": 5}, sayso.Context())
        except Invalid:
            refused += 1
    assert refused and set(received) == {5}


async def test_a_subclass_of_a_langchain_tool_keeps_its_state_between_calls():
    class Counter(BaseTool):
        total: int = 0

        def _run(self, amount: int):
            self.total += amount

    counter = Counter(name="count", description="Count.")
    for amount in (1, 2):
        await to_tool(counter).run({"amount": amount}, sayso.Context())
    assert counter.total == 3
