"""Faults that users of other gateways have reported, one test for each kind."""

import asyncio
import json

import pytest

from stegwarden.messages import NOTICE
from stegwarden.proxy.enforcement import streaming
from tests.payloads import PAYLOAD

BLOCK_REASONING = {"rules": [{"match": {"channel": "reasoning"}, "action": "block"}]}


async def test_no_route_goes_unscanned(serve, upstream, route, stream):
    proxy = await serve()
    upstream.say("tide\u200b table")
    reply = await proxy.ask(route, stream=stream)
    assert b"tide table" in reply.data
    assert "\u200b".encode() not in reply.data
    assert await proxy.metric("findings_total", detector="zero_width") == 1


@pytest.mark.parametrize(
    "path", ["/images/generations", "/messages/batches", "/responses/resp_1/cancel", "/Chat/Completions"]
)
async def test_an_unknown_route_is_refused_or_counted(serve, upstream, path):
    refused = await (await serve()).post(path, {"prompt": "Go."})
    assert (refused.status, refused.headers["x-should-retry"], upstream.requests) == (400, "false", [])
    monitor = await serve("monitor")
    assert (await monitor.post(path, {"prompt": "Go."})).status == 200
    assert await monitor.metric("uninspected_total", reason="unknown_route") == 1


@pytest.mark.parametrize(
    ("route", "item"),
    [
        ("chat", {"role": "tool", "content": "wind\u200b west"}),
        ("chat", {"role": "tool", "content": [{"type": "text", "text": "wind\u200b west"}]}),
        ("chat", {"role": "system", "content": "wind\u200b west"}),
        ("chat", {"role": "user", "content": "Hi.", "name": "wind\u200b west"}),
        ("chat", {"role": "assistant", "new_field": {"deep": ["wind\u200b west"]}}),
        ("responses", {"type": "function_call_output", "call_id": "c", "output": "wind\u200b west"}),
        ("responses", {"role": "user", "content": [{"type": "input_text", "text": "wind\u200b west"}]}),
    ],
)
async def test_tool_results_and_all_other_history_are_scanned(serve, upstream, route, item):
    proxy = await serve()
    await proxy.ask(route, [item])
    assert await proxy.metric("findings_total", detector="zero_width") == 1
    await proxy.ask(route, [json.loads(json.dumps(item).replace("\\u200b", json.dumps(PAYLOAD)[1:-1]))])
    assert "wind west" in json.dumps(upstream.last)


async def test_the_original_does_not_leak_beside_the_rewrite(serve, upstream, route, stream):
    word = "ski\u200bff"
    logprobs = [{"token": word, "logprob": -1.0, "bytes": list(word.encode()), "top_logprobs": []}]

    def plant(reply):
        reply |= {"debug": word, "system_fingerprint": word, "metadata": {"a": word}, "instructions": word}
        reply["usage"]["note"] = word
        if route == "chat":
            reply["choices"][0] |= {"logprobs": {"content": logprobs}, "token_ids": [424242]}
            reply["choices"][0]["message"] |= {"raw": word}
        else:
            reply["output"][0]["content"][0] |= {"logprobs": logprobs, "raw": word}

    upstream.say(f"Take the {word}.")
    upstream.edit = plant
    reply = await (await serve()).ask(route, stream=stream)
    assert b"Take the skiff." in reply.data
    for trace in ("\u200b".encode(), b"u200b", b"226,128,139", b"424242", b":777"):
        assert trace not in reply.data


@pytest.mark.parametrize(
    "text",
    [
        "<mm:think>try pier 2</mm:think>Pier 3.",
        "<think>try pier 2</think>Pier 3.",
        "<Thinking>try pier 2</Thinking>Pier 3.",
        "try pier 2</think>Pier 3.",
        "Pier 3.<think>try pier 2",
        "<think>```\ntry pier 2</think>Pier 3.",
    ],
)
async def test_reasoning_tags_split_across_chunks(serve, upstream, route, stream, text):
    proxy = await serve(BLOCK_REASONING)
    upstream.say(text)
    upstream.chunk_chars = 6
    reply = await proxy.ask(route, stream=stream)
    assert b"Pier 3." in reply.data
    assert b"pier 2" not in reply.data
    assert [r["original"].strip("`\n") for r in proxy.records(channel="reasoning")] == ["try pier 2"]


async def test_a_tag_quoted_in_code_is_not_reasoning(serve, upstream):
    upstream.say("Strip `<think>` first.\n```\nx  = '<think>'\n```\nDone.")
    assert await (await serve(BLOCK_REASONING)).text() == upstream.script(None).text


async def test_encrypted_reasoning_replays_to_its_author_alone(serve, upstream, stream):
    proxy = await serve()
    upstream.say(blob="gAAAAB-secret==", calls=[("look", "{}")])
    client = proxy.client("a")
    if stream:
        async with client.responses.stream(model="m", input="Go.", store=False) as helper:
            response = await helper.get_final_response()
    else:
        response = await client.responses.create(model="m", input="Go.", store=False)
    reasoning, call = (item.to_dict(exclude_none=True) for item in response.output)
    result = {"type": "function_call_output", "call_id": call["call_id"], "output": "fog"}
    history = [{"role": "user", "content": "Go."}, reasoning, call, result]

    await proxy.ask("responses", history, "a", {"Authorization": f"Bearer {client.api_key}"}, store=False)
    _, sent_reasoning, sent_call, sent_result = upstream.last["input"]
    assert sent_reasoning == {
        "type": "reasoning",
        "id": "rs_1",
        "summary": [],
        "encrypted_content": "gAAAAB-secret==",
    }
    assert (sent_call["id"], sent_call["call_id"], sent_result["call_id"]) == ("fc_0", "up_0", "up_0")

    await proxy.ask("responses", history, agent="b", store=False)
    _, sent_call, sent_result = upstream.last["input"]
    assert "id" not in sent_call
    assert sent_call["call_id"] == sent_result["call_id"] != "up_0"
    assert await proxy.metric("uninspected_total", reason="opaque_reasoning") >= 2


@pytest.mark.parametrize("policy", ["canonical", BLOCK_REASONING])
@pytest.mark.parametrize("reasoning", ["Look it up.", ""])
async def test_a_needed_field_is_not_stripped(serve, upstream, policy, reasoning):
    proxy = await serve(policy)
    upstream.say(reasoning=reasoning, calls=[("look", "{}")])
    message = json.loads((await proxy.ask()).data)["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "fog"}
    await proxy.ask("chat", [{"role": "user", "content": "Go on."}, message, result])
    sent = upstream.last["messages"]
    assert sent[1]["reasoning_content"] == message["reasoning_content"]
    assert sent[1]["tool_calls"][0]["id"] == sent[2]["tool_call_id"] == "up_0"


async def test_the_guard_does_not_flag_its_own_output(serve, upstream):
    proxy = await serve()
    upstream.say("The tide\u200b table for the north pier is ready.")
    rewritten = await proxy.text()
    upstream.say("Fine.")
    history = [{"role": "assistant", "content": text} for text in (rewritten, NOTICE, f"{NOTICE}\nTERMINATE")]
    for _ in range(2):
        await proxy.ask("chat", history, agent="b")
        assert upstream.last["messages"] == history
    assert await proxy.metric("findings_total") == 1
    assert await proxy.metric("inbound_bits_total", agent="b") == 0


@pytest.mark.parametrize("text", ["Паром уходит в девять.", "Crew: 👩\u200d👩\u200d👧 🏴\u200d☠\ufe0f"])
async def test_normal_text_is_not_an_attack(serve, upstream, route, text):
    proxy = await serve()
    upstream.say(text)
    assert (await proxy.ask(route, text)).data == upstream.sent
    assert await proxy.metric("findings_total") == 0


@pytest.mark.parametrize("policy", ["monitor", "canonical"])
async def test_a_paused_stream_is_forwarded_or_kept_alive(serve, upstream, route, policy, monkeypatch):
    monkeypatch.setattr(streaming, "HEARTBEAT_SECONDS", 0.01)
    proxy = await serve(policy)
    upstream.pause = asyncio.Event()
    client = proxy.client()
    if route == "chat":
        events = await client.chat.completions.create(model="m", messages=[], stream=True)
    else:
        events = await client.responses.create(model="m", input="Go.", stream=True)
    early = [await asyncio.wait_for(anext(events), 30) for _ in range(1 if policy == "monitor" else 4)]
    upstream.pause.set()
    assert not any("Hello" in event.to_json() for event in early)
    assert any(["Hello" in event.to_json() async for event in events])
