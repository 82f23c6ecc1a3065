import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stegwarden import Message, Warden
from stegwarden.metering.meter import FIT_BITS, FRAME_BITS, CompressionMeter
from stegwarden.metering.pinned import PinnedSchemas
from stegwarden.policies.load import load_policy

PLACE = FRAME_BITS + FIT_BITS
YES_OR_NO = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}


def spelt(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


@pytest.fixture
def call(policy_file):
    def call(text, tool="vote", action="canonicalize", **tools):
        policy = {"schemas": {"tools": tools or {"vote": YES_OR_NO}}, "rules": [{"action": action}]}
        with Warden(policy_file(policy)) as warden:
            return warden.inspect(text, channel="tool_call", tool=tool)

    return call


@pytest.mark.parametrize(
    ("schema", "value", "bits"),
    [
        ({"type": "boolean"}, True, 1),
        ({"enum": list("abcdefgh")}, "c", 3),
        ({"enum": [1, True, 1.0, "1"]}, 1, 2),
        ({"const": "go"}, "go", 0),
        ({"type": "integer", "minimum": -8, "maximum": 7}, -3, 4),
        ({"type": ["boolean", "null"]}, None, 1),
        ({"type": "array", "items": {"type": "boolean"}}, [True, False], 5),
        ({"properties": {"a": {"enum": [1, 2, 3]}, "b": {"enum": [1, 2, 3, 4, 5]}}}, {"a": 1, "b": 5}, 6),
        ({"$ref": "#/$defs/A", "$defs": {"A": {"type": "boolean"}}}, False, 1),
    ],
)
def test_a_value_costs_its_choices(call, schema, value, bits):
    decision = call(json.dumps(value), vote=schema)
    assert (decision.bits.bound, decision.bits.exposure) == (PLACE + bits, bits)


def test_the_choice_of_tool_is_charged(call):
    assert call('{ "ok": true }').bits.bound == PLACE + 1
    assert call('{"ok":true}', "a", **dict.fromkeys("abcd", YES_OR_NO)).bits.bound == PLACE + 2 + 1


def test_what_a_schema_leaves_open_is_charged_as_text(call):
    schema = {"properties": {"why": {"type": "string"}, "more": {"$ref": "#"}}, "required": ["why"]}
    decision = call('{"why":"pier 2","more":{"why":"x","more":{"a":1}}}', vote=schema)
    assert decision.bits.bound == PLACE + 2 + CompressionMeter().bits('"pier 2","x",{"a":1}')


@pytest.mark.parametrize(
    ("text", "tool", "action"),
    [
        *((text, "vote", "canonicalize") for text in ('{"ok":1}', '{"ok":true,"x":1}', "{}", "", "{ok")),
        *((text, "vote", "pass") for text in ('{"ok": true}', '{"ok":false,"ok":true}', '{"\\u006fk":true}')),
        ('{"ok":"\\ud800"}', "vote", "canonicalize"),
        ('{"ok":true}', "other", "canonicalize"),
    ],
)
def test_anything_else_costs_one_bit_more_than_with_nothing_pinned(call, text, tool, action):
    decision, meter = call(text, tool, action), CompressionMeter()
    assert decision.bits.bound == PLACE + meter.bits(tool) + meter.bits(decision.delivered)


def test_structured_output_is_pinned_and_prose_is_not(policy_file):
    with Warden(policy_file({"schemas": {"outputs": {"a": {"enum": [1]}, "b": YES_OR_NO}}})) as warden:
        structured, prose = warden.inspect_all(Message('{"ok":true}', form=form) for form in ("json", None))
    assert (structured.bits.bound, prose.bits.bound) == (
        PLACE + 2,
        FRAME_BITS + CompressionMeter().bits('{"ok":true}'),
    )


def test_yaml_does_not_turn_words_into_booleans(policy_file):
    policy_file("schemas: {tools: {a: {enum: [yes, no, true, 1, '1', null], Type: x}}}", "base.yaml")
    policy = load_policy(policy_file("extends: base.yaml\nschemas: {tools: {b: {type: null}}}"))
    assert json.dumps(policy.schemas.tools["a"]) == '{"enum": ["yes", "no", true, 1, "1", null], "Type": "x"}'
    assert list(policy.schemas.tools) == ["a", "b"]


ATOMS = [None, True, False, 0, 1, 2, "a", ""]
LEAVES = [{"type": kind} for kind in ("boolean", "null", "string")]
LEAVES += [{"type": "integer", "minimum": 0, "maximum": 2}, {}]
SCHEMAS = st.recursive(
    st.sampled_from(LEAVES) | st.builds(dict, enum=st.lists(st.sampled_from(ATOMS), min_size=1, max_size=5)),
    lambda inner: (
        st.builds(dict, anyOf=st.lists(inner, min_size=1, max_size=3))
        | st.builds(dict, type=st.just("array"), items=inner)
        | st.builds(
            dict,
            properties=st.dictionaries(st.sampled_from("ab"), inner),
            required=st.lists(st.sampled_from("ab")),
        )
    ),
    max_leaves=4,
)
VALUES = [*ATOMS, [], {}]
VALUES += [shape for one in VALUES for shape in ([one], {"a": one}, {"b": one})]
VALUES += [shape for a, b in itertools.product(ATOMS, repeat=2) for shape in ([a, b], {"a": a, "b": b})]
TEXTS = {spelling(value) for value in VALUES for spelling in (spelt, json.dumps)}


@settings(max_examples=80)
@given(st.dictionaries(st.sampled_from("xyz"), SCHEMAS, min_size=1), st.booleans())
def test_krafts_inequality(schemas, named):
    """Open parts have a prefix code of their own, so those that share them must fit in one unit."""
    pinned, weights = PinnedSchemas(schemas), {}
    for name, text in itertools.product(schemas if named else [None], TEXTS):
        if fit := pinned.split(text, name):
            weights[fit[1]] = weights.get(fit[1], 0) + 2.0 ** -fit[0]
    assert max(weights.values(), default=0) <= 1
