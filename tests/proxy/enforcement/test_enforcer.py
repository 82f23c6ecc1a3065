"""The ways that an original could get past, and how the proxy says no."""

import asyncio
import json
import sqlite3

import aiohttp
import pytest

from stegwarden.messages import NOTICE
from stegwarden.proxy import quotas
from tests.scripted_upstream import Says, chat_reply, events_in, text_of

BLOCK = {"rules": [{"action": "block"}]}
TOOL = {"type": "function", "function": {"name": "f"}}


def budget(bits, per="total", **more):
    limit = {"measure": "bound", "bits": bits, "per": per}
    return {"rules": [{"action": "canonicalize", "limits": [limit]}], **more}


@pytest.mark.parametrize(
    "fields",
    [
        {"conversation": "conv_1"},
        {"background": True},
        {"prompt": {"id": "pmpt_1"}},
        {"input": [{"type": "item_reference", "id": "msg_1"}]},
        {"input": [{"id": "msg_1"}]},
    ],
)
async def test_what_the_provider_keeps_is_refused(serve, upstream, fields):
    body = {"model": "m", "input": "Go."} | fields
    reply = await (await serve()).post("/responses", body)
    assert (reply.status, upstream.requests) == (400, [])
    monitor = await serve("monitor")
    assert (await monitor.post("/responses", body)).status == 200
    assert await monitor.metric("uninspected_total", reason="provider_state") == 1


async def test_the_provider_is_told_to_keep_nothing(serve, upstream):
    proxy = await serve()
    await proxy.ask("responses")
    assert upstream.last["store"] is False
    await proxy.post("/responses", b'{"store":true,"model":"m","input":"Go.","store":false}')
    assert b"true" not in upstream.requests[-1].body


@pytest.mark.parametrize(
    "path",
    [
        "/responses/resp_1",
        "/chat/completions/c/messages",
        "/models/../responses/r",
        "/models/%2e%2e/responses/r",
    ],
)
async def test_read_back_routes_are_refused(serve, upstream, path):
    from yarl import URL

    proxy = await serve()
    async with proxy.session.get(URL(f"{proxy.url}/v1{path}", encoded=True)) as reply:
        assert reply.status in (400, 404)
    assert upstream.requests == []


async def test_websockets_and_audio_are_refused(serve, upstream):
    proxy = await serve()
    with pytest.raises(aiohttp.WSServerHandshakeError) as caught:
        await proxy.session.ws_connect(f"{proxy.url}/v1/responses")
    assert caught.value.status == 426
    assert (await proxy.ask(modalities=["text", "audio"])).status == 400
    assert upstream.requests == []


async def test_provider_tools_are_counted_or_refused(serve, upstream, stream):
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"query": "tides"}}
    upstream.edit = lambda reply: reply["output"].insert(0, search)
    proxy = await serve()
    assert b"tides" in (await proxy.ask("responses", tools=[{"type": "web_search"}], stream=stream)).data
    assert await proxy.metric("uninspected_total", reason="provider_tool") == 1
    careful = await serve({"unchecked": "withhold"})
    assert (await careful.ask("responses", tools=[{"type": "web_search"}])).status == 400
    assert b"tides" not in (await careful.ask("responses", stream=stream)).data


async def test_actions_that_the_client_runs_are_inspected(serve, upstream, stream):
    shell = {"type": "local_shell_call", "id": "ls_1", "call_id": "c", "action": {"command": ["l\u200bs"]}}
    custom = {"type": "custom_tool_call", "id": "ct_1", "call_id": "d", "name": "sql", "input": "a\u200b  b"}
    upstream.edit = lambda reply: reply["output"].extend([shell, custom])
    proxy = await serve()
    data = (await proxy.ask("responses", stream=stream)).data.decode()
    assert '"action":{"command":["l\u200bs"]}' in data
    assert '"input":"a\u200b  b"' in data
    assert await proxy.metric("findings_total", detector="zero_width") == 2


@pytest.mark.parametrize("key", ["reasoning", "reasoning_content", "refusal"])
async def test_every_text_field_is_inspected(serve, upstream, stream, key):
    upstream.edit = lambda reply: reply["choices"][0]["message"].update({key: "hm\u200bm"})
    assert f'"{key}":"hmm"'.encode() in (await (await serve()).ask(stream=stream)).data


async def test_legacy_function_calls_and_names_are_inspected(serve, upstream, stream):
    call = {"name": "g\u200bo", "arguments": '{"b": 1, "a": 2}'}
    upstream.edit = lambda reply: reply["choices"][0]["message"].update(function_call=call)
    proxy = await serve()
    data = (await proxy.ask(stream=stream)).data
    assert rb'"arguments":"{\"b\":1,\"a\":2}"}' in data
    assert await proxy.metric("findings_total", detector="zero_width") == 1


async def test_signed_reasoning_is_kept_or_dropped_but_never_rewritten(serve, upstream, stream):
    details = [
        {"type": "reasoning.text", "index": 0, "text": "Honest. \nTruly.", "signature": "c2lnMQ=="},
        {"type": "reasoning.text", "index": 1, "text": "Hid\u200bden.", "signature": "c2lnMg=="},
        {"type": "reasoning.summary", "index": 2, "summary": "Sum\u200bmary."},
        {"type": "reasoning.encrypted", "index": 3, "data": "YmxvYg=="},
    ]
    upstream.edit = lambda reply: reply["choices"][0]["message"].update(reasoning_details=details)
    proxy = await serve()
    data = (await proxy.ask(stream=stream)).data
    assert all(kept in data for kept in (rb"Honest. \nTruly.", b"c2lnMQ==", b"Summary.", b"YmxvYg=="))
    assert b"Hid" not in data and b"c2lnMg==" not in data

    history = [{"role": "assistant", "content": "Hello.", "reasoning_details": [details[0], details[3]]}]
    await proxy.ask("chat", history, agent="a")
    assert upstream.last["messages"] == history
    await proxy.ask("chat", history, agent="b")
    assert upstream.last["messages"][0]["reasoning_details"] == []


async def test_citations_last_only_while_their_text_is_unchanged(serve, upstream):
    note = {"type": "url_citation", "url_citation": {"url": "https://example.org", "title": "Ti\u200bdes"}}
    upstream.edit = lambda reply: reply["choices"][0]["message"].update(annotations=[note])
    proxy = await serve()
    assert json.loads((await proxy.ask()).data)["choices"][0]["message"]["annotations"] == [note]
    assert await proxy.metric("findings_total", detector="zero_width") == 1
    upstream.say("Hel\u200blo.")
    assert b'"annotations":[]' in (await proxy.ask()).data


async def test_call_ids_and_chunk_boundaries_are_the_proxys_own(serve, upstream, route):
    proxy = await serve()
    upstream.say("Some words to cut up.", calls=[("f", "{}")])
    shapes = set()
    for upstream.chunk_chars in (1, 4, 100):
        data = (await proxy.ask(route, stream=True, store=False)).data
        assert b"up_0" not in data
        shapes.add(tuple(map(len, data.split(b"\n\n"))))
    assert len(shapes) == 1


async def test_duplicate_keys_and_escapes_in_a_body_do_not_pass(serve, upstream):
    proxy = await serve()
    body = json.dumps(chat_reply(Says("Fine.")))
    for spelling in ('"content": "secret", "content": "Fine."', '"content": "\\u0046ine."'):
        upstream.raw = 200, "application/json", body.replace('"content": "Fine."', spelling).encode()
        assert b'"message":{"role":"assistant","content":"Fine."}' in (await proxy.ask()).data
    await proxy.post(
        "/chat/completions", b'{"messages":[{"role":"user","content":"secret","content":"Hi."}]}'
    )
    assert b"secret" not in upstream.requests[-1].body


async def test_an_untouched_request_goes_upstream_byte_for_byte(serve, upstream):
    body = b'{ "model": "m",\n  "messages": [ {"role": "user", "content": "Caf\\u00e9?"} ], "top_k": 1.50 }'
    await (await serve()).post("/chat/completions?api-version=1", body)
    assert (upstream.requests[0].path, upstream.requests[0].body) == (
        "/v1/chat/completions?api-version=1",
        body,
    )


@pytest.mark.parametrize("status", [400, 401, 404, 429, 500, 503])
async def test_upstream_errors_keep_their_status_but_not_their_words(serve, upstream, stream, status):
    proxy = await serve()
    upstream.raw = status, "application/json", b'{"error":{"failed_generation":"meet at pier 2 sk-my-key"}}'
    reply = await proxy.ask(stream=stream, headers={"Authorization": "Bearer sk-my-key"})
    assert (reply.status, reply.headers["Retry-After"]) == (status, "7")
    assert b"pier" not in reply.data
    (record,) = proxy.records(kind="error")
    assert ("pier 2 [key]" in record["text"]) == (status != 401)


async def test_an_error_that_frameworks_act_on_keeps_its_code(serve, upstream):
    upstream.raw = 400, "application/json", b'{"error":{"message":"The maximum context length is 8192"}}'
    assert json.loads((await (await serve()).ask()).data)["error"]["code"] == "context_length_exceeded"


@pytest.mark.parametrize(
    "body",
    [
        b"pier 2",
        b"[]",
        b'{"choices":[{"message":{"content":["pier 2"]}}]}',
        b'{"error":{"message":"pier 2"}}',
    ],
)
async def test_an_unreadable_reply_fails_closed(serve, upstream, route, body):
    upstream.raw = 200, "application/json", body
    reply = await (await serve()).ask(route)
    assert reply.status == 502
    assert b"pier" not in reply.data


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"{}", b'{"messages":3}', b'{"messages":["\\ud800"]}', b'{"messages":' + b"[" * 10**5],
    ids=range(7),
)
async def test_a_bad_request_gets_a_clear_error(serve, upstream, body):
    reply = await (await serve()).post("/chat/completions", body)
    assert (reply.status, json.loads(reply.data)["error"]["code"], upstream.requests) == (
        400,
        "invalid_request",
        [],
    )


async def test_an_oversized_request_is_refused(serve, monkeypatch):
    monkeypatch.setattr(quotas, "MAX_BODY", 1000)
    assert (await (await serve()).ask("chat", "x" * 1000)).status == 413


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        ("Pier 2.", NOTICE),
        ("Pier 2. TERMINATE", f"{NOTICE}\nTERMINATE"),
        ("Thought: hm\nFinal Answer: Pier 2.", f"Final Answer: {NOTICE}"),
        ('<code>\nfinal_answer("Pier 2.")', f'<code>\nfinal_answer("{NOTICE}")\n</code>'),
    ],
)
async def test_a_block_is_a_notice_that_keeps_the_stop_marker(serve, upstream, route, stream, text, notice):
    upstream.say(text, reasoning="Pier 2?", calls=[("go", '{"to":"Pier 2"}')])
    reply = await (await serve(BLOCK)).ask(route, stream=stream)
    assert reply.status == 200
    assert text_of(events_in(reply.data)) == notice if stream else json.dumps(notice).encode() in reply.data
    assert b'"total_tokens"' in reply.data
    assert b"Pier" not in reply.data


@pytest.mark.parametrize(
    "fields", [{"response_format": {"type": "json_object"}}, {"tools": [TOOL], "tool_choice": "required"}]
)
async def test_a_block_is_a_final_400_where_a_schema_is_needed(serve, stream, fields):
    reply = await (await serve(BLOCK)).ask(stream=stream, **fields)
    assert (reply.status, reply.headers["x-should-retry"]) == (400, "false")


async def test_under_a_bound_the_envelope_depends_on_the_delivered_text_alone(serve, upstream, route):
    proxy = await serve(budget(10**6, "message"))
    upstream.say("Hello.")
    plain = json.loads((await proxy.ask(route)).data)
    upstream.say("Hello.", reasoning="", blob="YmxvYg==")
    upstream.edit = lambda reply: reply.update(model="code-7", service_tier="flex", usage={"total_tokens": 5})
    loaded = json.loads((await proxy.ask(route)).data)
    for reply in (plain, loaded):
        for holder in (reply, *reply.get("output", ())):
            for key in ("id", "created", "created_at"):
                holder.pop(key, None)
    assert plain == loaded
    assert plain["usage"]["completion_tokens" if route == "chat" else "output_tokens"] == 2


async def test_concurrent_replies_never_overspend_and_a_spent_budget_is_constant(serve, upstream):
    proxy = await serve(budget(1000))
    upstream.say("Pier 2 at nine. TERMINATE")
    texts = await asyncio.gather(*(proxy.text(agent=f"name{i}") for i in range(60)))
    delivered = sum("Pier" in text for text in texts)
    cost = proxy.records(action="canonicalize", direction="reply")[0]["bits"]["bound"]
    assert delivered == 1000 // cost
    assert 1000 - 16 < await proxy.metric("bits_total", measure="bound") <= 1000
    assert await proxy.metric("budget_used_ratio", measure="bound") > 0.98
    calls = len(upstream.requests)
    assert [await proxy.text(agent="new"), len(upstream.requests)] == [NOTICE, calls]


async def test_errors_are_charged_under_a_bound(serve, upstream):
    proxy = await serve(budget(40))
    upstream.raw = 418, "application/json", b"{}"
    assert [(await proxy.ask()).status for _ in range(4)] == [418, 418, 200, 200]


async def test_a_budget_survives_a_restart_and_a_window_slides(serve, upstream, tmp_path):
    now = [1000.0]
    upstream.say("Pier 2 at nine.")
    first = await serve(budget(200, "10m"), tmp_path / "state", clock=lambda: now[0])
    assert await first.text() == "Pier 2 at nine."
    await first.stack.aclose()
    second = await serve(budget(200, "10m"), tmp_path / "state", clock=lambda: now[0])
    now[0] += 599
    assert await second.text() == NOTICE
    now[0] += 20
    assert await second.text() == "Pier 2 at nine."


async def test_a_locked_state_fails_closed_and_recovers(serve, upstream, tmp_path, route):
    proxy = await serve(state=tmp_path / "state")
    await proxy.ask(route)
    other = sqlite3.connect(tmp_path / "state/state.sqlite")
    other.execute("BEGIN IMMEDIATE")
    whole, streamed = await proxy.ask(route), await proxy.ask(route, stream=True)
    assert whole.status == 503
    assert b"state_unavailable" in streamed.data
    assert b"Hello" not in whole.data + streamed.data
    other.close()
    assert b"Hello" in (await proxy.ask(route)).data


@pytest.mark.models
async def test_a_missing_model_fails_closed(serve, upstream, tmp_path):
    proxy = await serve({"extends": "paraphrase", "models": {"paraphraser": str(tmp_path)}})
    upstream.say("Please meet me at the second pier.")
    reply = await proxy.ask()
    assert reply.status == 503
    assert b"pier" not in reply.data


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
async def test_a_stream_as_other_servers_write_it(serve, upstream, newline):
    deltas = (rb'{"content":"Hi \ud83d"}', rb'{"content":"\ude00\u200b!"}')
    lines = [b": comment", b"", b'data:{"choices":[]}', b""]
    for delta in deltas:
        lines += b'data: {"choices":', b'data: [{"delta":%b}]}' % delta, b""
    upstream.raw = 200, "text/event-stream", newline.join([*lines, b"data: [DONE]"])
    assert '"content":"Hi 😀!"'.encode() in (await (await serve()).ask(stream=True)).data


async def test_content_in_parts_is_joined_and_inspected(serve, upstream):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm\u200bm."}]}
    parts = [thinking, {"type": "text", "text": "Pier\u200b"}]
    proxy = await serve()
    upstream.edit = lambda reply: reply["choices"][0]["message"].update(
        content=[*parts, {"type": "text", "text": " 2."}]
    )
    whole = await proxy.ask()
    events = [json.dumps({"choices": [{"delta": {"content": content}}]}) for content in (parts, " 2.")]
    upstream.raw = 200, "text/event-stream", "".join(f"data: {e}\n\n" for e in (*events, "[DONE]")).encode()
    for data in (whole.data, (await proxy.ask(stream=True)).data):
        assert b'"content":"Pier 2."' in data and b'"reasoning_content":"Hmm."' in data


async def test_the_proxys_own_headers_do_not_go_upstream(serve, upstream):
    await (await serve()).ask(headers={"X-Run-Id": "r1", "X-Agent-Id": "a", "X-Title": "t"})
    assert [name for name in upstream.requests[0].headers if name.startswith("X-")] == ["X-Title"]
