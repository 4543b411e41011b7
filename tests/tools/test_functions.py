import asyncio
import contextvars
import dataclasses
import functools
import itertools
import json
import threading
import uuid
from collections.abc import Iterable
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, TypedDict, Unpack

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import (
    AfterValidator,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    Json,
    SecretStr,
    field_serializer,
)

from sayso import ConfigError, Context, Invalid, UnknownOutcome
from sayso.tools.loading import to_tool
from sayso.tools.schema import check_args


async def result_of(function, args, context=None):
    tool = to_tool(function)
    return (await tool.run(tool.validate(args), context or Context())).value


def problems(function, args):
    with pytest.raises(Invalid) as refusal:
        to_tool(function).validate(args)
    return refusal.value.fields


def taking(kind, received=None):
    def tool(value):
        received.append(value)

    tool.__annotations__ = {"value": kind}
    return tool


class Colour(Enum):
    RED = "red"


class Leg(TypedDict):
    day: date
    next: NotRequired["Leg"]


@dataclasses.dataclass
class Point:
    x: int
    y: float = 0
    label: str = None


class Payment(BaseModel):
    source: str = Field(alias="from", serialization_alias="origin")
    cents: int = Field(default=1, exclude=True)
    card: str = "4242"
    limit: int = None

    @field_serializer("card")
    def _masked(self, card):
        return "****"


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    name: str


@pytest.mark.parametrize(
    ("kind", "proposed", "shown", "received"),
    [
        (int, "5", 5, 5),
        (int, 10**400, 10**400, 10**400),
        (float, 5, 5.0, 5.0),
        (int | float, 5, 5, 5),
        (int | float, 5.0, 5.0, 5.0),
        (Decimal, 0.1, "0.1", Decimal("0.1")),
        (Decimal, "1.10", "1.10", Decimal("1.10")),
        (datetime, "2030-01-02 03:04+00:00", "2030-01-02T03:04:00Z", datetime(2030, 1, 2, 3, 4, tzinfo=UTC)),
        (Path, "a//b", "a/b", Path("a/b")),
        (Colour, "red", "red", Colour.RED),
        (Literal["a", "b"], "b", "b", "b"),
        (set[str], ["b", "a", "b"], ["a", "b"], {"a", "b"}),
        (tuple[int, str], ["1", "a"], [1, "a"], (1, "a")),
        (Iterable[int], ["1"], [1], [1]),
        (dict[int, float], {"1": 2}, {"1": 2.0}, {1: 2.0}),
        (SecretStr, "hunter2", "hunter2", SecretStr("hunter2")),
        (Base64Bytes, "/w==", "/w==", b"\xff"),
        (Json[list[int]], "[1]", "[1]", [1]),
        (Annotated[str, AfterValidator(str.lower)], "AB", "ab", "ab"),
        (Point, {"x": "1"}, {"x": 1, "y": 0.0}, Point(1)),
        (list[Leg] | None, [{"day": "2030-01-02"}], [{"day": "2030-01-02"}], [{"day": date(2030, 1, 2)}]),
        (Payment, {"from": "a"}, {"from": "a", "cents": 1, "card": "4242"}, Payment(**{"from": "a"})),
        (Open, {"name": "a", "more": 1}, {"name": "a", "more": 1}, Open(name="a", more=1)),
        (Any, {"a": [True, None]}, {"a": [True, None]}, {"a": [True, None]}),
    ],
    ids=itertools.count(),
)
async def test_the_function_gets_what_was_shown(kind, proposed, shown, received):
    got = []
    tool = to_tool(taking(kind, got))
    args = tool.validate({"value": proposed})
    assert json.dumps(args) == json.dumps({"value": shown}) == json.dumps(tool.validate(args))
    check_args(tool.schema, args)
    await tool.run(args, Context())
    assert (got, type(got[0])) == ([received], type(received))


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["1", "red", "", "nan", "1e999"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["x", "y", "1"]), inner),
    max_leaves=6,
)
KINDS = [
    int,
    float,
    Decimal,
    int | float | str,
    set[int],
    dict[int, Any],
    Point | list[Point],
    datetime,
    bytes,
]
TOOLS = [to_tool(taking(kind)) for kind in KINDS]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(JSON)
def test_any_value_is_refused_or_settles(value):
    for tool in TOOLS:
        try:
            args = tool.validate({"value": value})
        except Invalid as refusal:
            assert refusal.fields
        else:
            assert json.dumps(tool.validate(args)) == json.dumps(args, allow_nan=False)


async def test_a_default_factory_runs_before_the_review_and_not_again():
    def book(reference: str = Field(default_factory=lambda: uuid.uuid4().hex)):
        return reference

    tool = to_tool(book)
    args = tool.validate({})
    assert (await tool.run(args, Context())).value == args["reference"]


def test_a_validator_that_changes_its_value_each_time_is_refused():
    for cents in (lambda n: n * 100, lambda n, ticks=itertools.count(): next(ticks)):  # noqa: B008
        found = problems(taking(Annotated[int, AfterValidator(lambda n, f=cents: f(n))]), {"value": 5})
        assert "changes each time" in found["value"]


async def test_a_validator_that_has_changed_since_the_review_runs_nothing():
    most, got = [100], []
    tool = to_tool(taking(Annotated[int, AfterValidator(lambda n: min(n, most[0]))], got))
    args = tool.validate({"value": 50})
    most[0] = 10
    with pytest.raises(Invalid):
        await tool.run(args, Context())
    assert got == []


@pytest.mark.parametrize(
    ("kind", "value", "field", "problem"),
    [
        (int, True, "value", "not true or false"),
        (list[float], [1, False], "value.1", "not true or false"),
        (int, 1.5, "value", "integer"),
        (float, "nan", "value", "finite"),
        (int | list[int], "x", "value", "integer"),
        (list[Point], [{"x": 1, "yy": 2}], "value.0.yy", 'Did you mean "y"?'),
        (Leg, {"day": "2030-01-02", "next": {"dya": 1}}, "value.next.dya", 'Did you mean "day"?'),
        (Point | None, {}, "value.x", "required"),
        (tuple[int, int], [1], "value.1", "required"),
        (str, "\ud800", "value", "surrogate"),
        (Annotated[int, AfterValidator(lambda n: {}[n])], 1, "args", "KeyError"),
    ],
    ids=itertools.count(),
)
def test_a_bad_argument_is_refused_by_its_path(kind, value, field, problem):
    assert problem in problems(taking(kind), {"value": value})[field]


def test_a_misspelt_argument_is_reported_beside_the_one_that_is_missing():
    assert problems(taking(int), {"valeu": 1}) == {
        "value": "is required",
        "valeu": 'is not a known name. Did you mean "value"?',
    }


@pytest.mark.parametrize(
    "name",
    ["config", "self", "cls", "args", "kwargs", "schema", "model_config", "_x", "json", "__root__", "größe"],
)
async def test_a_parameter_can_have_any_name(name):
    scope = {}
    exec(f"def tool({name}: int = 1): return {name}", scope)
    assert list(to_tool(scope["tool"]).schema["properties"]) == [name]
    assert await result_of(scope["tool"], {name: "7"}) == 7


async def test_every_kind_of_parameter_is_passed_in_its_place():
    def tool(a: "int", /, b, *rest: float, c: str = None, **more: int) -> "Missing":  # noqa: F821, RUF013
        return [a, b, rest, c, more]

    args = {"a": "1", "b": "2", "rest": [3], "d": "4"}
    assert await result_of(tool, args) == [1, "2", [3.0], None, {"d": 4}]


async def test_unpacked_keywords_are_listed_one_by_one():
    def tool(**leg: Unpack[Leg]):
        return leg

    assert to_tool(tool).schema["required"] == ["day"]
    assert await result_of(tool, {"day": "2030-01-02"}) == {"day": "2030-01-02"}


async def test_defaults_that_are_not_json_or_are_secret_stay_out_of_sight():
    unset, lock, key = object(), threading.Event(), SecretStr("hunter2")

    def tool(a: int = unset, b: threading.Event = lock, c: SecretStr = key, d: float = float("inf")):
        return [a is unset, b is lock, c == key, d > 1e308]

    assert to_tool(tool).validate({}) == {}
    assert "default" not in json.dumps(to_tool(tool).schema)
    assert await result_of(tool, {}) == [True] * 4


async def test_a_default_that_json_would_turn_into_something_else_is_passed_as_it_is():
    def tool(day=date(2030, 1, 2), *, most: Annotated[int, Field(default=5)]):
        return [day.year, most]

    assert to_tool(tool).validate({}) == {"most": 5}
    assert await result_of(tool, {}) == [2030, 5]


async def test_what_a_partial_has_bound_cannot_be_seen_or_set():
    def send(to: str, *, key: threading.Event, **more):
        """Send it."""
        return [to, key]

    bound = functools.partial(send, key="secret")
    tool = to_tool(bound)
    assert (tool.name, tool.description, list(tool.schema["properties"])) == ("send", "Send it.", ["to"])
    assert "key" in problems(bound, {"to": "a", "key": "mine"})
    assert await result_of(bound, {"to": "a"}) == ["a", "secret"]


async def test_methods_callable_objects_and_decorated_functions_are_tools():
    class Doubler:
        """Doubles."""

        async def __call__(self, n: int):
            return 2 * n

        def twice(self, n: "int"):
            return 2 * n

    @functools.wraps(Doubler().__call__)
    def decorated(*args, **kwargs):
        return Doubler()(*args, **kwargs)

    assert (to_tool(Doubler()).name, to_tool(Doubler()).description) == ("Doubler", "Doubles.")
    for each in (Doubler(), Doubler().twice, decorated):
        assert await result_of(each, {"n": "2"}) == 4


async def test_the_context_is_filled_in_and_cannot_be_given():
    def tool(who: "Context | None" = None, **more):
        return who.context["customer"]

    assert to_tool(tool).schema["properties"] == {}
    assert "who" in problems(tool, {"who": {"context": {"customer": "another"}}})
    assert await result_of(tool, {}, Context(context={"customer": "c-1"})) == "c-1"


def test_descriptions_come_from_the_docstring_and_from_annotations():
    def refund(order: str, cents: Annotated[int, "In cents."], note: str = Field("", description="Why.")):
        """Refund an order.

        Args:
            order: The order's id.
        """

    tool = to_tool(refund)
    assert tool.description == "Refund an order."
    assert [each["description"] for each in tool.schema["properties"].values()] == [
        "The order's id.",
        "In cents.",
        "Why.",
    ]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (taking(threading.Event), '"value" as JSON'),
        (taking("Nowhere"), '"value" cannot be resolved'),
        (lambda: 1, "lambda"),
        ("shop:refund", "not a tool"),
    ],
)
def test_what_cannot_be_a_tool_is_an_error_at_load(spec, message):
    with pytest.raises(ConfigError, match=message):
        to_tool(spec)


async def test_sync_tools_overlap_and_see_the_callers_context_variables():
    everyone = threading.Barrier(256, timeout=120)
    request = contextvars.ContextVar("request")
    request.set("r-1")

    def meet():
        everyone.wait()
        return request.get()

    tool = to_tool(meet)
    results = await asyncio.gather(*(tool.run({}, Context()) for _ in range(256)))
    assert {each.value for each in results} == {"r-1"}


@pytest.mark.parametrize(
    "raised", [SystemExit(2), StopIteration(), KeyboardInterrupt(), asyncio.CancelledError(), BaseException()]
)
async def test_nothing_that_a_tool_raises_stops_the_process(raised):
    def tool():
        raise raised

    with pytest.raises(RuntimeError, match=r"It (called|raised)"):
        await result_of(tool, {})


async def test_a_generator_is_run_to_its_end_and_its_error_is_the_tools():
    async def pages():
        yield 1
        yield 2

    def breaks():
        yield 1
        raise UnknownOutcome("The line went dead.")

    def endless():
        return itertools.count()

    assert await result_of(pages, {}) == [1, 2]
    assert (await result_of(endless, {}))[-1].startswith("[cut")
    with pytest.raises(UnknownOutcome):
        await result_of(breaks, {})


async def test_a_tool_cannot_change_the_arguments_on_record():
    def tool(items: list):
        items.clear()

    args = {"items": [1]}
    await to_tool(tool).run(args, Context())
    assert args == {"items": [1]}
