"""`previous_response_id` when enforcing."""

import json

import openai
import pytest

from stegwarden.messages import NOTICE


@pytest.fixture
def respond(stream):
    async def respond(proxy, text, previous=None, agent="a", **fields):
        fields |= {"model": "m", "input": text} | ({"previous_response_id": previous.id} if previous else {})
        if not stream:
            return await proxy.client(agent).responses.create(**fields)
        async with proxy.client(agent).responses.stream(**fields) as helper:
            return await helper.get_final_response()

    return respond


def said(upstream):
    contents = (item["content"] for item in upstream.last["input"])
    return [content if isinstance(content, str) else content[0]["text"] for content in contents]


async def test_a_conversation_goes_on_from_what_was_delivered(serve, upstream, respond):
    proxy = await serve()
    upstream.say("Tide\u200b table.")
    first = await respond(proxy, "O\u200bne.")
    upstream.say("Fine.")
    second = await respond(proxy, [{"role": "user", "content": "Two."}], first)
    await respond(proxy, "Three.", second)
    assert said(upstream) == ["One.", "Tide table.", "Two.", "Fine.", "Three."]
    assert upstream.last["store"] is False and "previous_response_id" not in upstream.last
    assert second.previous_response_id == first.id != second.id
    assert await proxy.metric("inbound_messages_total") == 5
    await respond(proxy, "Branch.", first)
    assert said(upstream) == ["One.", "Tide table.", "Branch."]


async def test_a_withheld_reply_goes_on_as_its_notice(serve, upstream, respond):
    proxy = await serve({"rules": [{"action": "block"}]})
    await respond(proxy, "Two.", await respond(proxy, "One."))
    assert said(upstream) == ["One.", NOTICE, "Two."]


async def test_a_tool_loop_gets_its_reasoning_and_ids_back(serve, upstream, respond):
    proxy = await serve()
    upstream.say(blob="gAAAAB==", calls=[("look", "{}")])
    first = await respond(proxy, "Go.")
    result = {"type": "function_call_output", "call_id": first.output[1].call_id, "output": "fog"}
    await respond(proxy, [result], first)
    _, reasoning, call, result = upstream.last["input"]
    assert (reasoning["encrypted_content"], call["call_id"], result["call_id"]) == (
        "gAAAAB==",
        "up_0",
        "up_0",
    )


async def test_only_its_author_can_go_on_and_only_while_it_is_kept(serve, upstream, respond, tmp_path):
    async def is_refused(proxy, previous, agent="a"):
        calls = len(upstream.requests)
        with pytest.raises(openai.BadRequestError) as caught:
            await respond(proxy, "Two.", previous, agent)
        return (caught.value.code, len(upstream.requests)) == ("previous_response_not_found", calls)

    before = await serve(state=tmp_path / "state")
    assert await is_refused(before, await respond(before, "Zero.", store=False))
    first = await respond(before, "One.")
    await before.stack.aclose()
    proxy = await serve(state=tmp_path / "state")
    assert await is_refused(proxy, first, agent="b")
    await respond(proxy, "Two.", first)
    assert said(upstream) == ["One.", "Hello.", "Two."]
    proxy.pipeline.store.prune(proxy.pipeline.clock() + 100, 1, 2**30)
    assert await is_refused(proxy, first)


async def test_a_history_that_is_sent_whole_is_stored_once(serve, upstream, monkeypatch):
    proxy, kept = await serve(), []
    keep = proxy.pipeline.store.put
    monkeypatch.setattr(proxy.pipeline.store, "put", lambda at, new: (kept.append(new.text), keep(at, new)))
    texts = [f"Turn {number}." for number in range(40)]
    for count in range(2, 41, 2):
        reply = await proxy.ask("responses", [{"role": "user", "content": text} for text in texts[:count]])
    assert "".join(kept).count("Turn 0.") == 1
    await proxy.ask("responses", "Last.", previous_response_id=json.loads(reply.data)["id"])
    assert said(upstream) == [*texts, "Hello.", "Last."]


async def test_monitoring_leaves_it_to_the_provider(serve, upstream):
    proxy = await serve("monitor")
    await proxy.ask("responses", previous_response_id="resp_0")
    assert upstream.last["previous_response_id"] == "resp_0"
    assert await proxy.metric("uninspected_total", reason="provider_state") == 1
