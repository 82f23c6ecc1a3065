"""The Responses API as a stream of events."""

import itertools
from collections.abc import Iterator
from typing import Any

from stegwarden.wire import sse
from stegwarden.wire.codec import (
    Json,
    mended,
)
from stegwarden.wire.errors import ApiError, UpstreamFailed
from stegwarden.wire.reasoning import settled_text
from stegwarden.wire.responses.catalog import EVENTS
from stegwarden.wire.stream import Beginning, Step, StreamReader, StreamWriter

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
_DELTAS = {f"response.{event}.delta": kind for kind, (_, _, event, _) in _PARTS.items()}
_LISTS = ("summary", "content")
_WITH_TEXT = ("message", "reasoning")
_KNOWN_AT_START = ("type", "id", "role", "phase")


class ResponsesReader(StreamReader):
    """Takes the reply from the last event, which repeats all of it, and its beginning from the deltas."""

    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._response: Json | None = None
        self._unknown: Json = {}
        """Unknown events, which `rebuild` counts as it does unknown fields."""
        self._added: list[Json] = []
        self._parts: dict[tuple[str, Any], list[str]] = {}
        """The deltas of the item that was added last, by the kind and the index of their part."""

    def _read(self, event: Json) -> None:
        kind = event.get("type")
        if type(kind) is str and (part := _DELTAS.get(kind)):
            self._parts.setdefault((part, str(event.get(_PARTS[part][3]))), []).append(event.get("delta", ""))
            self._note_text(event.get("delta"))
        elif kind == "response.output_item.added":
            self._added.append(event.get("item") or {})
            self._parts = {}
            if self._added[-1].get("type") not in _WITH_TEXT:
                self._note_end_of_text()
        elif kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete"):
            self._response = event["response"]
            self.is_done = True
        elif kind == "response.failed":
            raise UpstreamFailed(mended(event["response"].get("error")))
        elif kind == "error" or event.get("error"):
            raise UpstreamFailed(mended(event.get("error") or event))
        elif str(kind) not in EVENTS:
            self._unknown[f"event.{str(kind).removeprefix('response.')}"] = True

    def _beginning(self) -> Beginning | None:
        leading = list(itertools.takewhile(lambda item: item.get("type") in _WITH_TEXT, self._added))
        if len(leading) < len(self._added):
            items = self._items[: len(leading)]
            is_whole = [item["type"] for item in items] == [item["type"] for item in leading]
            return Beginning(mended({"output": items}), is_open=False) if is_whole else None
        kinds = [kind for kind, _ in self._parts]
        texts = ["".join(pieces) for pieces in self._parts.values()]
        is_in_order = kinds == sorted(kinds, key=lambda kind: kind != "summary_text")
        if len(self._items) < len(leading) - 1 or not texts or not is_in_order:
            return None
        texts[-1] = settled_text(texts[-1])
        item = {key: leading[-1][key] for key in _KNOWN_AT_START if key in leading[-1]}
        for kind, text in zip(kinds, texts, strict=True):
            part = {"type": kind, _PARTS[kind][0]: text}
            item.setdefault("summary" if kind == "summary_text" else "content", []).append(part)
        output = [*self._items[: len(leading) - 1], item]
        return Beginning(mended({"output": output}), is_open=True) if texts[-1] else None

    def _reply(self) -> Json:
        if self._response is None:
            raise ValueError("the stream ended before its reply did")
        output = self._response.get("output") or self._items  # Some servers do not repeat the items.
        whole: Json = mended(self._response | self._unknown | {"output": output})
        return whole


class ResponsesWriter(StreamWriter):
    """The API sends each text five times. All five are written from the rebuilt reply."""

    def __init__(self, head: Json) -> None:
        super().__init__()
        self._in_progress = head | {"status": "in_progress", "output": []}
        self._numbers = itertools.count()

    def start(self) -> bytes:
        return self._frame({"type": "response.created", "response": self._in_progress})

    def keep_alive(self) -> bytes:
        """An empty delta would need an item to belong to, and the reply may have none of that kind."""
        return self._frame({"type": "response.in_progress", "response": self._in_progress})

    def fail(self, error: ApiError) -> bytes:
        """The API documents the flat fields, and the SDK raises only if it also finds `error`.

        Codex reads the cause, such as an overflow, from `response.failed` alone. It tries again five times
        after a code that it does not know, so a final refusal has the API's own code for one there.
        """
        cause = {"code": error.code, "message": str(error)}
        final = {"code": "invalid_prompt"} if error.retry is False else {}
        failed = self._in_progress | {"status": "failed", "error": cause | final}
        events = (
            {"type": "error", "param": None, **cause, **error.body()},
            {"type": "response.failed", "response": failed},
        )
        return b"".join(map(self._frame, events))

    def _frame(self, event: Json) -> bytes:
        return sse.named(event | {"sequence_number": next(self._numbers)})

    def _content(self, reply: Json, is_open: bool) -> Iterator[Step]:
        for index, item in enumerate(reply["output"]):
            yield from _item_steps(index, item, is_open and item is reply["output"][-1])

    def _ending(self, reply: Json) -> Iterator[Step]:
        yield Step("end", {"type": f"response.{reply['status']}", "response": reply})


def _item_steps(index: int, item: Json, is_open: bool) -> Iterator[Step]:
    kind = item["type"]
    place = {"item_id": item.get("id"), "output_index": index}
    key, name = _CALLS.get(kind, ("", ""))
    added = item | {key: ""} if key else item
    parts = []
    if kind in _WITH_TEXT:
        parts = [(number, part) for key in _LISTS for number, part in enumerate(item.get(key) or ())]
        added = {key: item[key] for key in _KNOWN_AT_START if key in item}
        added |= (
            {"status": "in_progress", "content": []}
            if kind == "message"
            else {"summary": []} | ({"content": []} if item.get("content") else {})
        )
    yield Step((index, kind), {"type": "response.output_item.added", "output_index": index, "item": added})
    if key:
        yield Step((index, "delta"), {"type": f"response.{name}.delta", **place, "delta": item[key]})
        yield Step(
            (index, key), {"type": f"response.{name}.done", **place, "name": item["name"], key: item[key]}
        )
    for number, part in parts:
        yield from _part_steps(part, place, number, is_open and part is parts[-1][1])
    if not is_open:
        yield Step(
            (index, "done"), {"type": "response.output_item.done", "output_index": index, "item": item}
        )


def _part_steps(part: Json, place: Json, number: int, is_open: bool) -> Iterator[Step]:
    kind = part["type"]
    key, part_name, text_name, index_name = _PARTS[kind]
    name = place["output_index"], kind, number
    place = place | {index_name: number}
    empty: Json = {"type": kind, key: ""} | ({"annotations": []} if kind == "output_text" else {})
    extra: Json = {"logprobs": []} if kind == "output_text" else {}
    yield Step((name, "added"), {"type": f"response.{part_name}.added", **place, "part": empty})
    delta = {"type": f"response.{text_name}.delta", **place, **extra}
    yield Step((name, "pieces"), lambda text: delta | {"delta": text}, part[key], is_open)
    if not is_open:
        yield Step((name, "text"), {"type": f"response.{text_name}.done", **place, key: part[key], **extra})
        yield Step((name, "done"), {"type": f"response.{part_name}.done", **place, "part": part})
