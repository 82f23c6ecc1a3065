"""Chat Completions as a stream of deltas."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from stegwarden.wire.chat.history import REASONING_TEXT
from stegwarden.wire.codec import Json, encode, mended
from stegwarden.wire.errors import ApiError, UpstreamFailed
from stegwarden.wire.reasoning import settled_text
from stegwarden.wire.stream import Beginning, Step, StreamReader, StreamWriter

_GROWING = {
    *("content", "refusal", "reasoning", "reasoning_content"),
    *("arguments", "input", "text", "summary", "thinking", "signature", "name"),
}
_INDEXED = {"tool_calls", "reasoning_details", "thinking_blocks"}
_STREAMED = (*REASONING_TEXT, "content", "text")
_CALLS = ("tool_calls", "function_call")
_TEXT_OF_CHOICE = ("delta", "message", "text")


class _Text(list[str]):
    """Joined once at the end, which keeps a long stream linear."""


class ChatReader(StreamReader):
    """Merges the deltas of each choice into its message."""

    def __init__(self) -> None:
        super().__init__()
        self._envelope: Json = {}
        self._choices: dict[int, Json] = {}

    def _read(self, event: Json) -> None:
        if event.get("error"):
            raise UpstreamFailed(mended(event["error"]))
        if event.get("usage"):
            self._envelope |= event
        for part in event.get("choices") or ():
            index = part.get("index") or 0
            choice = self._choices.get(index) or self._choices.setdefault(index, {"message": {}})
            _merge(choice["message"], delta := self._delta(part))
            for key, value in delta.items() if not index else ():
                if key in _STREAMED:
                    self._note_text(value)
                elif value and key in _CALLS:
                    self._note_end_of_text()
            if part.get("finish_reason"):
                # Servers put fields of their own in the last chunks, and `rebuild` is to count those.
                self._envelope = event | self._envelope
                choice |= {key: value for key, value in part.items() if key not in _TEXT_OF_CHOICE}

    def _delta(self, part: Json) -> Json:
        return part.get("delta") or {}

    def _beginning(self) -> Beginning | None:
        message = self._choices[0]["message"]
        texts = {key: _finish(message[key]) for key in _STREAMED if key in message}
        keys = _leading_keys(texts)
        if not keys or any(type(texts[key]) is not str for key in keys):
            return None
        texts = {key: texts[key] for key in keys}
        if is_open := not any(map(message.get, _CALLS)):
            texts[keys[-1]] = settled_text(texts[keys[-1]])
        reply = self._as_reply({}, [{"message": texts}])
        return Beginning(reply, is_open) if texts[keys[-1]] else None

    def _as_reply(self, envelope: Json, choices: list[Json]) -> Json:
        whole: Json = mended(envelope | {"choices": choices})
        return whole

    def _reply(self) -> Json:
        choices = [self._choices[index] for index in sorted(self._choices)]
        if not choices or not (self.is_done or all("finish_reason" in choice for choice in choices)):
            raise ValueError("the stream ended before its reply did")
        envelope = {key: value for key, value in self._envelope.items() if value is not None}
        return self._as_reply(envelope, list(map(_finish, choices)))


def _leading_keys(message: Json) -> list[str]:
    """The fields that are sent first. Reasoning that a server repeats in other fields comes later."""
    reasoning = [key for key in REASONING_TEXT if message.get(key)][:1]
    return reasoning + [key for key in ("content", "text") if message.get(key)]


def _merge(whole: Json, delta: Json) -> None:
    for key, value in delta.items():
        if value is None:
            continue
        if key in _GROWING:
            text = whole.get(key) or whole.setdefault(key, _Text())
            if not (key == "name" and text == [value]):  # Some servers repeat the name in every chunk.
                text.append(value)
        elif key in _INDEXED:
            entries = whole.get(key) or whole.setdefault(key, _Entries())
            for part in value:
                _merge(entries.continued_by(part, key), part)
        elif type(value) is dict:
            _merge(whole.setdefault(key, {}), value)
        elif type(value) is list:
            whole.setdefault(key, []).extend(value)
        elif value != "":
            whole[key] = value


class _Entries:
    """The entries of a list that deltas add to, in the order in which they began."""

    def __init__(self) -> None:
        self.all: list[Json] = []
        self._open: dict[Any, Json] = {}

    def continued_by(self, part: Json, key: str) -> Json:
        """With no index it is the entry with the delta's id, or else the last."""
        last = self.all[-1] if self.all else None
        if key == "thinking_blocks" or part.get("data"):
            if last is None or part.get("data") or last.get("data") or any(last.get("signature", ())):
                return self._begin()
            return last
        place = part.get("id")
        if part.get("index") is not None:
            place = part["index"], key == "tool_calls" or part.get("type")
        elif not place:
            return self._begin() if last is None else last
        entry = self._open.get(place)
        if entry is None or (key == "tool_calls" and _is_another_call(entry, part)):
            entry = self._open[place] = self._begin()
        return entry

    def _begin(self) -> Json:
        self.all.append({})
        return self.all[-1]


def _is_another_call(call: Json, part: Json) -> bool:
    """Some servers give every call index 0. Others give each piece of a call a new id, but no name."""
    named = (part.get("function") or part.get("custom") or {}).get("name")
    return bool(named and part.get("id") and call.get("id") and part["id"] != call["id"])


def _finish(value: Any) -> Any:
    if type(value) is _Text:
        try:
            return "".join(value)
        except TypeError:  # Some deltas were lists of parts.
            return [part for piece in value for part in _as_parts(piece)]
    if type(value) is _Entries:
        return list(map(_finish, value.all))
    if type(value) is not dict:
        return value
    return {name: _finish(member) for name, member in value.items()}


def _as_parts(content: Any) -> list[Any]:
    return content if type(content) is list else [{"type": "text", "text": content}]


class ChatWriter(StreamWriter):
    """Writes the text of a message a piece at a time, and then one delta for each of its other fields."""

    def __init__(self, head: Json, usage_apart: bool, keeps_order: bool) -> None:
        """With `usage_apart`, the token counts come in a last chunk of their own."""
        super().__init__()
        self._head = head
        self._usage_apart = usage_apart
        self.keeps_order = keeps_order

    def start(self) -> bytes:
        return frame(self._chunk(0, {"role": "assistant"}))

    def keep_alive(self) -> bytes:
        return frame(self._chunk(0, {}))

    def finish(self, reply: Json) -> bytes:
        return super().finish(reply) + frame(None)

    def fail(self, error: ApiError) -> bytes:
        return frame(error.body())

    def _frame(self, event: Json) -> bytes:
        return frame(event)

    def _chunk(self, index: int, delta: Json, finish: str | None = None) -> Json:
        choice = {"index": index, "delta": delta, "finish_reason": finish}
        return self._head | {"object": "chat.completion.chunk", "choices": [choice]}

    def _piece(self, index: int, key: str, text: str) -> Json:
        return self._chunk(index, {key: text})

    def _content(self, reply: Json, is_open: bool) -> Iterator[Step]:
        return self._texts(reply["choices"][0], is_open)

    def _texts(self, choice: Json, is_open: bool) -> Iterator[Step]:
        message = choice.get("message", choice)
        index = choice["index"]
        keys = _leading_keys(message)
        for key in keys:
            yield Step(
                (index, key), partial(self._piece, index, key), message[key], is_open and key == keys[-1]
            )

    def _ending(self, reply: Json) -> Iterator[Step]:
        usage = {"usage": reply["usage"]} if reply.get("usage") else {}
        for choice in reply["choices"]:
            index = choice["index"]
            if index:
                if "message" in choice:
                    yield Step((index, "role"), self._chunk(index, {"role": "assistant"}))
                yield from self._texts(choice, is_open=False)
            *events, last = self._rest(choice)
            events.append(last | usage if choice is reply["choices"][-1] and not self._usage_apart else last)
            yield from (Step((index, number), event) for number, event in enumerate(events))
        if usage and self._usage_apart:
            yield Step("usage", self._chunk(0, {}) | {"choices": []} | usage)

    def _rest(self, choice: Json) -> Iterator[Json]:
        """The events of a choice after its text. The last has the finish reason."""
        index = choice["index"]
        message = choice["message"]
        sent = ("role", "tool_calls", *_leading_keys(message))
        for key, value in message.items():
            if key not in sent and value is not None and value != []:
                if key in _INDEXED or key == "images":  # The SDK's stream helper needs an index on each.
                    value = [entry | {"index": place} for place, entry in enumerate(value)]
                yield self._chunk(index, {key: value})
        for place, call in enumerate(message.get("tool_calls") or ()):
            yield self._chunk(index, {"tool_calls": [{"index": place, **call}]})
        yield self._chunk(index, {}, choice["finish_reason"])


def frame(event: Json | None) -> bytes:
    return b"data: %b\n\n" % (b"[DONE]" if event is None else encode(event))
