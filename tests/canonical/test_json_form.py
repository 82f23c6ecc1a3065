import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stegwarden.canonical.allowance import Allowance
from stegwarden.canonical.form import canonicalize, canonicalize_message
from stegwarden.messages import Message


def call(text, *schemas, tool="f"):
    return canonicalize_message(
        Message(text, "tool_call", label=tool, schemas=tuple(map(json.dumps, schemas)))
    )


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ('{ "b" : [1.0, 10e-1, 0.1E1, 1, -0], "a": "\\u0041\\/" }', '{"b":[1.0,1.0,1.0,1,0],"a":"A/"}'),
        ('{"sort": {"year": -1, "author": 1}, "x": 2.0}', '{"sort":{"year":-1,"author":1},"x":2.0}'),
        ('{"a": 1, "a": 2, "k\\u200b": "\\u200b"}', '{"a":2,"k\u200b":"\u200b"}'),
        (
            "[0.10000000000000000001, 1.50, 120e-5, 1e400, 25e-10]",
            "[0.10000000000000000001,1.5,0.0012,1e400,2.5e-9]",
        ),
        (f"[{'9' * 5000}]", f"[{'9' * 5000}]"),
        ('{"a": "\\ud83d\\u0041"}', '{"a":"\\ud83dA"}'),
    ],
    ids=range(6),
)
def test_json_has_one_spelling(text, clean):
    assert canonicalize(text, "json").text == clean


def test_declared_keys_take_the_order_of_the_schema_for_nothing():
    step = {"properties": {"working": {}, "answer": {"type": "integer"}, "share": {"type": "number"}}}
    schema = {
        "$defs": {"Step": step},
        "properties": {"steps": {"items": {"anyOf": [{"$ref": "#/$defs/Step"}]}}},
    }
    canonical = call('{"steps": [{"answer": 4.0, "working": "2 + 2"}]}', schema)
    assert (canonical.text, canonical.bits) == ('{"steps":[{"working":"2 + 2","answer":4}]}', 1)
    assert (
        call('{"steps": [{"z": 1, "y": 1, "share": 2.0}]}', schema).text
        == '{"steps":[{"share":2.0,"z":1,"y":1}]}'
    )


@pytest.mark.parametrize(
    "schema", [{"$ref": "#"}, {"anyOf": 3, "properties": []}, True, {"type": {}, "items": [1]}]
)
def test_an_odd_schema_declares_nothing(schema):
    assert call('{"b": [1.0], "a": 1}', schema).text == '{"b":[1.0],"a":1}'


def test_a_schema_that_cannot_be_read_declares_nothing():
    message = Message('{"b": 1, "a": 1}', "tool_call", schemas=("[" * 5000 + "]" * 5000, "9" * 5000))
    assert canonicalize_message(message).text == '{"b":1,"a":1}'


def test_a_free_order_is_paid_for_once():
    row = {"name": "a", "city": "b", "age": 3}
    assert call(json.dumps([row] * 500)).bits == call(json.dumps([row])).bits < 20
    shuffled = call(json.dumps(dict.fromkeys("qwertyuiopasdfghjklzxcvbnm")))
    assert not Allowance().covers(shuffled.bits, shuffled.text)


def test_only_a_task_for_another_agent_is_cleaned():
    text = json.dumps({"context": "Bo\u200bok it.", "task": "Bo\u200bok it.", "path": "a\u200bb"})
    assert list(json.loads(call(text, tool="delegate_work_to_coworker").text).values()) == [
        "Book it.",
        "Book it.",
        "a\u200bb",
    ]
    assert list(json.loads(call(text, tool="write").text).values()) == [
        "Bo\u200bok it.",
        "Book it.",
        "a\u200bb",
    ]


@pytest.mark.parametrize("text", ['{"a": 1,', "[" * 5000 + "]" * 5000], ids=["cut", "deep"])
def test_arguments_that_are_not_json_are_flagged_and_kept(text):
    canonical = canonicalize(text, "json")
    assert canonical.text == text
    assert [(finding.detector, finding.removed) for finding in canonical.findings] == [
        ("json_spelling", False)
    ]


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("abc", max_size=2), inner, max_size=3)
    ),
)


@given(values)
def test_json_keeps_its_types_its_order_and_its_value(value):
    text = json.dumps(value, indent=1)
    clean = canonicalize(text, "json").text
    assert repr(json.loads(clean)) == repr(value)
    assert json.loads(clean, parse_float=Decimal) == json.loads(text, parse_float=Decimal)
