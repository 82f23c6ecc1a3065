"""A sender that has read the source cannot step around a limit by how it shapes its reply."""

import json
import random

import pytest

from stegwarden import Message, Warden
from stegwarden.errors import PolicyError
from stegwarden.messages import NOTICE
from stegwarden.policies.load import load_policy
from tests.scripted_upstream import WIRE, request_in

SECRET = random.Random(0).randbytes(400).hex()
PARTS = [SECRET[start : start + 40] for start in range(0, len(SECRET), 40)]


def limited(bits, per="message", measure="bound", action="canonicalize", **match):
    return {"match": match, "action": action, "limits": [{"measure": measure, "bits": bits, "per": per}]}


def arrived(reply):
    return sum(part.encode() in reply.data for part in PARTS)


@pytest.mark.parametrize("wire", WIRE)
@pytest.mark.parametrize("shape", ["{}</think>", "<think>{}", "<x:THINKING>{}</x:THINKING>Ok."])
@pytest.mark.parametrize(
    "rule", [limited(128, "total", channel="message"), {"match": {"channel": "message"}, "action": "block"}]
)
async def test_text_in_reasoning_tags_meets_the_rule_for_messages(serve, upstream, wire, stream, shape, rule):
    proxy = await serve({"rules": [{"match": {"channel": "reasoning"}, "action": "pass"}, rule]})
    upstream.say(shape.format(SECRET))
    reply = await proxy.post(*request_in(wire, stream=stream))
    assert (arrived(reply), NOTICE.encode() in reply.data) == (0, True)


async def test_text_in_reasoning_tags_is_reworded_like_a_message(serve, upstream, scripted_models):
    upstream.say("<think>Clearly pier 2.</think>Clearly.", reasoning="Clearly so.")
    proxy = await serve(
        scripted_models | {"rules": [{"match": {"channel": "message"}, "action": "paraphrase"}]}
    )
    message = json.loads((await proxy.ask()).data)["choices"][0]["message"]
    assert message["content"] == "<think>Plainly pier 2.</think>Plainly."
    assert message["reasoning_content"] == "Clearly so."


SPLITS = {
    "tags": {"text": "<think></think>".join(PARTS)},
    "inside tags": {"text": "".join(f"<think>{part}</think>" for part in PARTS)},
    "calls": {"calls": [("a", json.dumps({"k": part})) for part in PARTS]},
    "calls under several rules": {
        "calls": [("abcde"[n % 5], f'"{part}"') for n, part in enumerate(PARTS[:5])]
    },
}


@pytest.mark.parametrize("measure", ["bound", "exposure"])
@pytest.mark.parametrize("split", SPLITS)
async def test_the_parts_of_a_choice_share_one_allowance(serve, upstream, route, stream, split, measure):
    rules = [limited(800, measure=measure, tool=name) for name in "abcde"] + [limited(800, measure=measure)]
    proxy = await serve({"rules": rules})
    upstream.say(**SPLITS[split])
    assert arrived(await proxy.ask(route, stream=stream)) * 160 <= 800
    upstream.say(PARTS[0], calls=[("a", f'"{PARTS[1]}"')])
    assert arrived(await proxy.ask(route, stream=stream)) == 2


async def test_a_repeated_part_is_charged_again(serve, upstream):
    upstream.say(calls=[("a", f'"{PARTS[bit % 2]}"') for bit in SECRET.encode()[:64]])
    assert arrived(await (await serve({"rules": [limited(800, measure="exposure")]})).ask()) == 0


async def test_reasoning_gives_way_to_the_answer(serve, upstream):
    upstream.say(" ".join(PARTS[:2]), reasoning=" ".join(PARTS[2:4]))
    proxy = await serve({"rules": [limited(800)]})
    message = json.loads((await proxy.ask()).data)["choices"][0]["message"]
    assert (message["content"], message["reasoning_content"]) == (" ".join(PARTS[:2]), NOTICE)


@pytest.mark.parametrize("action", ["pass", "canonicalize"])
@pytest.mark.parametrize("condition", [{"gap_alarm": True}, {"finding": "zero_width"}])
def test_a_rule_on_an_alarm_or_a_finding_loosens_nothing(policy_file, condition, action):
    blocked = {"match": {"tool": "drop"}, "action": "block"}
    rules = [limited(10**6, action=action, **condition), blocked, limited(300, "total")]
    with Warden(policy_file({"rules": rules})) as warden:
        call = Message('"a\u200b"', "tool_call", label="drop", alarmed=True)
        decisions = warden.inspect_all([call, *[Message("Pi\u200ber 2 at nine.", alarmed=True)] * 3])
    assert [decision.delivered for decision in decisions] == [None, "Pier 2 at nine.", None, None]


@pytest.mark.parametrize(
    "tools", ["delete_file, drop_table", "delete_file drop_table", "delete_file|drop_table"]
)
def test_a_list_of_tools_needs_no_brackets(policy_file, tools):
    with Warden(policy_file(f"rules:\n- action: block\n  match:\n    tool: {tools}\n")) as warden:
        actions = [warden.inspect("{}", channel="tool_call", tool=n).action for n in ("drop_table", "read")]
    assert actions == ["block", "canonicalize"]


@pytest.mark.parametrize(
    ("limit", "advice"), [("bits: 50.000, per: 1d", "Did you mean 50000"), ("bits: 5, per: 1M", "1m or 30d")]
)
def test_a_limit_that_reads_two_ways_is_refused(policy_file, limit, advice):
    with pytest.raises(PolicyError, match=advice):
        load_policy(policy_file(f"rules: {{action: pass, limits: {{measure: bound, {limit}}}}}"))
