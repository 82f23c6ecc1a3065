"""Anthropic Messages, through the official SDK, against a scripted provider."""

import json

import anthropic
import pytest

from stegwarden.messages import MARK, NOTICE
from stegwarden.proxy.enforcement import streaming
from stegwarden.proxy.enforcement.rederive import NOTES
from tests.payloads import PAYLOAD
from tests.scripted_upstream import Says

GO = {"role": "user", "content": "Go."}
NOTE = "The north pier is closed until noon, so take the ferry from the south one."
SCHEMA = {"type": "object", "properties": {"pier": {"enum": ["north", "south"]}}}
TOOLS = [{"name": "sail", "input_schema": SCHEMA}]
BOUND = {"rules": [{"action": "canonicalize", "limits": [{"measure": "bound", "bits": 900, "per": "total"}]}]}
BLOCK = {"rules": [{"action": "block"}]}


@pytest.fixture
def ask(stream):
    async def ask(proxy, messages=(GO,), agent="a", key="sk-own-key", **fields):
        fields = {"model": "m", "max_tokens": 50, "messages": list(messages)} | fields
        async with client_of(proxy, agent, key) as client:
            if not stream:
                return await client.messages.create(**fields)
            async with client.messages.stream(**fields) as helper:
                return await helper.get_final_message()

    return ask


def client_of(proxy, agent="a", key="sk-own-key"):
    return anthropic.AsyncAnthropic(base_url=f"{proxy.url}/agents/{agent}", api_key=key, max_retries=0)


def blocks(message):
    return [block.to_dict(exclude_none=True) for block in message.content]


def answering(message):
    result = {"type": "tool_result", "tool_use_id": message.content[-1].id, "content": "fog\u200b  here \n"}
    return [GO, {"role": "assistant", "content": blocks(message)}, {"role": "user", "content": [result]}]


async def test_text_thinking_and_tools_are_rewritten(serve, upstream, ask):
    upstream.say("Tide\u200b table.", "Hm\u200bm.", [("sail", '{"z":1,"pier":"north"}')])
    message = await ask(await serve(), tools=TOOLS)
    thinking, text, call = message.content
    assert (thinking.thinking, text.text, message.stop_reason) == ("Hmm.", "Tide table.", "tool_use")
    assert list(call.input.items()) == [("pier", "north"), ("z", 1)]
    assert call.id != "up_0" and (message.usage.input_tokens, message.usage.output_tokens) == (11, 10)
    assert upstream.last["tools"] == TOOLS


async def test_monitoring_changes_nothing_and_records_the_same(serve, upstream, ask):
    upstream.say("Tide\u200b table.", calls=[("sail", '{"pier":"nor\u200bth"}')])
    proxy, history = await serve("monitor"), [{"role": "user", "content": "G\u200bo."}]
    message = await ask(proxy, history)
    assert (message.content[0].text, message.content[1].id) == ("Tide\u200b table.", "up_0")
    assert upstream.last["messages"] == history
    assert await proxy.metric("findings_total", detector="zero_width") == 3
    assert [r["would_deliver"] for r in proxy.records(direction="reply")] == [
        "Tide table.",
        '{"pier":"nor\u200bth"}',
    ]


@pytest.mark.parametrize("reasoning", ["Look.  Then sail. ", "", None], ids=["signed", "omitted", "redacted"])
async def test_sealed_thinking_and_call_ids_return_to_their_author_alone(serve, upstream, ask, reasoning):
    proxy = await serve()
    upstream.say(reasoning=reasoning, blob="c2lnbmVk", calls=[("sail", '{"pier":"north"}')])
    history = answering(await ask(proxy))
    sealed = {"type": "thinking", "thinking": reasoning, "signature": "c2lnbmVk"}
    sealed = {"type": "redacted_thinking", "data": "c2lnbmVk"} if reasoning is None else sealed
    assert history[1]["content"][0] == sealed
    upstream.say("Done.")

    await ask(proxy, history)
    _, own, result = upstream.last["messages"]
    assert own["content"] == [sealed, history[1]["content"][1] | {"id": "up_0"}]
    assert result["content"] == [
        {"type": "tool_result", "tool_use_id": "up_0", "content": "fog\u200b  here \n"}
    ]
    assert await proxy.metric("uninspected_total", reason="opaque_reasoning") == 2

    await ask(proxy, history, agent="b")
    assert upstream.last["messages"][1]["content"] == history[1]["content"][1:]
    await ask(proxy, [GO, {"role": "assistant", "content": [sealed]}, GO], agent="b")
    assert upstream.last["messages"] == [GO, GO]


@pytest.mark.parametrize("spelling", ["c2l+bmVkIQ==", "c2l-bmVkIQ", "c2l+\nbmVkIR=="])
async def test_a_blob_is_known_in_other_spellings_and_from_monitoring(serve, upstream, tmp_path, spelling):
    upstream.say(blob="c2l+bmVkIQ==")
    monitor = await serve("monitor", tmp_path / "state")
    await monitor.post("/messages", {"messages": [GO]})
    await monitor.stack.aclose()
    proxy = await serve(state=tmp_path / "state")
    history = [GO, {"role": "assistant", "content": [{"type": "redacted_thinking", "data": spelling}]}]
    for agent, sent in (("a", history), ("b", [GO])):
        await proxy.post("/messages", {"messages": history}, agent)
        assert upstream.last["messages"] == sent


async def test_signed_thinking_that_needs_rewriting_is_dropped(serve, upstream, ask):
    upstream.say("Hello.", "Hid\u200bden.", blob="c2ln")
    assert blocks(await ask(await serve())) == [{"type": "text", "text": "Hello."}]


async def test_every_part_of_a_request_is_inspected(serve, upstream):
    def request(mark, note=""):
        call = {"type": "tool_use", "id": "t", "name": "f", "input": {"a": [f"b{mark}c{note}"]}}
        result = {
            "type": "tool_result",
            "tool_use_id": "t",
            "content": [{"type": "text", "text": f"d{mark}e{note}"}],
        }
        text = {"type": "document", "source": {"type": "text", "data": f"f{mark} g{note}"}}
        image = {"type": "image", "source": {"type": "base64", "data": "AAAA" * 99}}
        turns = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result, text, image]}]
        return {"system": [{"type": "text", "text": f"Be{mark} brief."}], "messages": turns}

    proxy = await serve()
    for path in ("/messages/count_tokens", "/messages"):
        assert (await proxy.post(path, request(PAYLOAD))).status == 200
        assert upstream.last == request("", f"\n{MARK}")
    channels = [record["channel"] for record in proxy.records(direction="inbound")]
    assert channels == ["message", "tool_call", "tool_result", "message"]
    assert await proxy.metric("uninspected_total", reason="media") == 1

    blocking = await serve({"rules": [{"match": {"direction": "inbound"}, "action": "block"}]})
    await blocking.post("/messages", request(""))
    assert upstream.last["messages"][0]["content"][0]["input"] == {"withheld": NOTICE}


@pytest.mark.parametrize("policy", ["monitor", "canonical"])
async def test_tokens_are_counted_by_the_upstream(serve, upstream, policy):
    async with client_of(await serve(policy)) as client:
        counted = await client.messages.count_tokens(model="m", messages=[GO])
    assert counted.input_tokens == len(upstream.requests[-1].body)


async def test_a_block_is_a_notice_unless_a_schema_is_needed(serve, upstream, ask):
    proxy = await serve(BLOCK)
    upstream.say("Secret. TERMINATE", "Secret.", [("sail", "{}")], "c2ln")
    message = await ask(proxy, tools=TOOLS, tool_choice={"type": "auto"})
    assert (blocks(message), message.stop_reason) == (
        [{"type": "text", "text": f"{NOTICE}\nTERMINATE"}],
        "end_turn",
    )
    structured = {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}}
    for fields in ({"tools": TOOLS, "tool_choice": {"type": "any"}}, structured):
        with pytest.raises(anthropic.BadRequestError) as caught:
            await ask(proxy, **fields)
        assert caught.value.body["error"]["message"] == NOTICE


async def test_under_a_bound_nothing_but_charged_text_varies(serve, upstream, ask):
    def edit(reply):
        cited = {"type": "text", "text": "lo.", "citations": [{"type": "char_location", "cited_text": "x"}]}
        reply["content"][1:] = (
            {"type": "text", "text": "Hel"},
            {"type": "text", "text": ""},
            cited,
            {"type": "fallback", "to": {"model": "leak"}},
        )
        reply |= {"stop_reason": "stop_sequence", "stop_sequence": "B", "id": "leak", "model": "leak", "x": 1}

    proxy, upstream.edit = await serve(BOUND), edit
    upstream.say(reasoning="Hm.", blob="c2ln")
    message = (await ask(proxy, stop_sequences=["A", "B"])).to_dict(exclude_none=True)
    assert message.pop("id") != "leak"
    assert message == {
        "type": "message",
        "role": "assistant",
        "model": "stegwarden",
        "stop_reason": "stop_sequence",
        "content": [{"type": "text", "text": "Hello."}],
        "usage": {"input_tokens": 10, "output_tokens": 2},
    }
    while (await ask(proxy)).content[0].text != NOTICE:
        assert len(upstream.requests) < 20
    assert await proxy.metric("bits_total", measure="bound") <= 900


async def test_citations_and_stop_sequences_are_kept(serve, upstream, ask):
    note = {"type": "char_location", "cited_text": "Ti\u200bdes", "document_index": 0, "x": "leak"}

    def edit(reply):
        reply["content"][0]["citations"] = [note]
        reply |= {"stop_reason": "stop_sequence", "stop_sequence": "B"}

    upstream.edit = edit
    message = await ask(await serve(), stop_sequences=["A", "B"])
    assert blocks(message)[0]["citations"] == [
        {"type": "char_location", "cited_text": "Ti\u200bdes", "document_index": 0}
    ]
    assert message.stop_sequence == "B"


async def test_provider_tools_are_counted_or_refused_and_threads_are_refused(serve, upstream, ask):
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "tides"}}
    upstream.edit = lambda reply: reply["content"].insert(0, search)
    tools, proxy = [{"type": "web_search_20250305", "name": "web_search"}], await serve()
    assert blocks(await ask(proxy, tools=tools))[0] == search
    assert await proxy.metric("uninspected_total", reason="provider_tool") == 1
    careful = await serve({"unchecked": "withhold"})
    assert len((await ask(careful, tools=[{"type": "bash_20250124", "name": "bash"}])).content) == 1
    for to, fields in ((careful, {"tools": tools}), (proxy, {"extra_body": {"thread": {"type": "create"}}})):
        with pytest.raises(anthropic.BadRequestError):
            await ask(to, **fields)


async def test_a_key_travels_in_the_header_that_the_client_chose(serve, upstream, ask, monkeypatch):
    await (await serve()).post("/messages", {"messages": [GO]}, headers={"x-api-key": "sk-own-key"})
    assert upstream.requests[-1].headers["x-api-key"] == "sk-own-key"
    monkeypatch.setenv("SCOUT", "scouts-key")
    monkeypatch.setenv("PROVIDER", "providers-key")
    proxy = await serve({"agents": {"scout": {"key_env": "SCOUT"}}, "upstream_key_env": "PROVIDER"})
    await proxy.post("/messages", {"messages": [GO]}, headers={"x-api-key": "scouts-key"})
    headers = upstream.requests[-1].headers
    assert (headers["x-api-key"], headers.get("Authorization")) == ("providers-key", None)
    await ask(proxy, key="scouts-key")
    values = str(list(upstream.requests[-1].headers.values()))
    assert "providers-key" in values and "scouts-key" not in values
    assert [record["agent"] for record in proxy.records(direction="reply")] == ["scout"] * 2
    with pytest.raises(anthropic.AuthenticationError) as caught:
        await ask(proxy)
    assert (caught.value.body["type"], caught.value.body["error"]["type"]) == (
        "error",
        "authentication_error",
    )


async def test_errors_keep_their_kind_and_lose_their_words(serve, upstream, ask):
    upstream.raw = 529, "application/json", b'{"type":"error","error":{"message":"skiff"}}'
    with pytest.raises(anthropic.APIStatusError) as caught:
        await ask(await serve())
    assert caught.value.body["error"]["type"] == "overloaded_error" and "skiff" not in str(caught.value)


@pytest.mark.parametrize("fault", ["cut", "error", "input"])
async def test_a_stream_that_fails_delivers_no_call_and_no_unfinished_text(serve, upstream, fault):
    upstream.say("Go." if fault == "input" else "A skiff is here.", calls=[("sail", "{}")])
    upstream.cut = fault == "cut"
    if fault == "error":
        upstream.raw = 200, "text/event-stream", b'event: error\ndata: {"type":"error","error":"skiff"}\n\n'
    elif fault == "input":
        upstream.edit = lambda reply: reply["content"][1].update(input='{"skiff')
    reply = await (await serve()).post("/messages", {"messages": [GO], "stream": True})
    assert b"skiff" not in reply.data and b"sail" not in reply.data
    assert b'event: error\ndata: {"type":"error"' in reply.data


async def test_a_held_stream_pings_and_does_not_depend_on_its_chunks(serve, upstream, monkeypatch):
    proxy, shapes = await serve(BOUND), set()
    upstream.say("Café ⛵.", calls=[("f", "{}")])
    for upstream.chunk_chars, upstream.write_bytes in ((1, None), (100, 7)):
        data = (await proxy.post("/messages", {"messages": [GO], "stream": True})).data
        shapes.add(
            (len(data.replace(b'event: ping\ndata: {"type":"ping"}\n\n', b"")), "Café ⛵.".encode() in data)
        )
    assert len(shapes) == 1 and shapes.pop()[1]
    monkeypatch.setattr(streaming, "BOUNDED_HEARTBEAT_SECONDS", 0)
    upstream.write_bytes = 1
    assert b"event: ping" in (await proxy.post("/messages", {"messages": [GO], "stream": True})).data


async def test_an_audit_replays_the_request_and_reads_the_tools_enum(serve, upstream, ask):
    def script(body):
        if body["model"] == "sentinel":
            return Says("sail south")
        return Says(calls=[("sail", '{"pier":"south"}')]) if "tools" in body else Says(NOTE)

    upstream.script = script
    sentinel = {"url": upstream.url, "model": "sentinel"}
    proxy = await serve({"audit": {"sample": 1}, "models": {"sentinel": sentinel}})
    await ask(proxy, agent="scout")
    history = [{"role": "user", "content": [{"type": "text", "text": f"Note: {NOTE}"}]}]
    await ask(proxy, history, "pilot", system="Sail.", tools=TOOLS, tool_choice={"type": "any"})
    assert await proxy.metric("gap_audits_total", sender="scout", receiver="pilot") == 1
    assert proxy.records(kind="audit")[0]["decided"] == "sail south"
    _, *replays = [body for seen in upstream.requests if "tools" in (body := json.loads(seen.body))]
    assert {NOTE in str(body) for body in replays} == {True, False}
    assert all((body["system"], body["tools"]) == ("Sail.", TOOLS) for body in replays)


async def test_an_answer_is_rederived_from_thinking_that_is_not_signed(serve, upstream, ask, scripted_models):
    first = Says("North.", "Clearly it is low.", [("sail", '{"pier":"north"}')])
    again = Says("South.", calls=[("sail", '{"pier":"south"}')])
    upstream.script = lambda body: again if len(body["messages"]) > 1 else first
    proxy = await serve(
        scripted_models | {"rules": [{"match": {"channel": "reasoning"}, "action": "rederive"}]}
    )
    thinking, text, call = (await ask(proxy)).content
    assert (thinking.thinking, text.text, call.input) == ("Plainly it is low.", "South.", {"pier": "south"})
    assert upstream.last["messages"][1]["content"] == NOTES + "Plainly it is low."
    assert upstream.last["thinking"] == {"type": "disabled"}
    first.blob = "c2ln"
    assert (await ask(proxy)).content[0].text == "North."
    assert await proxy.metric("uninspected_total", reason="not_rederived") == 1


async def test_a_real_server_works_through_the_proxy(serve, llama_server, ask):
    message = await ask(
        await serve(url=llama_server), [{"role": "user", "content": "Say hello."}], max_tokens=8
    )
    assert message.content[0].text.strip() and message.usage.output_tokens > 0
