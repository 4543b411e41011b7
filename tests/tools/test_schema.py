import pytest

from sayso import Invalid
from sayso.tools.decimals import keep_digits
from sayso.tools.schema import check_args, convert_args

FLIGHT = {
    "type": "object",
    "properties": {"date": {"type": "string"}, "seats": {"type": "integer", "default": 1}},
}
BOOKING = {
    "type": "object",
    "$defs": {"Flight": FLIGHT | {"required": ["date"]}},
    "properties": {
        "flights": {"type": "array", "items": {"$ref": "#/$defs/Flight"}},
        "back": {"anyOf": [{"$ref": "#/$defs/Flight"}, {"type": "null"}], "default": None},
        "labels": {"type": "object"},
        "by_city": {"type": "object", "additionalProperties": FLIGHT},
        "note": {"type": "string", "default": None},
    },
}


def problems(schema, args):
    with pytest.raises(Invalid) as refusal:
        check_args(schema, args)
    return refusal.value.fields


def test_defaults_are_filled_in_at_every_depth_unless_their_own_schema_refuses_them():
    args = {"flights": [{"date": "1 May"}], "labels": {"any": "key"}}
    checked = check_args(BOOKING, args)
    assert checked == {"flights": [{"date": "1 May", "seats": 1}], "labels": {"any": "key"}, "back": None}
    assert check_args(BOOKING, checked) == checked
    assert args["flights"] == [{"date": "1 May"}]


@pytest.mark.parametrize(
    ("args", "field", "problem"),
    [
        ({"flights": [{"date": 1}]}, "flights.0.date", "not of type 'string'"),
        ({"flights": [{}]}, "flights.0.date", "is required"),
        ({"flights": [{"date": "", "seats": True}]}, "flights.0.seats", "integer"),
        ({"flihgts": []}, "flihgts", 'Did you mean "flights"?'),
        ({"back": {"date": "", "seat": 2}}, "back.seat", 'Did you mean "seats"?'),
        ({"by_city": {"Oslo": {"dates": ""}}}, "by_city.Oslo.dates", 'Did you mean "date"?'),
        ([], "args", "object"),
    ],
)
def test_a_problem_is_named_by_its_path(args, field, problem):
    assert problem in problems(BOOKING, args)[field]


@pytest.mark.parametrize(
    "more",
    [
        {"additionalProperties": True},
        {"patternProperties": {"^x": {}}},
        {"allOf": [{"properties": {"x": {}}}]},
    ],
)
def test_other_keys_pass_where_the_schema_says_so(more):
    assert check_args({"properties": {"a": {}}} | more, {"x": 1}) == {"x": 1}


def test_a_tool_without_arguments_takes_none():
    assert "x" in problems({"type": "object", "properties": {}}, {"x": 1})


def test_each_alternative_has_its_own_keys():
    shape = {"oneOf": [{"properties": {name: {}}, "required": [name]} for name in ("radius", "side")]}
    assert check_args(shape, {"side": 1}) == {"side": 1}
    assert "sides" in problems(shape, {"side": 1, "sides": 4})


def test_an_older_draft_is_read_by_its_own_rules():
    pair = {"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"at": {"items": [FLIGHT]}}}
    assert check_args(pair, {"at": [{}]}) == {"at": [{"seats": 1}]}


def test_a_pattern_in_javascript_syntax_is_left_to_the_server():
    schema = {"properties": {"name": {"pattern": r"^\p{L}+$"}, "id": {"pattern": "^[0-9]+$"}}}
    assert list(problems(schema, {"name": "é", "id": "x"})) == ["id"]


def test_a_reference_to_another_document_is_not_followed(tmp_path):
    other = tmp_path / "other.json"
    other.write_text("{}")
    with pytest.raises(Invalid, match="schema cannot be used"):
        check_args({"properties": {"a": {"$ref": other.as_uri()}}}, {"a": 1})


@pytest.mark.parametrize("schema", [{"$ref": "#"}, {"type": "nonsense"}, {"properties": 3}])
def test_a_broken_schema_refuses_the_call(schema):
    with pytest.raises(Invalid, match="schema cannot be used"):
        check_args(schema, {"a": 1})


def test_a_refusal_stays_short_however_much_is_wrong():
    with pytest.raises(Invalid) as refusal:
        check_args(BOOKING, {"flights": "x" * 500_000} | {f"key{n}": n for n in range(10_000)})
    assert len(refusal.value.message) < 5_000


@pytest.mark.parametrize(
    ("field", "good", "bad"),
    [
        ({"type": "string", "nullable": True}, [None, "a"], [1]),
        ({"type": "string", "x-nullable": True, "enum": ["a"]}, [None, "a"], ["b"]),
        ({"allOf": [{"$ref": "#/$defs/Flight"}], "nullable": True}, [None], [{"date": None}]),
        ({"oneOf": [{"type": "integer"}, {"type": "boolean"}], "nullable": True}, [None, 1], ["a"]),
        ({"type": "string", "nullable": False}, ["a"], [None]),
        ({"minimum": 0, "exclusiveMinimum": True}, [0.5], [0]),
        ({"minimum": -5, "exclusiveMinimum": False}, [-5, 0], [-6]),
        ({"maximum": 10, "exclusiveMaximum": True}, [9.5], [10]),
        ({"minimum": 1, "exclusiveMaximum": 3}, [1, 2.5], [0, 3]),
        ({"type": "object", "required": True}, [{}], [1]),
        ({"type": "file"}, ["bytes"], []),
    ],
)
@pytest.mark.parametrize("dialect", [{}, {"$schema": "http://json-schema.org/draft-07/schema#"}])
def test_a_schema_that_was_made_from_openapi_means_what_it_meant_there(dialect, field, good, bad):
    schema = dialect | {"$defs": {"Flight": FLIGHT}, "properties": {"it": field}}
    assert [check_args(schema, {"it": each})["it"] for each in good] == good
    assert all(problems(schema, {"it": each}) for each in bad)


@pytest.mark.parametrize(
    ("field", "sent", "meant"),
    [
        ({"type": "integer"}, " 5", 5),
        ({"type": "number"}, "0.5", 0.5),
        ({"type": "number"}, "12345678901234567891", 12345678901234567891),
        ({"type": ["boolean", "null"]}, "False", False),
        ({"type": "integer", "nullable": True}, "null", None),
        ({"enum": [1, 2]}, "2", 2),
        ({"anyOf": [{"$ref": "#/$defs/Flight"}, {"type": "null"}]}, '{"seats": "2"}', {"seats": 2}),
        ({"type": "array", "items": {"type": "integer"}}, '[1, "2"]', [1, 2]),
        ({"type": ["integer", "string"]}, "007", "007"),
        ({}, "[1]", "[1]"),
    ],
)
def test_a_value_that_is_sent_as_text_is_converted_only_where_text_has_no_place(field, sent, meant):
    schema = {"$defs": {"Flight": FLIGHT}, "properties": {"it": field, "count": {"type": "integer"}}}
    converted = convert_args(schema, {"it": sent, "count": "1"})
    assert repr(converted) == repr({"it": meant, "count": 1})
    assert convert_args(schema, converted) == converted


@pytest.mark.parametrize(
    ("kind", "sent"),
    [("integer", "1.5"), ("number", "NaN"), ("object", "[]"), ("array", "[NaN]"), ("array", "[" * 100_000)],
    ids=range(5),
)
def test_text_that_does_not_spell_the_wanted_value_is_refused(kind, sent):
    with pytest.raises(Invalid, match="it"):
        convert_args({"properties": {"it": {"type": kind}}}, {"it": sent})


@pytest.mark.parametrize("dialect", [{}, {"$schema": "https://json-schema.org/draft/2020-12/schema"}])
def test_no_pattern_can_hang_the_check(dialect):
    slow, text = "^(a+)+$", "a" * 100 + "!"
    assert "it" in problems({"properties": {"it": dialect | {"pattern": slow}}}, {"it": text})
    for rest in ("additionalProperties", "unevaluatedProperties"):
        schema = dialect | {"patternProperties": {slow: {"type": "integer"}}, rest: False}
        assert list(problems(schema, {text: 1})) == [text]
        assert list(problems(schema, {"a": 1, "aa": "two"})) == ["aa"]
    for pattern in ("^(?=a)(a+)+$", "((a{1000}){1000}){1000}"):
        assert check_args({"properties": {"it": {"pattern": pattern}}}, {"it": text})


def fanning_out(word):
    """Each definition refers twice to the next, so that checking a value takes 2**40 steps."""
    levels = {f"d{n}": {word: [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
    return {"$defs": levels | {"d40": {"minimum": 5}}, "properties": {"it": {"$ref": "#/$defs/d0"}}}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (fanning_out("allOf"), 7),
        (fanning_out("allOf"), {}),
        (fanning_out("anyOf"), 1),
        (
            {"properties": {"it": {"patternProperties": {rf"\w{{20}}{n}": {} for n in range(20_000)}}}},
            {"a": 1},
        ),
    ],
    ids=["number", "object", "alternatives", "patterns"],
)
def test_a_schema_that_takes_too_long_to_check_is_refused(monkeypatch, schema, value):
    monkeypatch.setattr("sayso.tools.dialect.SCHEMA_SECONDS", 0.02)
    with pytest.raises(Invalid, match="takes too long"):
        convert_args(schema, keep_digits({"it": value}, schema))


def test_unique_items_are_checked_without_comparing_every_pair():
    schema = {"properties": {"it": {"uniqueItems": True}}}
    for distinct in ([{"id": n} for n in range(20_000)], [1, True, "1", [1], [True], 0, False, None, [], {}]):
        assert check_args(schema, {"it": distinct})
    for repeated in ([1, 1.0], [{"a": 1, "b": [2]}, {"b": [2.0], "a": 1}]):
        assert "non-unique" in problems(schema, {"it": repeated})["it"]
