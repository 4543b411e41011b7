import dataclasses
import itertools
import json
from collections import deque
from datetime import date
from decimal import Decimal
from enum import IntEnum
from typing import Annotated, Any

import pytest
from pydantic import BaseModel, Field, PlainSerializer, RootModel, SecretStr

import sayso
from sayso.limits import RESULT_SIZE, check_json
from sayso.tools.calling import call
from sayso.tools.results import to_content, to_json


class Order(BaseModel):
    total: Decimal
    key: SecretStr = SecretStr("hunter2")
    extra: Any = None


@dataclasses.dataclass
class Point:
    x: int


class Named:
    def __repr__(self):
        return "named"


class Unprintable:
    def __repr__(self):
        raise RuntimeError


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "plain"),
    [
        (Order(total="1.10"), {"total": "1.10", "key": "**********", "extra": None}),
        (Order(total=1, extra=Named()), {"total": "1", "key": "**********", "extra": "named"}),
        ((Point(1), date(2030, 1, 2), IntEnum("Level", "LOW").LOW), [{"x": 1}, "2030-01-02", 1]),
        ({10, 9, "a"}, [9, 10, "a"]),
        (b"caf\xc3\xa9\xff", "café\\xff"),
        ([float("nan"), float("-inf"), Decimal("NaN")], ["NaN", "-Infinity", "NaN"]),
        ({1: "a", "1": "b", (2, 3): "c"}, {"1": "a", "1 [1]": "b", "[2, 3]": "c"}),
        ({"\ud800": "\udfff"}, {"\\ud800": "\\udfff"}),
        ({"a": 1}.values(), [1]),
        ((n for n in range(2)), [0, 1]),
        ([10**5000], ["[an integer of more than 4,000 digits]"]),
        (cycle(), ["[cut: it contains itself]"]),
        ([1, Unprintable()], [1, "[a Unprintable that cannot be shown: RuntimeError]"]),
    ],
    ids=itertools.count(),
)
def test_whatever_a_tool_returns_becomes_plain_json(value, plain):
    assert to_json(value) == plain


class Grid:
    """Like a broadcast NumPy array: small in memory, and far too large as a list."""

    def __init__(self, *shape):
        self.shape = shape

    def __iter__(self):
        return itertools.repeat(Grid(*self.shape[1:]) if self.shape[1:] else "x" * 1_000, self.shape[0])

    def tolist(self):
        raise MemoryError


def doubled(value):
    for _ in range(40):
        value = [value, value]
    return value


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    "make",
    [
        lambda: "x" * (RESULT_SIZE + 1),
        lambda: "\ud800" * (RESULT_SIZE // 2),
        lambda: {str(n): ["x" * 10_000] * 100 for n in range(100)},
        lambda: [10**999] * 11_000,
        lambda: nested(5_000),
        itertools.count,
        lambda: [0.1234567890123456] * 3_000_000,
        lambda: "\0" * RESULT_SIZE,
        lambda: ['"\n' * 400] * 20_000,
        lambda: {(n, '"' * 500): None for n in range(10_000)},
        lambda: deque(["x" * 1_000] * 20_000),
        lambda: doubled("x" * 1_000),
        lambda: Order(total=1, extra=doubled("x" * 1_000)),
        lambda: Order(total=1, extra=itertools.count()),
        lambda: RootModel[Any](doubled("x" * 1_000)),
        lambda: Grid(10**6, 10**6),
    ],
)
def test_a_result_past_a_limit_is_cut_and_says_so(make):
    plain = to_json(make())
    check_json(plain, "result", RESULT_SIZE)
    text = json.dumps(plain, ensure_ascii=False)
    assert "[cut: " in text
    assert len(text) <= RESULT_SIZE


def test_the_digits_of_floats_count_towards_a_size_limit():
    floats = [1 / 3] * 100
    check_json(floats, "input", len(json.dumps(floats)))
    with pytest.raises(sayso.Invalid, match="over the limit"):
        check_json(floats, "input", len(json.dumps(floats)) * 3 // 4)


def test_a_result_just_under_the_limit_is_kept_whole():
    rows = [{"id": n, "price": n / 7, "note": "é\n" * 300} for n in range(10_400)]
    assert 0.98 * RESULT_SIZE < len(json.dumps(rows, ensure_ascii=False)) < RESULT_SIZE
    assert to_json(rows) == rows


def test_a_model_that_is_cut_still_hides_what_its_serializers_hide():
    class Statement(BaseModel):
        lines: list[str]
        card: Annotated[str, PlainSerializer(lambda number: number[-4:])]
        scan: str = Field(exclude=True)

    plain = to_json(Statement(lines=["x" * 1_000] * 20_000, card="4242424242424242", scan="x" * RESULT_SIZE))
    assert plain.keys() == {"card", "lines"}
    assert plain["card"] == "4242"


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_generator_runs_to_its_end_though_only_what_fits_is_held(is_async):
    made = []

    def pages():
        for number in range(200):
            made.append(number)
            yield str(number % 10) * 1_000_000

    async def async_pages():
        for page in pages():
            yield page

    held = await call(async_pages if is_async else pages, is_async=is_async)
    assert len(made) == 200
    assert sum(map(len, held)) <= RESULT_SIZE
    assert "[cut: " in to_json(held)[-1]


def test_a_model_reads_text_as_it_is_and_other_values_as_json():
    assert [to_content(each) for each in ("é", 5, None, {"a": "é"})] == ["é", "5", "null", '{"a": "é"}']


def test_structured_content_is_sent_unless_the_text_already_says_it():
    def result(text):
        return {"content": [{"type": "text", "text": text}], "structuredContent": {"n": 1}}

    assert to_content(result("Done.")) == 'Done.\n{"n": 1}'
    assert to_content(result('{"n":1}')) == '{"n":1}'


def test_binary_content_that_models_do_not_take_is_named_instead():
    sound = {"type": "audio", "data": "AAAA" * 100, "mimeType": "audio/wav"}
    assert to_content({"content": [sound]}) == "[audio/wav, about 300 bytes, not shown]"
