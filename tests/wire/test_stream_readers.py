"""Streams as real servers send them."""

import json

import pytest

from stegwarden.wire import FORMATS, sse
from tests.scripted_upstream import Says, events_in, reply_bytes, request_in


def read(path, events):
    data = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return FORMATS[path].read_reply(data.encode(), sse.CONTENT_TYPE)


@pytest.mark.parametrize(
    ("deltas", "calls"),
    [
        ([("a", "read", "{}"), ("b", "delete", "{"), (None, None, "}")], ["read", "delete"]),
        ([("a", "read", "{}"), ("b", "read", "{}")], ["read", "read"]),
        ([("a", "read", "{"), ("a", "read", "}")], ["read"]),
        ([("a", "read", "{"), ("b", None, "}")], ["read"]),
    ],
)
def test_calls_at_one_index_are_told_apart_by_id_and_name(deltas, calls):
    parts = [
        {"index": 0, "id": id_, "function": {"name": name, "arguments": text}} for id_, name, text in deltas
    ]
    choices = [*({"delta": {"tool_calls": [part]}} for part in parts), {"finish_reason": "tool_calls"}]
    message = read("/chat/completions", [{"choices": [choice]} for choice in choices])["choices"][0][
        "message"
    ]
    assert [call["function"] for call in message["tool_calls"]] == [
        {"name": name, "arguments": "{}"} for name in calls
    ]


def block_events(index, block, *deltas, **ending):
    yield {"type": "content_block_start", "index": index, "content_block": block}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index, **ending}


def read_message(*events):
    start = {"type": "message_start", "message": {"content": []}}
    return read(
        "/messages", [start, *events, {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}]
    )


def test_a_summary_comes_from_its_delta():
    summary = {"content": "So far.", "encrypted_content": "YQ=="}
    events = block_events(0, {"type": "compaction", "content": None}, {"type": "compaction_delta", **summary})
    assert read_message(*events)["content"] == [{"type": "compaction", **summary}]


def test_an_unfinished_call_gives_its_index_to_a_fallback():
    call = {"type": "tool_use", "id": "a", "name": "delete", "input": {}}
    events = *block_events(0, call, incomplete=True), *block_events(0, {"type": "fallback"})
    assert read_message(*events)["content"] == [{"type": "fallback"}]


@pytest.mark.parametrize(
    ("wire", "name"), [("responses", "response.event.hum"), ("messages", "message.event.hum")]
)
async def test_an_unknown_event_is_left_out_and_counted(serve, upstream, wire, name):
    unknown = b'data: {"type":"hum","text":"pier 9"}\n\n'
    upstream.raw = 200, sse.CONTENT_TYPE, unknown + reply_bytes(wire, Says("Hello."), True)
    proxy = await serve()
    data = (await proxy.post(*request_in(wire, stream=True))).data
    assert b"Hello." in data and b"pier" not in data
    assert await proxy.metric("unknown_total", kind=name) == 1


async def test_an_unknown_delta_is_refused(serve, upstream):
    stream = reply_bytes("messages", Says("Hello."), True).replace(b"text_delta", b"hum_delta", 1)
    upstream.raw = 200, sse.CONTENT_TYPE, stream
    assert b"`block.hum_delta`" in (await (await serve()).post(*request_in("messages", stream=True))).data


async def test_a_failed_responses_stream_ends_as_the_api_does(serve, upstream):
    failed = {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}
    upstream.raw = 200, sse.CONTENT_TYPE, f"data: {json.dumps(failed)}\n\n".encode()
    *_, error, last = events_in((await (await serve()).ask("responses", stream=True)).data)
    assert (error["type"], last["type"]) == ("error", "response.failed")
    assert last["response"]["error"]["code"] == "context_length_exceeded"
