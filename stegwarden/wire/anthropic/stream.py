"""Anthropic's Messages API as a stream of blocks."""

from collections import defaultdict
from collections.abc import Iterator

from stegwarden.wire import sse
from stegwarden.wire.anthropic.errors import error_body
from stegwarden.wire.codec import (
    Json,
    encode,
    mended,
)
from stegwarden.wire.errors import ApiError, UpstreamFailed
from stegwarden.wire.stream import StreamReader, StreamWriter

# For each kind of delta: the key of its text, and the key of the block that it adds to.
_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("signature", "signature"),
    "input_json_delta": ("partial_json", "input"),
}
_ENDING = ("stop_reason", "stop_sequence", "stop_details", "container")


class AnthropicReader(StreamReader):
    """Joins the deltas of each block. A tool's `input` is left as the text that was streamed."""

    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)

    def _read(self, event: Json) -> None:
        kind = event.get("type")
        delta = event.get("delta") or {}
        if kind == "error" or event.get("error"):
            raise UpstreamFailed(mended(event.get("error")))
        if kind == "message_start":
            self._message = event["message"]
        elif kind == "content_block_start":
            if event["index"] in self._blocks:
                raise ValueError("a block began twice")
            self._blocks[event["index"]] = event["content_block"]
        elif kind == "message_delta":
            usage = {key: count for key, count in (event.get("usage") or {}).items() if count is not None}
            self._message |= {key: delta[key] for key in _ENDING if key in delta}
            self._message["usage"] = (self._message.get("usage") or {}) | usage
        elif kind == "content_block_delta" and delta["type"] == "citations_delta":
            block = self._blocks[event["index"]]
            block["citations"] = block.get("citations") or []
            block["citations"].append(delta["citation"])
        elif kind == "content_block_delta" and delta["type"] in _DELTAS:
            source, key = _DELTAS[delta["type"]]
            self._pieces[event["index"], key].append(delta[source])

    def _reply(self) -> Json:
        if not self._message.get("stop_reason"):
            raise ValueError("the stream ended before its reply did")
        for (index, key), parts in self._pieces.items():
            if text := "".join(parts):
                block = self._blocks[index]
                block[key] = text if key == "input" else (block.get(key) or "") + text
        content = [*(self._message.get("content") or ()), *self._blocks.values()]
        whole: Json = mended(self._message | {"content": content})
        return whole


class AnthropicWriter(StreamWriter):
    """Writes each block with one delta for each of its texts."""

    def __init__(self, head: Json) -> None:
        self._head = head

    def start(self) -> bytes:
        blank: Json = {"content": [], "stop_reason": None, "stop_sequence": None}
        usage = {"usage": {"input_tokens": 0, "output_tokens": 0}}
        return sse.named({"type": "message_start", "message": self._head | blank | usage})

    def keep_alive(self) -> bytes:
        return sse.named({"type": "ping"})

    def finish(self, reply: Json) -> bytes:
        return b"".join(map(sse.named, _events(reply)))

    def fail(self, error: ApiError) -> bytes:
        return sse.named(error_body(error))


def _events(reply: Json) -> Iterator[Json]:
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
