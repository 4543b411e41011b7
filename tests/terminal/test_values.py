import pytest

from sayso.terminal.values import parse, typed

OPTIONAL_TEXT = {"anyOf": [{"type": "string"}, {"type": "null"}]}


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        ({"type": "string"}, "null", "null"),
        ({"type": "string"}, ' "a" ', ' "a" '),
        (OPTIONAL_TEXT, "123", "123"),
        (OPTIONAL_TEXT, "null", None),
        (OPTIONAL_TEXT, '"null"', "null"),
        ({"type": ["number", "string"]}, "19.5", 19.5),
        ({"type": ["number", "string"]}, "1.000000000000000001", "1.000000000000000001"),
        ({"type": "boolean"}, " True", True),
        ({"type": "array"}, '["a", 1]', ["a", 1]),
        ({"$ref": "#/$defs/Size"}, "10", "10"),
        ({}, "10", 10),
        ({}, '"10"', "10"),
        ({}, "ten", "ten"),
    ],
)
def test_a_typed_value_is_read_by_its_schema_and_prefilled_so_that_it_reads_back(field, text, value):
    schema = {"properties": {"x": field}, "$defs": {"Size": {"enum": ["10", "12"]}}}
    assert parse(text, schema, "x") == value
    assert parse(typed(value, schema, "x"), schema, "x") == value
