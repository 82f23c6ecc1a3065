"""Once a budget is spent, nothing that the upstream does changes a reply."""

import asyncio
import re

import pytest
from aiohttp import web

from tests.scripted_upstream import Says, chat_reply, request_in

POLICY = {"rules": [{"action": "pass", "limits": [{"measure": "bound", "bits": 128, "per": "total"}]}]}


def transcript(reply):
    headers = {name for name in reply.headers if name not in ("Date", "Content-Length")}
    return reply.status, frozenset(headers), re.sub(rb'"(id|created)": ?[^,]+', b"", reply.data)


async def spend(proxy, upstream):
    upstream.divert = lambda raw: None
    for _ in range(16):
        await proxy.ask()


async def in_flight(proxy, upstream, send, responses):
    """The replies to calls that reached the upstream before the budget was spent, and to one after."""
    release, waiting = asyncio.Event(), iter(responses)

    async def answer(response):
        await release.wait()
        return response

    upstream.divert = lambda raw: answer(next(waiting))
    calls = [asyncio.create_task(send()) for _ in responses]
    while len(upstream.requests) < len(responses):
        await asyncio.sleep(0.005)
    await spend(proxy, upstream)
    release.set()
    replies = await asyncio.gather(*calls)
    asked = len(upstream.requests)
    replies.append(await send())
    assert len(upstream.requests) == asked
    return replies


async def test_calls_in_flight_all_get_the_constant_reply(serve, upstream, stream):
    proxy = await serve(POLICY)
    responses = [web.json_response(chat_reply(*[Says("Hi.")] * count)) for count in (1, 2, 7)]
    responses += web.Response(status=418), web.json_response({"choices": []})
    replies = await in_flight(proxy, upstream, lambda: proxy.ask(stream=stream), responses)
    assert len(set(map(transcript, replies))) == 1


@pytest.mark.parametrize("path", ["/embeddings", "/messages/count_tokens", "/models"])
async def test_routes_that_are_not_inspected_are_constant_too(serve, upstream, path):
    proxy = await serve(POLICY)

    async def send():
        method = "GET" if path == "/models" else "POST"
        url = f"{proxy.url}/agents/a/v1{path}"
        async with proxy.session.request(method, url, json=request_in("messages")[1]) as reply:
            reply.data = await reply.read()
            return reply

    assert (await send()).status == 200
    upstream.requests.clear()
    responses = [web.json_response({"n": n}, headers={f"X-{n}": "1"}) for n in (1, 2)] + [
        web.Response(status=429)
    ]
    replies = await in_flight(proxy, upstream, send, responses)
    assert len(set(map(transcript, replies))) == 1 and replies[0].status == 400
