"""Anthropic Messages as a stream: blocks in pieces in, and each block whole out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from stegwarden.proxy.wire.call import Json, UpstreamFailed, encode
from stegwarden.proxy.wire.sse import mended

# For each kind of delta: the key of its text, and the key of the block that it adds to.
_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("signature", "signature"),
    "input_json_delta": ("partial_json", "input"),
}
_ENDING = ("stop_reason", "stop_sequence", "stop_details", "container")


def assemble(events: Iterable[Any]) -> Json:
    """A tool's `input` is left as the text that was streamed."""
    reply: Json = {}
    blocks: dict[int, Json] = {}
    pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
    for event in events:
        kind = event.get("type")
        delta = event.get("delta") or {}
        if kind == "error" or event.get("error"):
            raise UpstreamFailed(mended(event.get("error")))
        if kind == "message_start":
            reply = event["message"]
        elif kind == "content_block_start":
            if blocks.setdefault(event["index"], event["content_block"]) is not event["content_block"]:
                raise ValueError("a block began twice")
        elif kind == "message_delta":
            usage = {key: count for key, count in (event.get("usage") or {}).items() if count is not None}
            reply |= {key: delta[key] for key in _ENDING if key in delta}
            reply["usage"] = (reply.get("usage") or {}) | usage
        elif kind == "content_block_delta" and delta["type"] == "citations_delta":
            block = blocks[event["index"]]
            block["citations"] = block.get("citations") or []
            block["citations"].append(delta["citation"])
        elif kind == "content_block_delta" and delta["type"] in _DELTAS:
            source, key = _DELTAS[delta["type"]]
            pieces[event["index"], key].append(delta[source])
    if not reply.get("stop_reason"):
        raise ValueError("the stream ended before its reply did")
    for (index, key), parts in pieces.items():
        if text := "".join(parts):
            blocks[index][key] = text if key == "input" else (blocks[index].get(key) or "") + text
    whole: Json = mended(reply | {"content": [*(reply.get("content") or ()), *blocks.values()]})
    return whole


def opening(head: Json) -> Iterator[Json]:
    blank: Json = {"content": [], "stop_reason": None, "stop_sequence": None}
    yield {
        "type": "message_start",
        "message": head | blank | {"usage": {"input_tokens": 0, "output_tokens": 0}},
    }
    while True:
        yield {"type": "ping"}


def events(reply: Json) -> Iterator[Json]:
    for index, block in enumerate(reply["content"]):
        start = dict(block)
        deltas = []
        for kind, (source, key) in _DELTAS.items():
            if key in block:
                start[key], text = ({}, encode(block[key]).decode()) if key == "input" else ("", block[key])
                deltas.append({"type": kind, source: text})
        if block["type"] == "text":
            deltas += [
                {"type": "citations_delta", "citation": one} for one in start.pop("citations", None) or ()
            ]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {key: reply[key] for key in _ENDING if key in reply}
    yield {"type": "message_delta", "delta": ending, "usage": reply["usage"]}
    yield {"type": "message_stop"}
