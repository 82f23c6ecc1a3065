"""The headers of a reply, and going on when the provider refuses earlier thinking."""

import json

import pytest
from aiohttp import web

from tests.scripted_upstream import Says, chat_reply, request_in

BOUND = {
    "rules": [{"action": "canonicalize", "limits": [{"measure": "bound", "bits": 10**6, "per": "total"}]}]
}
KEPT = {
    "x-request-id": "req_1",
    "x-ratelimit-reset-tokens": "6m0s",
    "anthropic-ratelimit-unified-status": "allowed",
}
MISMATCH = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


async def answer(status, body, headers=None):
    return web.json_response(body, status=status, headers=headers)


@pytest.mark.parametrize("status", [200, 429])
@pytest.mark.parametrize("policy", ["canonical", BOUND])
async def test_headers_for_backing_off_are_kept_except_under_a_bound(serve, upstream, stream, policy, status):
    headers = KEPT | {"x-note": "pier", "x-ratelimit-note": "meet at the pier", "set-cookie": "pier=9"}
    upstream.divert = lambda raw: answer(status, chat_reply(Says("Hello.")), headers)
    reply = await (await serve(policy)).ask(stream=stream)
    assert reply.status == status
    assert {name: reply.headers[name] for name in headers if name in reply.headers} == (
        {} if policy is BOUND else KEPT
    )


async def test_under_a_bound_an_overflow_is_still_known_for_one(serve, upstream):
    upstream.divert = lambda raw: answer(
        400, {"error": {"message": "prompt is too long: 4242 tokens > 9 maximum"}}
    )
    reply = await (await serve(BOUND)).post(*request_in("messages"))
    assert b"prompt is too long" in reply.data and b"4242" not in reply.data


@pytest.mark.parametrize("can_drop", [True, False])
async def test_a_conversation_with_bound_thinking_outlasts_a_change_of_policy(
    serve, upstream, tmp_path, can_drop
):
    question = {"role": "user", "content": "Hi\u200bgh water?"}
    upstream.say("At noon.", reasoning="Hm.", blob="c2ln")
    before = await serve({"rules": [{"action": "pass"}]}, tmp_path / "state")
    first = json.loads((await before.post(*request_in("messages", messages=[question]))).data)
    await before.stack.aclose()

    def check_binding(raw):
        drops = (
            b"drop_block" in raw
            and "thinking-binding-controls" in upstream.requests[-1].headers["anthropic-beta"]
        )
        if drops and not can_drop:
            return answer(
                400, {"error": {"message": "thinking.block_binding: Extra inputs are not permitted"}}
            )
        if b"c2ln" in raw and json.loads(raw)["messages"][0] != question and not drops:
            return answer(400, {"error": {"message": MISMATCH}})
        return None

    upstream.divert = check_binding
    proxy = await serve("canonical", tmp_path / "state")
    history = [
        question,
        {"role": "assistant", "content": first["content"]},
        {"role": "user", "content": "Low?"},
    ]
    assert (await proxy.post(*request_in("messages", messages=history))).status == 200
    assert upstream.last["messages"][0]["content"] == "High water?"
    assert ("c2ln" in str(upstream.last)) == can_drop
    told = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "error"}}
    assert (
        MISMATCH[:-1].encode()
        in (await proxy.post(*request_in("messages", messages=history, thinking=told))).data
    )
