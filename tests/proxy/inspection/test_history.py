import json

import pytest

from stegwarden.proxy.inspection import history

NOTE = "The north pier is closed until noon, so take the ferry from the south one."
FILE = "\ufeffall:\r\n\tcc -o a  a.c \r\n# prix : 10 €\r\n\r\n\r\n"


def user(text):
    return {"role": "user", "content": text}


async def test_an_agent_that_reads_and_edits_a_file_loses_nothing(serve, upstream, route, stream):
    proxy = await serve()
    arguments = {"new": "all:\r\n", "old": FILE[1:]}
    upstream.say(calls=[("edit", json.dumps(arguments))])
    result = (
        {"role": "tool", "content": FILE}
        if route == "chat"
        else {"type": "function_call_output", "output": FILE}
    )
    pasted = user(f"Thought: read it\nObservation: {FILE}")
    reply = await proxy.ask(route, [result, pasted], stream=stream)
    assert upstream.last["messages" if route == "chat" else "input"] == [result, pasted]
    spelt = json.dumps(json.dumps(arguments, ensure_ascii=False, separators=(",", ":")), ensure_ascii=False)
    assert spelt.encode() in reply.data


@pytest.mark.parametrize(
    "template", ["{}", "Context:\n{}\n\nNow answer.", 'She wrote "{}" to you', "They say {} Go."]
)
async def test_the_sender_is_known_inside_a_template(serve, upstream, template):
    proxy = await serve()
    upstream.say(NOTE)
    await proxy.ask(agent="scout")
    await proxy.ask("responses", template.format(NOTE), agent="pilot")
    assert proxy.records(direction="inbound", agent="pilot")[0]["senders"] == ["scout"]
    assert await proxy.metric("gap_conclusive", sender="scout", receiver="pilot") == 0


@pytest.mark.parametrize(
    "says",
    [
        {"calls": [("delegate", json.dumps({"task": NOTE}))]},
        {"text": f"Thought: done\nFinal Answer: {NOTE}"},
        {"text": f'<code>\npilot(task="{NOTE}")'},
    ],
)
async def test_the_part_that_a_framework_hands_on_is_known(serve, upstream, says):
    proxy = await serve()
    upstream.say(**says)
    await proxy.ask(agent="scout")
    await proxy.ask("chat", f"Your task:\n{NOTE}", agent="pilot")
    assert proxy.records(direction="inbound", agent="pilot")[0]["senders"] == ["scout"]


@pytest.mark.parametrize(("text", "authors"), [("Yes.", ["scout"]), (NOTE, ["scout", "cook"])])
async def test_short_or_ambiguous_text_names_no_sender(serve, upstream, text, authors):
    proxy = await serve()
    upstream.say(text)
    for author in authors:
        await proxy.ask(agent=author)
    await proxy.ask("chat", text, agent="pilot")
    assert proxy.records(direction="inbound", agent="pilot")[0]["senders"] == []


async def test_only_the_first_receipt_is_free(serve, upstream):
    proxy = await serve()
    upstream.say(NOTE)
    await proxy.ask(agent="scout")
    upstream.say("Fine.")
    for turns in (1, 1, 2, 2, 3):
        await proxy.ask("chat", [user(NOTE)] * turns, agent="pilot")
    costs = [record["bits"]["bound"] for record in proxy.records(direction="inbound", agent="pilot")]
    assert [cost > 0 for cost in costs] == [False, True, True]


async def test_text_that_passed_a_laxer_rule_is_new_text(serve, upstream):
    proxy = await serve({"rules": [{"match": {"agent": "scout"}, "action": "pass"}]})
    upstream.say(NOTE)
    await proxy.ask(agent="scout")
    await proxy.ask("chat", NOTE, agent="pilot")
    assert await proxy.metric("inbound_bits_total", agent="pilot") > 0


async def test_senders_are_known_after_a_restart(serve, upstream, tmp_path):
    upstream.say(NOTE)
    first = await serve(state=tmp_path / "state")
    await first.ask(agent="scout")
    await first.stack.aclose()
    second = await serve(state=tmp_path / "state")
    await second.ask("chat", f"Note: {NOTE}", agent="pilot")
    assert second.records(direction="inbound", agent="pilot")[0]["senders"] == ["scout"]


@pytest.mark.parametrize("memory", [1, 10**6])
async def test_a_history_always_gives_the_same_bytes(serve, upstream, monkeypatch, memory):
    monkeypatch.setattr(history, "CACHE_BYTES", memory)
    proxy = await serve()
    turns = [user(f"Turn{chr(0x200B) * (n % 3 == 0)} {n}.") for n in range(40)]
    for count in (1, 2, 5, 30, 31, 12, 40):
        await proxy.ask("chat", turns[:count])
        assert upstream.last["messages"] == [user(f"Turn {n}.") for n in range(count)]
    assert (await proxy.metric("inbound_messages_total") == 40) == (memory > 1)


async def test_instructions_and_a_bare_input_are_inspected(serve, upstream):
    await (await serve()).post("/responses", {"instructions": "Be\u200b brief.", "input": "Go\u200b."})
    assert upstream.last == {"instructions": "Be brief.", "input": "Go.", "store": False}


async def test_inbound_text_is_apart_from_the_agents_budget_and_media_is_counted(serve, upstream):
    proxy = await serve(
        {"rules": [{"action": "pass", "limits": [{"measure": "bound", "bits": 200, "per": "total"}]}]}
    )
    parts = [{"type": "text", "text": NOTE}, {"type": "image_url", "image_url": {"url": "data:,x"}}]
    assert await proxy.text([user(parts)]) == "Hello."
    assert await proxy.metric("inbound_bits_total") > 200
    assert await proxy.metric("uninspected_total", reason="media") == 1
