"""What a client asks for is delivered, or refused with the reason. It never vanishes behind a 200."""

import json

import pytest

from stegwarden.telemetry import metrics
from tests.scripted_upstream import request_in

HIDDEN = "\u200b"
WITHHOLDING = {"unchecked": "withhold", "rules": [{"action": "canonicalize"}]}
BOUND = {
    "rules": [{"action": "canonicalize", "limits": [{"measure": "bound", "bits": 10**6, "per": "total"}]}]
}
COMPACTION = {"type": "compaction", "id": "cmp_1", "encrypted_content": "gAAAAsummary"}
GO_ON = {"role": "user", "content": "Go on."}


def adding(upstream, *items):
    upstream.say()
    upstream.edit = lambda reply: reply.get("output", reply.get("content")).extend(items)


def in_message(upstream, **fields):
    upstream.edit = lambda reply: reply["choices"][0]["message"].update(fields)


async def output(proxy, *args, **fields):
    return json.loads((await proxy.ask("responses", *args, **fields)).data)["output"]


async def test_a_compaction_item_returns_to_its_author_alone(serve, upstream):
    proxy = await serve()
    adding(upstream, COMPACTION)
    assert await output(proxy, [GO_ON, {"type": "compaction_trigger"}]) == [COMPACTION]
    await proxy.ask("responses", [COMPACTION, GO_ON])
    assert upstream.last["input"][0] == COMPACTION
    stolen = await proxy.ask("responses", [COMPACTION, GO_ON], agent="b")
    assert (stolen.status, len(upstream.requests)) == (400, 2) and b"`compaction`" in stolen.data


async def test_the_compact_route_repeats_the_users_turns(serve, upstream):
    proxy = await serve()
    parts = [{"type": "input_text", "text": text} for text in ("Go on.", "Made up.")]
    reply = {
        "id": "c",
        "object": "response.compaction",
        "output": [{"type": "message", "role": "user", "content": parts}, COMPACTION],
    }
    upstream.raw = 200, "application/json", json.dumps(reply).encode()
    turn, summary = (await proxy.client().responses.compact(model="m", input=[GO_ON])).output
    assert (turn.role, [part.text for part in turn.content]) == ("user", ["Go on.", "Made up."])
    assert [record["excerpt"] for record in proxy.records(direction="reply")] == ["Made up."]
    assert (summary.encrypted_content, "store" in upstream.last) == ("gAAAAsummary", False)
    assert (await proxy.ask("responses", [COMPACTION], agent="b")).status == 400


@pytest.mark.parametrize("signed", [{}, {"signature": "c2ln"}])
async def test_a_pause_for_compaction_reaches_the_client_and_goes_back(serve, upstream, signed):
    block = {"type": "compaction", "content": "So far.  So good." if signed else "So far.", **signed}
    upstream.edit = lambda reply: reply.update(content=[block], stop_reason="compaction")
    proxy = await serve()
    reply = json.loads((await proxy.post(*request_in("messages", compaction={"type": "summarize"}))).data)
    assert (reply["content"], reply["stop_reason"]) == ([block], "compaction")
    history = [{"role": "assistant", "content": [block]}, GO_ON]
    await proxy.post(*request_in("messages", messages=history))
    assert upstream.last["messages"] == history


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/responses", {"input": [GO_ON, {"type": "compaction_trigger"}]}),
        ("/responses", {"input": [GO_ON], "context_management": [{"type": "compaction"}]}),
        ("/responses/compact", {"input": [GO_ON]}),
        ("/messages", {"messages": [GO_ON], "compaction": {"type": "summarize"}}),
        ("/messages", {"messages": [GO_ON], "context_management": {"edits": [{"type": "compact_20260112"}]}}),
    ],
)
async def test_compaction_is_refused_where_unchecked_text_is_withheld(serve, upstream, path, fields):
    reply = await (await serve(WITHHOLDING)).post(path, fields)
    assert (reply.status, upstream.requests) == (400, []) and b"its own summary" in reply.data


async def test_an_item_reference_is_what_was_delivered_to_that_caller(serve, upstream):
    proxy = await serve()
    items = []
    for text in (f"Hi{HIDDEN}gh.", "Low."):  # The server gives both the same id.
        upstream.say(text)
        items += await output(proxy)
    references = [{"type": "item_reference", "id": item["id"]} for item in items]
    await proxy.ask("responses", references)
    assert [item["content"][0]["text"] for item in upstream.last["input"]] == ["High.", "Low."]
    assert b"item_not_found" in (await proxy.ask("responses", references, agent="b")).data


SPAWN = {
    "type": "function_call",
    "id": "fc",
    "call_id": "up",
    "name": "spawn_agent",
    "arguments": '{"message":"Go."}',
}


@pytest.mark.parametrize("policy", ["canonical", BOUND])
async def test_a_subagents_task_is_asked_for_in_the_clear(serve, upstream, policy):
    schema = {"properties": {"message": {"type": "string", "encrypted": True}}}
    spawn = {"type": "function", "name": "spawn_agent", "parameters": schema}
    tools = [{"type": "namespace", "name": "collaboration", "tools": [spawn]}]
    proxy = await serve(policy)
    adding(upstream, SPAWN | {"namespace": "collaboration_plain"})
    [call] = await output(proxy, tools=tools)
    assert (call["namespace"], call["encrypted_function_args"]) == ("collaboration", [])
    await proxy.ask("responses", [GO_ON, call], tools=tools)
    assert b"encrypted" not in upstream.requests[-1].body
    assert (
        upstream.last["input"][1]["namespace"] == upstream.last["tools"][0]["name"] == "collaboration_plain"
    )


async def test_a_message_that_is_encrypted_all_the_same_is_counted_or_refused(serve, upstream):
    adding(upstream, SPAWN | {"namespace": "agents", "encrypted_function_args": ["message"]})
    task = {
        "type": "agent_message",
        "content": [{"type": "encrypted_content", "encrypted_content": "gAAAAtask"}],
    }
    proxy = await serve()
    [call] = await output(proxy, [task])
    assert (call["encrypted_function_args"], upstream.last["input"]) == (["message"], [task])
    assert await proxy.metric("uninspected_total", reason="encrypted_message") == 2
    strict = await serve(WITHHOLDING)
    assert [(await strict.ask("responses", [item])).status for item in (GO_ON, task)] == [502, 400]


async def test_a_bound_charges_for_a_namespace(serve, upstream):
    proxy = await serve(BOUND)
    adding(upstream, SPAWN | {"namespace": "meet_at_nine"})
    assert (await output(proxy))[0]["namespace"] == "meet_at_nine"
    assert proxy.records(excerpt="meet_at_nine")[0]["bits"]["bound"] > 8 * len("meet_at_nine")


async def test_a_programs_calls_still_name_their_caller(serve, upstream):
    program = {
        "type": "program",
        "id": "p",
        "call_id": "call_p",
        "code": "look()",
        "fingerprint": "Zg==",
    }
    adding(upstream, program, SPAWN | {"caller": {"type": "program", "caller_id": "call_p"}, "async": True})
    delivered, call = await output(proxy := await serve())
    assert delivered == program
    assert proxy.records(direction="reply", channel="tool_call", excerpt="look()")
    assert (call["caller"]["caller_id"], call["async"]) == ("call_p", True)


async def test_encrypted_reasoning_details_keep_their_calls_id(serve, upstream):
    upstream.say(calls=[("f", "{}"), ("g", "{}")])
    in_message(upstream, reasoning_details=[{"type": "reasoning.encrypted", "id": "up_1", "data": "YQ=="}])
    proxy = await serve()
    message = json.loads((await proxy.ask()).data)["choices"][0]["message"]
    assert message["reasoning_details"][0]["id"] == message["tool_calls"][1]["id"] != "up_1"
    await proxy.ask("chat", [GO_ON, message])
    sent = upstream.last["messages"][1]
    assert sent["reasoning_details"][0]["id"] == sent["tool_calls"][1]["id"] == "up_1"


async def test_images_are_delivered_and_counted_or_refused(serve, upstream, stream):
    in_message(
        upstream, images=[{"type": "image_url", "image_url": {"url": "data:image/png;base64,aW1hZ2U="}}]
    )
    proxy = await serve()
    assert b"base64,aW1hZ2U=" in (await proxy.ask(stream=stream)).data
    assert await proxy.metric("uninspected_total", reason="media") == 1
    strict = await serve(WITHHOLDING)
    refused = (await strict.ask(stream=stream)).data
    assert b"unsupported_reply" in refused and b"aW1hZ2U=" not in refused
    assert (await strict.ask(modalities=["text", "image"])).status == 400


async def test_an_unknown_ending_does_not_look_whole(serve, upstream, stream):
    proxy = await serve()
    upstream.edit = lambda reply: reply["choices"][0].update(finish_reason="abort")
    assert b'"finish_reason":"length"' in (await proxy.ask(stream=stream)).data
    upstream.edit = lambda reply: reply.update(stop_reason="abort")
    assert b'"stop_reason":"max_tokens"' in (await proxy.post(*request_in("messages", stream=stream))).data
    for name in ("finish_reason.abort", "stop_reason.abort"):
        assert await proxy.metric("unknown_total", kind=name) == 1


@pytest.mark.parametrize(
    ("wire", "fields"),
    [
        ("chat", {"logprobs": True}),
        ("completions", {"logprobs": 0}),
        ("responses", {"include": ["message.output_text.logprobs"]}),
    ],
)
async def test_logprobs_are_refused_when_enforcing(serve, wire, fields):
    reply = await (await serve()).post(*request_in(wire, **fields))
    assert reply.status == 400 and b"logprobs`" in reply.data
    assert (await (await serve("monitor")).post(*request_in(wire, **fields))).status == 200


@pytest.mark.parametrize(
    ("wire", "name"), [("responses", "item.sketch"), ("messages", "block.sketch"), ("chat", "part.sketch")]
)
async def test_an_unknown_item_is_refused_counted_and_logged(serve, upstream, stream, wire, name):
    item = {"type": "sketch", "id": "s", "sketch": "pier 9"}
    if wire == "chat":
        in_message(upstream, content=[item])
    else:
        adding(upstream, item)
    for policy in ("canonical", "monitor"):
        proxy = await serve(policy)
        data = (await proxy.post(*request_in(wire, stream=stream))).data
        assert (b"pier 9" in data) == (policy == "monitor") != (f"`{name}`".encode() in data)
        assert await proxy.metric("unknown_total", kind=name) == 1
        assert await proxy.metric("uninspected_total", reason="unknown_item") == 1
        assert [record["name"] for record in proxy.records(kind="unknown")] == [name]


async def test_unknown_fields_are_counted_under_a_bounded_set_of_names(serve, upstream, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_UNKNOWN", 3)
    in_message(upstream, **{f"extra_{number}": "pier 9" for number in range(9)})
    proxy = await serve()
    assert [await proxy.text(), await proxy.text()] == ["Hello."] * 2
    names = [record["name"] for record in proxy.records(kind="unknown")]
    assert names == [f"message.extra_{number}" for number in range(4)]
    assert await proxy.metric("unknown_total", kind="message.extra_0") == 2
    assert await proxy.metric("unknown_total", kind="other") == 12


async def test_moving_a_cache_mark_makes_no_turn_new(serve, upstream):
    def turn(number, is_marked):
        text = f"Tu{HIDDEN}rn {number}."
        content = [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]
        return {"role": "user", "content": content if is_marked else text}

    proxy = await serve()
    for count in range(1, 9):
        history = [turn(number, number in (count - 1, count - 3)) for number in range(count)]
        await proxy.post(*request_in("messages", messages=history))
        assert upstream.last["messages"] == json.loads(json.dumps(history).replace("\\u200b", ""))
        assert await proxy.metric("inbound_messages_total") == count
    await proxy.post(*request_in("messages", messages=[*history, turn(0, True)]))
    assert await proxy.metric("inbound_messages_total") == 9  # The same text in another place is new.
