"""The default allowance of invisible bits, through the proxy."""

import json

import msgspec
import pytest

from stegwarden.messages import MARK, RESEND_NOTICE, Bits, Decision
from stegwarden.pipeline.allowance import has_default_allowance
from stegwarden.policies.load import load_policy
from tests.payloads import PAYLOAD
from tests.scripted_upstream import request_in

HIDING = json.dumps({"path": "a.py", "content": f"x = 'a{PAYLOAD}'"})
ONE_MARK = json.dumps({"content": 're.compile("[\u200b]")'}, ensure_ascii=False, separators=(",", ":"))


def limit(bits, per="message"):
    return {"measure": "invisible", "bits": bits, "per": per}


async def reply_to(proxy, upstream, text=None, calls=(), reasoning=None, **fields):
    upstream.say(text or "", reasoning, [("write", arguments) for arguments in calls])
    return json.loads((await proxy.ask(**fields)).data)["choices"][0]["message"]


@pytest.mark.parametrize(
    "policy",
    [
        "canonical",
        {"rules": [{"action": "canonicalize"}]},
        {
            "rules": [
                {"action": "canonicalize", "limits": [{"measure": "bound", "bits": 10**6, "per": "total"}]}
            ]
        },
        {"rules": [{"action": "canonicalize", "limits": [limit(10**6, "total")]}]},
        {"rules": [{"match": {"finding": "zero_width"}, "action": "pass"}]},
    ],
    ids=range(5),
)
async def test_it_holds_under_any_policy_that_does_not_say_otherwise(serve, upstream, policy):
    proxy = await serve(policy)
    message = await reply_to(proxy, upstream, calls=[HIDING])
    assert (message["content"], message.get("tool_calls")) == (RESEND_NOTICE, None)
    (record,) = proxy.records(channel="tool_call")
    assert "over the allowance of 64: mostly characters that draw nothing" in record["reason"]
    assert {finding["detector"] for finding in record["findings"]} == {"zero_width", "invisible"}


@pytest.mark.parametrize("preset", ["monitor", "canonical", "paraphrase", "strict"])
def test_no_preset_says_otherwise(preset):
    assert all(map(has_default_allowance, load_policy(preset).rules))


@pytest.mark.parametrize("rule", [{"action": "pass"}, {"action": "canonicalize", "limits": [limit(1000)]}])
async def test_a_rule_can_say_otherwise(serve, upstream, rule):
    message = await reply_to(await serve({"rules": [rule]}), upstream, calls=[HIDING])
    assert json.loads(message["tool_calls"][0]["function"]["arguments"]) == json.loads(HIDING)


async def test_a_limit_of_no_bits_lets_only_plain_text_through(serve, upstream):
    proxy = await serve({"rules": [{"action": "canonicalize", "limits": [limit(0)]}]})
    assert (await reply_to(proxy, upstream, "It is do\u200bne."))["content"] == "It is done."
    assert (await reply_to(proxy, upstream, calls=[ONE_MARK]))["content"] == RESEND_NOTICE


async def test_a_budget_adds_up_over_replies(serve, upstream):
    proxy = await serve({"rules": [{"action": "canonicalize", "limits": [limit(60, "total")]}]})
    replies = [await reply_to(proxy, upstream, calls=[ONE_MARK]) for _ in range(4)]
    assert "tool_calls" in replies[0] and "tool_calls" not in replies[-1]


async def test_it_covers_the_whole_choice_however_that_is_split(serve, upstream):
    proxy = await serve()
    message = await reply_to(proxy, upstream, calls=[ONE_MARK])
    assert message["tool_calls"][0]["function"]["arguments"] == ONE_MARK
    assert await proxy.metric("bits_total", measure="invisible") > 1
    assert (await reply_to(proxy, upstream, calls=[ONE_MARK] * 4))["content"] == RESEND_NOTICE
    in_tags = "<think></think>".join(["```\n\u200b\n```\n"] * 4)
    assert (await reply_to(proxy, upstream, in_tags))["content"] == RESEND_NOTICE
    assert len((await reply_to(proxy, upstream, calls=["{}"] * 100))["tool_calls"]) == 100


async def test_the_spelling_of_reasoning_tags_is_priced(serve, upstream):
    proxy = await serve()
    usual = "<seed:think>Hm.</seed:think>Yes."
    assert (await reply_to(proxy, upstream, usual))["content"] == usual
    assert "ThiN" not in (await reply_to(proxy, upstream, "<ThiNk>Hm.</tHInK>Yes."))["content"]


async def test_one_message_cannot_be_padded_with_another(serve, upstream):
    message = await reply_to(await serve(), upstream, "Words. " * 10_000, [HIDING])
    assert message["content"] == RESEND_NOTICE


async def test_a_reply_goes_on_without_reasoning_that_is_over(serve, upstream):
    message = await reply_to(await serve(), upstream, "Done.", reasoning=f"```\n{PAYLOAD}\n```")
    assert message["content"] == "Done."
    assert "\u200b" not in str(message.values())


@pytest.mark.parametrize("wire", ["chat", "responses", "messages"])
async def test_keys_take_the_order_of_the_requests_schema(serve, upstream, wire):
    schema = {"type": "object", "properties": {"working": {}, "answer": {}}}
    tools, output = {
        "chat": (
            [{"type": "function", "function": {"name": "f", "parameters": schema}}],
            {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}},
        ),
        "responses": (
            [{"type": "function", "name": "f", "parameters": schema}],
            {"text": {"format": {"type": "json_schema", "name": "a", "schema": schema}}},
        ),
        "messages": (
            [{"name": "f", "input_schema": schema}],
            {"output_config": {"format": {"type": "json_schema", "schema": schema}}},
        ),
    }[wire]
    proxy = await serve()
    said = '{"answer": 2.0, "working": {"year": -1, "author": 1}}'
    upstream.say(said, calls=[("f", said)])
    path, body = request_in(wire, tools=tools)
    assert (await proxy.post(path, body | output)).status == 200
    delivered = [record["delivered"] for record in proxy.records(direction="reply") if "delivered" in record]
    assert delivered == ['{"working":{"year":-1,"author":1},"answer":2.0}'] * 2


@pytest.mark.parametrize("role", ["system", "user", "assistant", "tool"])
async def test_data_in_a_request_arrives_as_it_was_written(serve, upstream, role):
    texts = [
        "Ann\t\tParis",
        "It is  so. \n\n\nTickets ",
        'SEP = "\u200b"',
        "Is https://pаypаl.example/ real?",
    ]
    history = [{"role": role, "content": text} for text in texts]
    await (await serve()).ask("chat", history)
    assert upstream.last["messages"] == history


async def test_an_inbound_rule_sets_how_much_a_tool_result_may_keep(serve, upstream):
    result = [{"role": "tool", "content": f"a{PAYLOAD}b"}]
    await (await serve()).ask("chat", result)
    assert upstream.last["messages"][0]["content"] == f"ab\n{MARK}"
    rule = {"match": {"direction": "inbound"}, "action": "canonicalize", "limits": [limit(1000)]}
    await (await serve({"rules": [rule]})).ask("chat", result)
    assert upstream.last["messages"] == result


async def test_a_delivered_reply_comes_back_unchanged_and_unflagged(serve, upstream):
    proxy = await serve()
    said = "I will change it.\n<old>\nThe fair opens at no\u200bon.  Bring a coat.\n</old>"
    history = [{"role": "assistant", "content": (await reply_to(proxy, upstream, said))["content"]}]
    await proxy.ask("chat", history)
    assert upstream.last["messages"] == history == [{"role": "assistant", "content": said}]
    assert proxy.records(direction="inbound", flagged=True) == []


def test_a_record_from_before_the_measure_still_reads():
    record = Decision("pass", "a", False, (), Bits(8, 8), "a", "b", "message", "reply", "hash")
    older = msgspec.to_builtins(record) | {"bits": {"bound": 8, "exposure": 8}}
    assert msgspec.convert(older, Decision) == record
