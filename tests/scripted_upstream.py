"""A scripted provider that speaks each wire format, and can cut its streams anywhere."""

import asyncio
import json
from dataclasses import dataclass, field

from aiohttp import web


@dataclass
class Says:
    text: str | None = None
    reasoning: str | None = None
    calls: list = field(default_factory=list)  # (name, arguments)
    blob: str | None = None


def pieces(text, size):
    return [text[i : i + size] for i in range(0, len(text), size)]


def chat_message(says):
    message = {"role": "assistant", "content": says.text}
    if says.reasoning is not None:
        message["reasoning_content"] = says.reasoning
    if says.calls:
        message["tool_calls"] = [
            {"id": f"up_{i}", "type": "function", "function": {"name": name, "arguments": arguments}}
            for i, (name, arguments) in enumerate(says.calls)
        ]
    return message


def chat_reply(*choices):
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [
            {"index": i, "message": chat_message(s), "finish_reason": "tool_calls" if s.calls else "stop"}
            for i, s in enumerate(choices)
        ],
        "usage": {"prompt_tokens": 11, "completion_tokens": 777, "total_tokens": 788},
    }


def chat_events(reply, size):
    head = {"id": reply["id"], "object": "chat.completion.chunk", "created": 1, "model": "m"}
    streams = []
    for choice in reply["choices"]:
        message = dict(choice["message"])
        deltas = [{"role": message.pop("role")}]
        calls = message.pop("tool_calls", [])
        for key, value in reversed(message.items()):
            deltas += [{key: p} for p in pieces(value, size)] if isinstance(value, str) else [{key: value}]
        for i, call in enumerate(calls):
            opening = call | {"index": i, "function": call["function"] | {"arguments": ""}}
            parts = [
                {"index": i, "function": {"arguments": p}}
                for p in pieces(call["function"]["arguments"], size)
            ]
            deltas += [{"tool_calls": [part]} for part in (opening, *parts)]
        extra = {key: value for key, value in choice.items() if key not in ("message", "finish_reason")}
        streams.append([extra | {"delta": delta} for delta in deltas])
        streams[-1].append({"index": choice["index"], "delta": {}, "finish_reason": choice["finish_reason"]})
    for step in range(max(map(len, streams))):  # Choices interleave, as they do for real.
        yield from (head | {"choices": [stream[step]]} for stream in streams if step < len(stream))
    yield head | {"choices": [], "usage": reply["usage"]}


def responses_reply(says):
    output = []
    if says.reasoning is not None or says.blob:
        summary = [{"type": "summary_text", "text": says.reasoning}] if says.reasoning else []
        output.append({"type": "reasoning", "id": "rs_1", "summary": summary})
        output[-1] |= {"encrypted_content": says.blob} if says.blob else {}
    if says.text is not None:
        part = {"type": "output_text", "text": says.text, "annotations": []}
        output.append(
            {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]}
        )
    for i, (name, arguments) in enumerate(says.calls):
        output.append(
            {
                "type": "function_call",
                "id": f"fc_{i}",
                "call_id": f"up_{i}",
                "name": name,
                "arguments": arguments,
            }
        )
    usage = {"input_tokens": 11, "output_tokens": 777, "total_tokens": 788}
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "status": "completed"}
    return head | {"output": output, "usage": usage}


def responses_events(reply, size):
    yield {"type": "response.created", "response": reply | {"status": "in_progress", "output": []}}
    for index, item in enumerate(reply["output"]):
        at = {"item_id": item["id"], "output_index": index, "content_index": 0}
        blank = (
            {"content": []} if item["type"] == "message" else {"arguments": ""} if "arguments" in item else {}
        )
        yield {"type": "response.output_item.added", "output_index": index, "item": item | blank}
        for piece in pieces(item.get("arguments", ""), size):
            yield {"type": "response.function_call_arguments.delta", **at, "delta": piece}
        for part in item["content"] if item["type"] == "message" else ():
            yield {"type": "response.content_part.added", **at, "part": part | {"text": ""}}
            for piece in pieces(part["text"], size):
                yield {"type": "response.output_text.delta", **at, "delta": piece, "logprobs": []}
            yield {"type": "response.output_text.done", **at, "text": part["text"], "logprobs": []}
            yield {"type": "response.content_part.done", **at, "part": part}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": reply}


def messages_reply(says):
    content = []
    if says.reasoning is not None:
        content.append({"type": "thinking", "thinking": says.reasoning, "signature": says.blob or ""})
    elif says.blob:
        content.append({"type": "redacted_thinking", "data": says.blob})
    if says.text is not None:
        content.append({"type": "text", "text": says.text})
    for i, (name, arguments) in enumerate(says.calls):
        content.append({"type": "tool_use", "id": f"up_{i}", "name": name, "input": json.loads(arguments)})
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": content}
    stop = {"stop_reason": "tool_use" if says.calls else "end_turn", "stop_sequence": None}
    return head | stop | {"usage": {"input_tokens": 11, "output_tokens": 777}}


def messages_events(reply, size):
    blank = {"content": [], "stop_reason": None, "usage": reply["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": reply | blank}
    yield {"type": "ping"}
    for index, block in enumerate(reply["content"]):
        start, deltas = dict(block), []
        for key in {"text", "thinking"} & block.keys():
            start[key] = ""
            deltas += [{"type": f"{key}_delta", key: piece} for piece in pieces(block[key], size)]
        if "input" in block:
            start["input"] = {}
            text = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
            deltas += [{"type": "input_json_delta", "partial_json": p} for p in ("", *pieces(text, size))]
        if block.get("signature"):
            start["signature"] = ""
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        deltas += [{"type": "citations_delta", "citation": note} for note in start.pop("citations", ())]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    stop = {key: reply[key] for key in ("stop_reason", "stop_sequence")}
    yield {
        "type": "message_delta",
        "delta": stop,
        "usage": {"output_tokens": reply["usage"]["output_tokens"]},
    }
    yield {"type": "message_stop"}


def completions_reply(*choices):
    texts = [{"index": i, "text": says.text, "finish_reason": "stop"} for i, says in enumerate(choices)]
    return chat_reply() | {"id": "cmpl-1", "object": "text_completion", "choices": texts}


def completions_events(reply, size):
    head = {key: reply[key] for key in ("id", "object", "created", "model")}
    for choice in reply["choices"]:
        for piece in pieces(choice["text"], size):
            yield head | {"choices": [choice | {"text": piece, "finish_reason": None}]}
        yield head | {"choices": [choice | {"text": ""}]}
    yield head | {"choices": [], "usage": reply["usage"]}


# By the end of a path: its reply and its events. The first that fits is taken.
FORMATS = {
    "/chat/completions": (chat_reply, chat_events),
    "/completions": (completions_reply, completions_events),
    "/responses": (responses_reply, responses_events),
    "/messages": (messages_reply, messages_events),
}


class Upstream:
    def __init__(self):
        self.script = lambda body: Says("Hello.")
        self.edit = None  # Changes the reply, as a dict, before it is sent.
        self.raw = None  # (status, content type, body), sent as it is
        self.chunk_chars, self.write_bytes = 5, None
        self.pause = None  # An event awaited after a stream's first write.
        self.pause_after = 0  # Or after this one, counting from 0 or from the end.
        self.cut = False
        self.refuse = lambda raw: None  # An error status for a request's body.
        self.divert = lambda raw: None  # An awaitable response to it, in place of the script's.
        self.requests, self.sent = [], b""

    def say(self, *args, **kwargs):
        self.script = lambda body: Says(*args, **kwargs)

    @property
    def last(self):
        return json.loads(self.requests[-1].body)

    async def handle(self, request):
        raw = await request.read()
        self.requests.append(Seen(request.path_qs, request.headers, raw))
        if status := self.refuse(raw):
            return web.json_response({"error": {"message": "refused"}}, status=status)
        if diverted := self.divert(raw):
            return await diverted
        if self.raw:
            status, kind, self.sent = self.raw
            return web.Response(
                status=status, body=self.sent, content_type=kind, headers={"Retry-After": "7"}
            )
        if request.path.endswith("/count_tokens"):
            return web.json_response({"input_tokens": len(raw)})
        route = next((end for end in FORMATS if request.path.endswith(end)), None)
        if not route:
            return web.json_response({"object": "list", "data": [{"id": "m", "embedding": [0.5]}]})
        body = json.loads(raw)
        chat, (reply_of, events_of) = route.endswith("/completions"), FORMATS[route]
        reply = reply_of(*(self.script(body) for _ in range(body.get("n", 1) if chat else 1)))
        if self.edit:
            self.edit(reply)
        if not body.get("stream"):
            self.sent = json.dumps(reply, ensure_ascii=False, indent=1).encode()
            return web.Response(body=self.sent, content_type="application/json")
        events = list(events_of(reply, self.chunk_chars))
        frames = [f"data: {json.dumps(event, ensure_ascii=False)}\n\n".encode() for event in events]
        if route == "/messages":
            frames = [f"event: {e['type']}\n".encode() + data for e, data in zip(events, frames, strict=True)]
        frames = frames[: len(frames) // 2] if self.cut else frames + [b"data: [DONE]\n\n"] * chat
        self.sent = b"".join(frames)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for number, data in enumerate(pieces(self.sent, self.write_bytes) if self.write_bytes else frames):
            await response.write(data)
            await (
                self.pause.wait()
                if self.pause and number == self.pause_after % len(frames)
                else asyncio.sleep(0)
            )
        return response


@dataclass
class Seen:
    path: str
    headers: dict
    body: bytes


# For each wire format: its path, the request's fields for one text, and the reply's text.
WIRE = {
    "chat": (
        "/chat/completions",
        lambda text: {"messages": [{"role": "user", "content": text}]},
        lambda reply: reply["choices"][0]["message"]["content"],
    ),
    "responses": (
        "/responses",
        lambda text: {"input": [{"role": "user", "content": text}]},
        lambda reply: reply["output"][-1]["content"][0]["text"],
    ),
    "messages": (
        "/messages",
        lambda text: {"max_tokens": 99, "messages": [{"role": "user", "content": text}]},
        lambda reply: reply["content"][-1]["text"],
    ),
    "completions": (
        "/completions",
        lambda text: {"prompt": text},
        lambda reply: reply["choices"][0]["text"],
    ),
}


def request_in(wire, text="Go on.", **fields):
    """A path and a body."""
    path, carrying, _ = WIRE[wire]
    return path, {"model": "m", **carrying(text), **fields}


def reply_bytes(wire, says, stream, size=5):
    reply_of, events_of = FORMATS[WIRE[wire][0]]
    if not stream:
        return json.dumps(reply_of(says)).encode()
    frames = [f"data: {json.dumps(event)}\n\n" for event in events_of(reply_of(says), size)]
    return "".join(frames + ["data: [DONE]\n\n"] * (wire in ("chat", "completions"))).encode()


def events_in(stream):
    lines = (line.removeprefix(b"data:").strip() for line in stream.splitlines() if line.startswith(b"data:"))
    return [json.loads(line) for line in lines if line != b"[DONE]"]


def text_of(events):
    """The answer's text in any format's events."""
    pieces = []
    for event in events:
        choice = (event.get("choices") or [{}])[0]
        delta = event.get("delta")
        pieces += choice.get("text"), choice.get("delta", {}).get("content")
        pieces.append(delta if event.get("type") == "response.output_text.delta" else None)
        pieces.append(delta.get("text") if isinstance(delta, dict) else None)
    return "".join(filter(None, pieces))
