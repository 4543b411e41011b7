import dataclasses
import itertools
import json
from datetime import date
from decimal import Decimal
from enum import IntEnum
from typing import Any

import pytest
from pydantic import BaseModel, SecretStr

from sayso.limits import RESULT_SIZE, check_json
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
        lambda: [10**3999] * 5_000,
        lambda: nested(5_000),
        itertools.count,
    ],
)
def test_a_result_past_a_limit_is_cut_and_says_so(make):
    plain = to_json(make())
    check_json(plain, "result", RESULT_SIZE)
    assert "[cut: " in json.dumps(plain)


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
