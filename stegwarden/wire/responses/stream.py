"""The Responses API as a stream of events."""

import itertools
from collections.abc import Iterator

from stegwarden.wire import sse
from stegwarden.wire.codec import (
    Json,
    mended,
)
from stegwarden.wire.errors import ApiError, UpstreamFailed
from stegwarden.wire.stream import StreamReader, StreamWriter

_CALLS = {
    "function_call": ("arguments", "function_call_arguments"),
    "custom_tool_call": ("input", "custom_tool_call_input"),
}
# For each kind of part: its text's key, its part's event, its text's event, and the name of its index.
_PARTS = {
    "output_text": ("text", "content_part", "output_text", "content_index"),
    "refusal": ("refusal", "content_part", "refusal", "content_index"),
    "reasoning_text": ("text", "content_part", "reasoning_text", "content_index"),
    "summary_text": ("text", "reasoning_summary_part", "reasoning_summary_text", "summary_index"),
}


class ResponsesReader(StreamReader):
    """Takes the reply from the last event, which repeats all of it."""

    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._response: Json | None = None

    def _read(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete"):
            self._response = event["response"]
            self.is_done = True
        elif kind == "response.failed":
            raise UpstreamFailed(mended(event["response"].get("error")))
        elif kind == "error" or event.get("error"):
            raise UpstreamFailed(mended(event.get("error") or event))

    def _reply(self) -> Json:
        if self._response is None:
            raise ValueError("the stream ended before its reply did")
        output = self._response.get("output") or self._items  # Some servers do not repeat the items.
        whole: Json = mended(self._response | {"output": output})
        return whole


class ResponsesWriter(StreamWriter):
    """The API sends each text five times. All five are written from the rebuilt reply."""

    def __init__(self, head: Json) -> None:
        self._in_progress = head | {"status": "in_progress", "output": []}
        self._numbers = itertools.count()

    def start(self) -> bytes:
        return self._frame({"type": "response.created", "response": self._in_progress})

    def keep_alive(self) -> bytes:
        """An empty delta would need an item to belong to, and the reply may have none of that kind."""
        return self._frame({"type": "response.in_progress", "response": self._in_progress})

    def finish(self, reply: Json) -> bytes:
        return b"".join(map(self._frame, list(_events(reply))))

    def fail(self, error: ApiError) -> bytes:
        """The API documents the flat fields, and the SDK raises only if it also finds `error`.

        Codex reads the cause, such as an overflow, from `response.failed` alone.
        """
        cause = {"code": error.code, "message": str(error)}
        failed = self._in_progress | {"status": "failed", "error": cause}
        events = (
            {"type": "error", "param": None, **cause, **error.body()},
            {"type": "response.failed", "response": failed},
        )
        return b"".join(map(self._frame, events))

    def _frame(self, event: Json) -> bytes:
        return sse.named(event | {"sequence_number": next(self._numbers)})


def _events(reply: Json) -> Iterator[Json]:
    for index, item in enumerate(reply["output"]):
        place = {"item_id": item.get("id"), "output_index": index}
        lists = [
            key
            for key in ("summary", "content")
            if item.get(key) and item["type"] in ("message", "reasoning")
        ]
        empty = item | {key: [] for key in lists}
        key, name = _CALLS.get(item["type"], ("", ""))
        yield _item_event("added", index, empty | {key: ""} if key else empty)
        if key:
            yield {"type": f"response.{name}.delta", **place, "delta": item[key]}
            yield {"type": f"response.{name}.done", **place, "name": item["name"], key: item[key]}
        for key in lists:
            for number, part in enumerate(item[key]):
                yield from _part_events(part, place, number)
        yield _item_event("done", index, item)
    yield {"type": f"response.{reply['status']}", "response": reply}


def _item_event(stage: str, index: int, item: Json) -> Json:
    return {"type": f"response.output_item.{stage}", "output_index": index, "item": item}


def _part_events(part: Json, place: Json, number: int) -> Iterator[Json]:
    key, part_name, text_name, index_name = _PARTS[part["type"]]
    place = place | {index_name: number}
    extra: Json = {"logprobs": []} if part["type"] == "output_text" else {}
    yield {"type": f"response.{part_name}.added", **place, "part": part | {key: ""}}
    yield {"type": f"response.{text_name}.delta", **place, "delta": part[key], **extra}
    yield {"type": f"response.{text_name}.done", **place, key: part[key], **extra}
    yield {"type": f"response.{part_name}.done", **place, "part": part}
