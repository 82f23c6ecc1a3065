"""Clients compact by `usage`, so it stays near the truth. It must not carry what the policy took out."""

import json

import pytest

from tests.scripted_upstream import request_in

BOUND = {
    "rules": [{"action": "canonicalize", "limits": [{"measure": "bound", "bits": 10**6, "per": "total"}]}]
}
CHANGED = "At no\u200bon."


async def usage_for(proxy, upstream, wire, reported, **fields):
    upstream.edit = lambda reply: reply.update(usage=reported)
    return json.loads((await proxy.post(*request_in(wire, **fields))).data)["usage"]


@pytest.mark.parametrize(
    ("wire", "read"),
    [
        (
            "messages",
            {"input_tokens": 3, "cache_read_input_tokens": 180_000, "cache_creation_input_tokens": 900},
        ),
        ("responses", {"input_tokens": 180_903, "input_tokens_details": {"cached_tokens": 180_000}}),
        ("chat", {"prompt_tokens": 180_903, "prompt_tokens_details": {"cached_tokens": 180_000}}),
    ],
)
async def test_a_finding_leaves_the_input_counts_true(serve, upstream, wire, read):
    upstream.say(CHANGED)
    written = {
        "completion_tokens" if wire == "chat" else "output_tokens": 777,
        "total_tokens": 777,
        "cost": 777,
    }
    usage = await usage_for(await serve(), upstream, wire, read | written)
    assert read.items() <= usage.items()
    assert "777" not in str(usage)


async def test_hidden_reasoning_is_counted_roughly(serve, upstream):
    proxy = await serve()
    upstream.say(CHANGED)
    told = set()
    for count in range(4700, 5600, 37):
        reported = {"completion_tokens": count + 9, "completion_tokens_details": {"reasoning_tokens": count}}
        usage = await usage_for(proxy, upstream, "chat", reported)
        assert abs(usage["completion_tokens"] - count) < count / 8
        told.add(json.dumps(usage))
    assert len(told) == 1


async def test_signed_thinking_with_no_count_of_its_own_is_counted_roughly(serve, upstream):
    upstream.say(CHANGED, reasoning="", blob="c2ln")
    assert (await usage_for(await serve(), upstream, "messages", {"output_tokens": 5000}))[
        "output_tokens"
    ] == 5120


@pytest.mark.parametrize("text", ["At noon.", CHANGED])
async def test_the_size_of_each_pass_is_kept(serve, upstream, text):
    upstream.say(text)
    steps = [{"type": "compaction", "input_tokens": 150_000}, {"type": "message", "input_tokens": 900}]
    usage = await usage_for(await serve(), upstream, "messages", {"iterations": steps})
    assert all(sent.items() <= told.items() for sent, told in zip(steps, usage["iterations"], strict=True))


async def test_under_a_bound_the_input_is_estimated_from_the_request_alone(serve, upstream):
    proxy = await serve(BOUND)
    image = {"type": "image", "source": {"type": "base64", "data": "A" * 10**6}}
    history = [{"role": "user", "content": [{"type": "text", "text": "tide " * 8000}, image]}]
    told = [
        await usage_for(proxy, upstream, "messages", {"input_tokens": n}, messages=history) for n in (1, 9999)
    ]
    assert told[0] == told[1]
    assert 10_000 < told[0]["input_tokens"] < 12_000
