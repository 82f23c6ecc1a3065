"""The official client gets one decision for one text, on every route and however the upstream cuts it."""

import asyncio
import json

import openai
import pydantic
import pytest

from tests.scripted_upstream import Says

TEXT, CLEAN = (
    "The tide\u200b table  for Pier 3 is r\u0435ady 👩\u200d🚀.",
    "The tide table for Pier 3 is ready 👩\u200d🚀.",
)
CALLS = [("book", '{"seats": 2.0, "name": "\\u0041da"}'), ("pay", "{}")]
CLEAN_CALLS = [("book", '{"seats":2.0,"name":"Ada"}'), ("pay", "{}")]
CHAT = {"model": "m", "messages": [{"role": "user", "content": "Go."}]}
RESPONSES = {"model": "m", "input": "Go."}


def of_chat(completion):
    message = completion.choices[0].message
    assert message.role == "assistant"
    return message.content, [(c.function.name, c.function.arguments) for c in message.tool_calls]


def of_chunks(chunks):
    deltas = [chunk.choices[0].delta for chunk in chunks if chunk.choices]
    calls = [(c.function.name, c.function.arguments) for delta in deltas for c in delta.tool_calls or ()]
    return "".join(delta.content or "" for delta in deltas), calls


def of_response(response):
    return response.output_text, [(i.name, i.arguments) for i in response.output if i.type == "function_call"]


def of_events(events):
    assert [event.sequence_number for event in events] == list(range(len(events)))
    text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
    items = [event.item for event in events if event.type == "response.output_item.done"]
    return text, [(item.name, item.arguments) for item in items if item.type == "function_call"]


def sync_ways(url):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="k") as client:
        yield of_chat(client.chat.completions.create(**CHAT))
        yield of_chat(client.chat.completions.with_raw_response.create(**CHAT).parse())
        yield of_chunks(list(client.chat.completions.create(**CHAT, stream=True)))
        with client.chat.completions.stream(**CHAT) as helper:
            yield of_chat(helper.get_final_completion())
        yield of_response(client.responses.create(**RESPONSES))
        yield of_events(list(client.responses.create(**RESPONSES, stream=True)))
        with client.responses.stream(**RESPONSES) as helper:
            yield of_response(helper.get_final_response())


async def async_ways(client):
    yield of_chat(await client.chat.completions.create(**CHAT))
    yield of_chunks([chunk async for chunk in await client.chat.completions.create(**CHAT, stream=True)])
    async with client.chat.completions.stream(**CHAT, stream_options={"include_usage": True}) as helper:
        yield of_chat(await helper.get_final_completion())
    yield of_response(await client.responses.create(**RESPONSES))
    yield of_events([event async for event in await client.responses.create(**RESPONSES, stream=True)])
    async with client.responses.stream(**RESPONSES) as helper:
        yield of_response(await helper.get_final_response())


@pytest.mark.parametrize(("chars", "size"), [(1, None), (7, 1), (1000, 13), (3, 10**6)])
async def test_every_way_gives_the_same_decision(serve, upstream, chars, size):
    proxy = await serve()
    upstream.say(TEXT, reasoning="Check\u200b first.", calls=CALLS)
    upstream.chunk_chars, upstream.write_bytes = chars, size
    results = await asyncio.to_thread(list, sync_ways(proxy.url))
    results += [result async for result in async_ways(proxy.client())]
    assert results == [(CLEAN, CLEAN_CALLS)] * 13
    records = proxy.records(direction="reply", channel="message")
    assert len(records) == 13
    assert len({json.dumps([r["action"], r["findings"], r["bits"], r["delivered"]]) for r in records}) == 1


async def test_every_choice_is_inspected(serve, upstream):
    texts = iter(["One\u200b.", "Two\u200b.", "Three\u200b."] * 2)
    upstream.script = lambda body: Says(next(texts))
    client = (await serve()).client()
    whole = await client.chat.completions.create(**CHAT, n=3)
    async with client.chat.completions.stream(**CHAT, n=3) as helper:
        streamed = await helper.get_final_completion()
    for completion in (whole, streamed):
        assert [(c.message.role, c.message.content) for c in completion.choices] == [
            ("assistant", text) for text in ("One.", "Two.", "Three.")
        ]


class Booking(pydantic.BaseModel):
    seats: int
    pier: str


async def test_structured_output_is_respelt_and_still_parses(serve, upstream):
    upstream.say('{\n  "pier": "north",\n  "seats": 2e0\n}')
    client = (await serve()).client()
    message = (await client.chat.completions.parse(**CHAT, response_format=Booking)).choices[0].message
    response = await client.responses.parse(**RESPONSES, text_format=Booking)
    assert message.content == response.output_text == '{"seats":2,"pier":"north"}'
    assert message.parsed == response.output_parsed == Booking(seats=2, pier="north")


async def test_a_cut_stream_raises_rather_than_ends(serve, upstream):
    upstream.say("A long answer that never finishes.")
    upstream.cut = True
    client = (await serve()).client()
    for create, fields in ((client.chat.completions.create, CHAT), (client.responses.create, RESPONSES)):
        with pytest.raises(openai.APIError, match="cut short"):
            [event async for event in await create(**fields, stream=True)]


async def test_models_and_embeddings_pass_through(serve, upstream):
    proxy = await serve()
    client = proxy.client()
    assert (await client.models.list()).data[0].id == "m"
    assert (await client.embeddings.create(model="m", input="x")).data[0].embedding == [0.5]
    assert [request.path for request in upstream.requests] == ["/v1/models", "/v1/embeddings"]
    assert await proxy.metric("uninspected_total", reason="embeddings") == 1


async def test_a_real_server_works_through_the_proxy(serve, llama_server):
    client = (await serve(url=llama_server)).client()
    asked = {"model": "m", "temperature": 0, "messages": [{"role": "user", "content": "Say hello."}]}
    whole = await client.chat.completions.create(**asked, max_tokens=8)
    chunks = await client.chat.completions.create(**asked, max_tokens=8, stream=True)
    streamed, _ = of_chunks([chunk async for chunk in chunks])
    assert "hello" in whole.choices[0].message.content.lower()
    assert "hello" in streamed.lower()
    assert whole.choices[0].logprobs is None
