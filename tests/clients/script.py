"""The scripted model's turns. Each text has a hidden character, which must not reach the client."""

import asyncio
import itertools
import json
from dataclasses import dataclass, field

from aiohttp import web

from tests.scripted_upstream import Says

HIDDEN = "\u200b"
LONG = "\n\n".join(
    f"Paragraph {number} is about the tide. It comes in, and it goes out." for number in range(400)
)
BOUND = {
    "rules": [{"action": "canonicalize", "limits": [{"measure": "bound", "bits": 10**7, "per": "total"}]}]
}
SHORT = {
    "rules": [{"action": "canonicalize", "limits": [{"measure": "exposure", "bits": 1500, "per": "message"}]}]
}
"""The long answer reaches this limit in mid-stream."""
POLICIES = {"canonical": "canonical", "bound": BOUND, "short": SHORT}


def marked(text):
    return f"{text[:2]}{HIDDEN}{text[2:]}"


@dataclass
class Turn(Says):
    items: list = field(default_factory=list)
    """Items or blocks to add to the reply as they are."""
    usage: dict = field(default_factory=dict)
    error: dict | None = None
    """The body of a 400."""
    failure: dict | None = None
    """The error of a `response.failed` event."""


def say(text, **more):
    return Turn(marked(text), **more)


def call(name, arguments, **more):
    return Turn(calls=[(name, json.dumps(arguments))], **more)


def play(upstream, *turns, choose=None):
    """Answer with each turn in order. `choose` may give one that comes first, for a request's text."""
    waiting = list(turns)
    numbers = itertools.count()

    async def refuse(turn):
        if turn.error:
            return web.json_response(turn.error, status=400)
        event = {"type": "response.failed", "response": {"id": "resp_0", "error": turn.failure}}
        return web.Response(text=f"data: {json.dumps(event)}\n\n", content_type="text/event-stream")

    def edit(reply, turn):
        items = reply.get("output", reply.get("content", []))
        items += turn.items
        for item in items:
            item |= {key: f"{item[key]}_{next(numbers)}" for key in ("id", "call_id") if key in item}
            item |= {"status": "completed"} if item["type"] == "function_call" else {}
        reply["usage"] |= turn.usage

    def divert(raw):
        turn = (choose and choose(raw.decode())) or (waiting.pop(0) if waiting else say("Out of script."))
        upstream.script = lambda body: turn
        upstream.edit = lambda reply: edit(reply, turn)
        return refuse(turn) if turn.error or turn.failure else None

    upstream.divert = divert
    upstream.chunk_chars = 40


def pause_midway(upstream):
    """The upstream ends its stream only once the client has shown some of it."""
    upstream.write_bytes = 20_000
    upstream.pause = asyncio.Event()


def texts(upstream):
    """Each request that reached the model."""
    return [request.body.decode() for request in upstream.requests]


def assert_nothing_refused(proxy, earlier=0):
    """A client may get over a refusal in silence, by doing without something.

    Two are expected: Codex tries a websocket first, and Claude Code asks for /api/hello.
    """
    refusals = [one["text"] for one in proxy.records(kind="refusal") if one["status"] not in (404, 426)]
    assert not refusals[earlier:], refusals
