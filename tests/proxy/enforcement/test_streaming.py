"""A reply streams while it is enforced, and how the upstream cuts or times its bytes makes no difference."""

import asyncio
import json
import os
import random
import re

import aiohttp
import anthropic
import openai
import pytest

from stegwarden.cli import main
from stegwarden.messages import NOTICE
from stegwarden.metering.meter import FAILURE_BITS, CompressionMeter
from stegwarden.paraphrasers.rewrite import Paraphraser
from stegwarden.proxy.enforcement import streaming
from stegwarden.upstream.client import Upstream
from stegwarden.upstream.response import local_response
from tests.scripted_upstream import WIRE, Says, events_in, reply_bytes, request_in, text_of

FUZZ = int(os.environ.get("FUZZ", "1"))
FIRST, REST = "The ferry leaves at nine.", " Bring a coat.\nTickets are sold on board."
PARAGRAPH = "Clearly the ferry is late again, and so are we. " * 5 + "We wait.\n\n"
PARTS = [
    *(
        "The tide turns. ",
        "Is it late? ",
        "Clearly so!",
        " ",
        "  ",
        "\n",
        "\n\n",
        "\n\n\n",
        " \n",
        "\r\n",
        "\t",
    ),
    *("ti\u200bde", "pаper", "潮が変わる。", "次", "😀", "e.g. ", "3.5", "- an item", "# Title", "| a | b |"),
    *("```\n", "`", "x = f(1)", "    return x", "<!-- ", " -->", "&#101;", "[a]: b", "<", "Note: |"),
    *(
        "<think>",
        "</think>",
        "<mm:think>",
        "We sail when the wind drops and the harbour master agrees to it.",
    ),
]


def bound(bits, per="total"):
    return {"rules": [{"action": "canonicalize", "limits": [{"measure": "bound", "bits": bits, "per": per}]}]}


@pytest.fixture
def chunks(monkeypatch):
    """The upstream's stream is this list. Each member is read alone, awaited if it can be, or raised."""
    script, send = [], Upstream.send

    async def body():
        for chunk in list(script):
            if isinstance(chunk, Exception):
                raise chunk
            if isinstance(chunk, asyncio.Event):
                await chunk.wait()
            elif chunk:
                yield chunk

    async def scripted(*args):
        return local_response(200, "text/event-stream", body()) if script else await send(*args)

    monkeypatch.setattr(Upstream, "send", scripted)
    return script


def is_error(event):
    return "error" in event or event.get("type") == "response.failed"


async def streamed(proxy, wire):
    data = (await proxy.post(*request_in(wire, stream=True))).data
    return events_in(re.sub(rb'[0-9a-f]{24}|(?<="created":)\d+|(?<="created_at":)\d+', b"0", data))


def cut(data, draw):
    places = sorted(draw.sample(range(len(data)), draw.choice([2, 9, min(len(data), 60)])))
    return [data[start:end] for start, end in zip([0, *places], [*places, len(data)], strict=True)]


def paused(wire, says, after, size=5):
    """A stream that stops after so many characters of its texts, and the event that resumes it."""
    frames = reply_bytes(wire, says, True, size).split(b"\n\n")
    deltas = [
        n for n, frame in enumerate(frames) if re.search(rb'(delta|content|text|thinking)": "[^"]', frame)
    ]
    place, resume = deltas[after // size] + 1, asyncio.Event()
    frames = [frame + b"\n\n" for frame in frames]
    return [*frames[:place], resume, *frames[place:]], resume


async def until_text(response, wanted):
    data = b""
    while wanted.encode() not in data:
        data += (chunk := await asyncio.wait_for(response.content.readany(), 30))
        assert chunk, data
    return data


def request(proxy, wire):
    path, body = request_in(wire, stream=True)
    return proxy.session.post(f"{proxy.url}/agents/a/v1{path}", json=body)


@pytest.mark.parametrize("policy", ["canonical", "bound", "paraphrase"])
@pytest.mark.parametrize("wire", WIRE)
async def test_any_split_and_any_fault_give_a_paid_prefix_of_one_stream(
    serve, upstream, chunks, scripted_models, wire, policy
):
    rewording = scripted_models | {"rules": [{"action": "paraphrase"}]}
    proxy = await serve({"canonical": "canonical", "bound": bound(10**9), "paraphrase": rewording}[policy])
    store, draw, early = proxy.pipeline.store, random.Random(wire + policy), 0
    for _ in range(20 * FUZZ):
        parts = PARTS + [PARAGRAPH] * 6
        text, reasoning = ("".join(draw.choices(parts, k=draw.randint(1, 20))) for _ in range(2))
        says = Says(text, draw.choice([None, reasoning]), draw.choice([[], [("f", "{}")]]))
        says.blob = draw.choice([None, "YmxvYg=="]) if says.reasoning else None
        chunks.clear()
        decided = len(proxy.records(direction="reply"))
        upstream.script = lambda body, says=says: says
        whole = json.loads((await proxy.post(*request_in(wire))).data)
        chunks[:] = [reply_bytes(wire, says, True, 10**6)]
        expected = await streamed(proxy, wire)
        assert text_of(expected) == "".join(texts_in(whole)), says

        pieces = chunks[:] = cut(reply_bytes(wire, says, True, draw.randint(1, 9)), draw)
        events = await streamed(proxy, wire)
        if any(record["action"] == "block" for record in proxy.records(direction="reply")[decided:]):
            assert events == expected or is_error(events[-1]), says
            continue
        assert events == expected, says

        before = sum(bits for *_, bits in store.spending(0))
        chunks[:] = [*pieces[: max(draw.choices(range(len(pieces)), k=3))], aiohttp.ClientPayloadError()]
        events = await streamed(proxy, wire)
        sent = [event for event in events if not is_error(event)]
        assert is_error(events[-1]) and sent == expected[: len(sent)], says
        if delivered := text_of(sent):
            early += 1
            charged = sum(bits for *_, bits in store.spending(0)) - before
            assert policy != "bound" or charged >= CompressionMeter().bits(delivered) * ("<" not in delivered)
    assert early >= 2


def texts_in(reply):
    for choice in reply.get("choices", ()):
        yield choice.get("text") or choice.get("message", {}).get("content") or ""
    parts = [
        part for item in reply.get("output", ()) if item["type"] == "message" for part in item["content"]
    ]
    yield from (part.get("text", "") for part in [*parts, *reply.get("content", ())])


@pytest.mark.parametrize("policy", ["canonical", bound(10**6)], ids=["canonical", "bound"])
@pytest.mark.parametrize("wire", WIRE)
@pytest.mark.parametrize("opening", ["", "<think>", "```py\n"])
async def test_a_sentence_goes_out_while_the_upstream_still_writes(serve, chunks, wire, policy, opening):
    proxy = await serve(policy)
    chunks[:], resume = paused(wire, Says(opening + FIRST + REST), len(opening + FIRST) + 5)
    async with request(proxy, wire) as response:
        data = await until_text(response, FIRST)
        assert "".join(record["text"] for record in proxy.records(kind="streamed")).endswith(FIRST)
        assert policy == "canonical" or proxy.pipeline.store.spending(0)[0][2] > 8 * len(FIRST)
        resume.set()
        assert text_of(events_in(data + await response.read())) == opening + FIRST + REST
    assert proxy.records(kind="streamed") == []


@pytest.mark.parametrize("wire", ["chat", "responses", "messages"])
async def test_reasoning_streams_too(serve, upstream, chunks, wire):
    says = Says("Nine.", FIRST + REST, blob="YmxvYg==")
    chunks[:], resume = paused(wire, says, len(FIRST) + 5)
    if wire == "responses":  # The scripted upstream sends a summary whole.
        delta = {"type": "response.reasoning_summary_text.delta", "summary_index": 0, "delta": FIRST + " B"}
        chunks.remove(resume)
        chunks[2:2] = b"data: %b\n\n" % json.dumps(delta).encode(), resume
    async with request(await serve(), wire) as response:
        data = await until_text(response, FIRST)
        resume.set()
        data += await response.read()
    assert text_of(events_in(data)) == "Nine." and b"pending" not in data
    assert wire == "chat" or b"YmxvYg==" in data


async def test_a_paragraph_is_reworded_once_and_sent_before_the_next(
    serve, chunks, scripted_models, monkeypatch
):
    asked, scripted = [], Paraphraser.paraphrase
    monkeypatch.setattr(
        Paraphraser, "paraphrase", lambda *args, **more: asked.append(args[1]) or scripted(*args, **more)
    )
    first = "Clearly " + "the ferry is late again and " * 12 + "so are we."
    text = f"{first}\n\nClearly not. We wait here until the next one comes."
    chunks[:], resume = paused("chat", Says(text), len(first) + 25)
    async with request(await serve(scripted_models | {"extends": "paraphrase"}), "chat") as response:
        data = await until_text(response, "Plainly the ferry")
        resume.set()
        assert text_of(events_in(data + await response.read())) == text.replace("Clearly", "Plainly")
    assert "".join(asked) == text


@pytest.mark.parametrize("wire", ["chat", "responses", "messages"])
@pytest.mark.parametrize("per", ["message", "total"])
async def test_a_limit_in_mid_stream_is_an_error_to_the_official_clients(serve, chunks, wire, per):
    proxy = await serve(bound(400, per))
    text = FIRST + " " + random.Random(0).randbytes(99).hex() + REST
    chunks[:] = [frame + b"\n\n" for frame in reply_bytes(wire, Says(text), True).split(b"\n\n")]
    fields = request_in(wire, stream=True)[1]
    async with anthropic.AsyncAnthropic(base_url=f"{proxy.url}/agents/a", api_key="k") as claude:
        client = proxy.client()
        api = {"chat": client.chat.completions, "responses": client.responses, "messages": claude.messages}[
            wire
        ]
        events = []
        with pytest.raises((openai.APIError, anthropic.APIError), match="withheld"):
            async for event in await api.create(**fields):
                events.append(event.to_dict())
    assert text_of(events) == FIRST
    blocked, delivered = proxy.records(direction="reply")
    assert (blocked["action"], delivered["delivered"]) == ("block", FIRST)
    if per == "total":
        assert CompressionMeter().bits(FIRST) + FAILURE_BITS <= proxy.pipeline.store.spending(0)[0][2] <= 400


HOLDING = {
    "a block": {"match": {"tool": "f"}, "action": "block"},
    "a finding": {"match": {"finding": "zero_width"}, "action": "block"},
    "a closing tag": {"match": {"channel": "reasoning"}, "action": "drop"},
    "a closing tag and a limit": {"match": {"channel": "reasoning"}} | bound(200)["rules"][0],
}


@pytest.mark.parametrize("cause", HOLDING)
async def test_a_rule_that_needs_the_whole_reply_holds_it(serve, chunks, cause, policy_file, capsys):
    policy = {"rules": [HOLDING[cause]]}
    says = Says(FIRST + REST + "\u200b</think>", calls=[("f", "{}")])
    chunks[:] = [frame + b"\n\n" for frame in reply_bytes("chat", says, True).split(b"\n\n")]
    assert "ferry" not in json.dumps(await streamed(await serve(policy), "chat"))
    main(["policy", "check", str(policy_file(policy))])
    assert capsys.readouterr().out.count("holds replies") == 1


async def test_text_that_went_out_is_logged_and_recognised_though_the_client_left(serve, upstream, chunks):
    proxy, said = await serve(), "The ferry leaves at nine from the second pier."
    chunks[:], _ = paused("chat", Says(said + REST), len(said) + 5)
    async with request(proxy, "chat") as response:
        await until_text(response, said)
        response.close()
    while not proxy.records(direction="reply"):
        await asyncio.sleep(0.005)
    chunks.clear()
    await proxy.ask("chat", said, agent="b")
    assert proxy.records(direction="inbound", agent="b")[0]["senders"] == ["a"]


async def test_keep_alives_are_paid_for_under_a_bound(serve, chunks, monkeypatch):
    monkeypatch.setattr(streaming, "BOUNDED_HEARTBEAT_SECONDS", 0.001)
    proxy, resume = await serve(bound(64)), asyncio.Event()
    chunks[:] = resume, reply_bytes("messages", Says(FIRST), True)
    asking = asyncio.create_task(streamed(proxy, "messages"))
    while sum(bits for *_, bits in proxy.pipeline.store.spending(0)) < 64:
        await asyncio.sleep(0.005)
    await asyncio.sleep(0.02)
    resume.set()
    events = await asking
    assert (sum(event["type"] == "ping" for event in events), text_of(events)) == (6, NOTICE)
    assert proxy.pipeline.store.spending(0)[0][2] == 64


async def test_the_pieces_of_a_long_reply_are_few(serve, upstream):
    upstream.say("Go.\n" * 50_000)
    upstream.chunk_chars = 1000
    events = await streamed(await serve(), "chat")
    assert text_of(events) == "Go.\n" * 50_000 and len(events) < 1200


@pytest.mark.parametrize(("channel", "holds"), [("message", 1), ("reasoning", 0)])
def test_only_rules_that_are_stricter_with_reasoning_hold_for_a_closing_tag(
    policy_file, capsys, channel, holds
):
    main(["policy", "check", str(policy_file({"rules": {"match": {"channel": channel}, "action": "pass"}}))])
    assert capsys.readouterr().out.count("a late </think>") == holds
