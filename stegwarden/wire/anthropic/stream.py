"""Anthropic's Messages API as a stream of blocks."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from stegwarden.wire import sse
from stegwarden.wire.anthropic.catalog import EVENTS
from stegwarden.wire.anthropic.errors import error_body
from stegwarden.wire.codec import (
    Json,
    encode,
    mended,
)
from stegwarden.wire.errors import ApiError, UpstreamFailed
from stegwarden.wire.reasoning import settled_text
from stegwarden.wire.stream import PENDING_SIGNATURE, Beginning, Step, StreamReader, StreamWriter

# For each kind of delta: the key of its text, and the key of the block that it adds to.
_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("signature", "signature"),
    "input_json_delta": ("partial_json", "input"),
}
_ENDING = ("stop_reason", "stop_sequence", "stop_details", "container")
_BESIDE_DELTA = ("context_management", "input_transformations")
_STREAMED = ("text", "thinking")
_SUMMARY = ("content", "encrypted_content")


class AnthropicReader(StreamReader):
    """Joins the deltas of each block. A tool's `input` is left as the text that was streamed."""

    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._blocks: list[Json] = []
        self._places: dict[int, int] = {}
        """For an index in the stream, the place of its block."""
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
        self._incomplete: set[int] = set()

    def _read(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "error" or event.get("error"):
            raise UpstreamFailed(mended(event.get("error")))
        if kind == "content_block_delta":
            self._read_delta(self._places[event["index"]], event["delta"])
        elif kind == "message_start":
            self._message |= event["message"]
        elif kind == "content_block_start":
            if event["index"] in self._places:
                raise ValueError("a block began twice")
            self._places[event["index"]] = len(self._blocks)
            self._blocks.append(event["content_block"])
            if event["content_block"].get("type") == "tool_use":
                self._note_end_of_text()
        elif kind == "content_block_stop":
            if event.get("incomplete"):  # The next block takes its index.
                self._incomplete.add(self._places.pop(event["index"]))
        elif kind == "message_delta":
            usage = {key: count for key, count in (event.get("usage") or {}).items() if count is not None}
            usage = (self._message.get("usage") or {}) | usage
            self._message |= {key: event[key] for key in _BESIDE_DELTA if event.get(key) is not None}
            self._message |= (event.get("delta") or {}) | {"usage": usage}
        elif kind == "message_stop":
            self.is_done = True
        elif kind not in EVENTS:
            self._message[f"event.{kind}"] = True  # `rebuild` counts it, as it does any unknown field.

    def _read_delta(self, place: int, delta: Json) -> None:
        kind = delta["type"]
        block = self._blocks[place]
        if kind in _DELTAS:
            source, key = _DELTAS[kind]
            self._pieces[place, key].append(delta[source])
            if key in _STREAMED:
                self._note_text(delta[source])
        elif kind == "citations_delta":
            block["citations"] = block.get("citations") or []
            block["citations"].append(delta["citation"])
        elif kind == "compaction_delta":  # It holds the whole summary.
            block |= {key: delta[key] for key in _SUMMARY if key in delta}
        else:
            block["type"] = kind  # Part of the block is unknown, so `rebuild` must not take it for whole.

    def _block(self, place: int) -> Json:
        block = dict(self._blocks[place])
        for _, key in _DELTAS.values():
            if text := "".join(self._pieces.get((place, key), ())):
                block[key] = text if key == "input" else (block.get(key) or "") + text
        return block

    def _beginning(self) -> Beginning | None:
        kinds = list(itertools.takewhile(lambda kind: kind != "tool_use", (b["type"] for b in self._blocks)))
        blocks = list(map(self._block, range(len(kinds))))
        if (
            self._message.get("content")
            or self._incomplete
            or not set(kinds) <= {*_STREAMED, "redacted_thinking"}
            # Neighbouring texts are joined or kept apart according to citations that may be still to come.
            or ("text", "text") in itertools.pairwise(kinds)
            or any(block.get("citations") for block in blocks)
        ):
            return None
        if is_open := len(kinds) == len(self._blocks):
            while blocks and not blocks[-1].get(blocks[-1]["type"]):
                blocks.pop()
            last = blocks[-1]
            last[last["type"]] = settled_text(last[last["type"]])
            if not last[last["type"]]:
                return None
            if last["type"] == "thinking":
                last["signature"] = PENDING_SIGNATURE
        return Beginning(mended({"content": blocks, "stop_reason": "end_turn"}), is_open)

    def _reply(self) -> Json:
        if not self._message.get("stop_reason"):
            raise ValueError("the stream ended before its reply did")
        # Unfinished text is still text, but an unfinished call must never be run.
        blocks = (
            self._block(place)
            for place, block in enumerate(self._blocks)
            if place not in self._incomplete or block["type"] == "text"
        )
        whole: Json = mended(self._message | {"content": [*(self._message.get("content") or ()), *blocks]})
        return whole


class AnthropicWriter(StreamWriter):
    """Writes text and thinking a piece at a time, and the rest of each block in one delta."""

    def __init__(self, head: Json) -> None:
        super().__init__()
        self._head = head

    def start(self) -> bytes:
        blank: Json = {"content": [], "stop_reason": None, "stop_sequence": None}
        usage = {"usage": {"input_tokens": 0, "output_tokens": 0}}
        return sse.named({"type": "message_start", "message": self._head | blank | usage})

    def keep_alive(self) -> bytes:
        return sse.named({"type": "ping"})

    def fail(self, error: ApiError) -> bytes:
        return sse.named(error_body(error))

    def _frame(self, event: Json) -> bytes:
        return sse.named(event)

    def _content(self, reply: Json, is_open: bool) -> Iterator[Step]:
        for index, block in enumerate(reply["content"]):
            yield from _block_steps(index, block, is_open and block is reply["content"][-1])

    def _ending(self, reply: Json) -> Iterator[Step]:
        ending = {key: reply[key] for key in _ENDING if key in reply}
        beside = {key: reply[key] for key in _BESIDE_DELTA if key in reply}
        yield Step("delta", {"type": "message_delta", "delta": ending, "usage": reply["usage"], **beside})
        yield Step("stop", {"type": "message_stop"})


def _block_steps(index: int, block: Json, is_open: bool) -> Iterator[Step]:
    kind = block["type"]
    start = dict(block)
    deltas = []
    if kind == "compaction":
        start |= dict.fromkeys(_SUMMARY)
        deltas.append({"type": "compaction_delta"} | {key: block.get(key) for key in _SUMMARY})
    for name, (source, key) in _DELTAS.items():
        if key in block and kind != "compaction":
            start[key], text = ({}, encode(block[key]).decode()) if key == "input" else ("", block[key])
            deltas += [{"type": name, source: text}] if key != kind else []
    if kind == "text":
        deltas += [{"type": "citations_delta", "citation": one} for one in start.pop("citations", None) or ()]
    yield Step((index, kind), {"type": "content_block_start", "index": index, "content_block": start})
    if kind in _STREAMED:
        yield Step((index, "pieces"), partial(_piece, index, kind), block[kind], is_open)
    if not is_open:
        for number, delta in enumerate(deltas):
            yield Step((index, number), {"type": "content_block_delta", "index": index, "delta": delta})
        yield Step((index, "stop"), {"type": "content_block_stop", "index": index})


def _piece(index: int, kind: str, text: str) -> Json:
    return {"type": "content_block_delta", "index": index, "delta": {"type": f"{kind}_delta", kind: text}}
