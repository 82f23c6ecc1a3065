"""Chat Completions as a stream of deltas."""

from collections.abc import Iterator
from typing import Any

from stegwarden.wire.codec import Json, encode, mended
from stegwarden.wire.errors import ApiError, UpstreamFailed
from stegwarden.wire.stream import StreamReader, StreamWriter

_GROWING = {
    *("content", "refusal", "reasoning", "reasoning_content"),
    *("arguments", "input", "text", "summary", "thinking", "signature", "name"),
}
_INDEXED = {"tool_calls", "reasoning_details", "thinking_blocks"}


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
            self._envelope["usage"] = event["usage"]
        for part in event.get("choices") or ():
            index = part.get("index") or 0
            choice = self._choices.get(index) or self._choices.setdefault(index, {"message": {}})
            _merge(choice["message"], self._delta(part))
            if part.get("finish_reason"):
                choice["finish_reason"] = part["finish_reason"]

    def _delta(self, part: Json) -> Json:
        return part.get("delta") or {}

    def _reply(self) -> Json:
        choices = [self._choices[index] for index in sorted(self._choices)]
        if not choices or not (self.is_done or all("finish_reason" in choice for choice in choices)):
            raise ValueError("the stream ended before its reply did")
        whole: Json = mended(self._envelope | {"choices": list(map(_finish, choices))})
        return whole


def _merge(whole: Json, delta: Json) -> None:
    for key, value in delta.items():
        if value is None:
            continue
        if key in _GROWING:
            text = whole.get(key) or whole.setdefault(key, _Text())
            if not (key == "name" and text == [value]):  # Some servers repeat the name in every chunk.
                text.append(value)
        elif key in _INDEXED:
            for part in value:
                _merge(_place(whole.setdefault(key, {}), part, key), part)
        elif type(value) is dict:
            _merge(whole.setdefault(key, {}), value)
        elif type(value) is list:
            whole.setdefault(key, []).extend(value)
        elif value != "":
            whole[key] = value


def _place(parts: dict[Any, Json], part: Json, key: str) -> Json:
    """The entry that a delta continues. With no index it is the last, unless a new id starts another."""
    if key == "thinking_blocks" or part.get("data"):
        last = next(reversed(parts.values()), None)
        fresh = last is None or part.get("data") or last.get("data") or any(last.get("signature", ()))
        return parts.setdefault(len(parts), {}) if fresh or last is None else last
    if part.get("index") is not None:
        return parts.setdefault((part["index"], key == "tool_calls" or part.get("type")), {})
    return parts.setdefault(part.get("id") or next(reversed(parts), ""), {})


def _finish(value: Any, key: str = "") -> Any:
    if type(value) is _Text:
        try:
            return "".join(value)
        except TypeError:  # Some deltas were lists of parts.
            return [part for piece in value for part in _as_parts(piece)]
    if type(value) is not dict:
        return value
    if key in _INDEXED:
        return [_finish(part) for part in value.values()]
    return {name: _finish(member, name) for name, member in value.items()}


def _as_parts(content: Any) -> list[Any]:
    return content if type(content) is list else [{"type": "text", "text": content}]


class ChatWriter(StreamWriter):
    """Writes one delta for each field of a message."""

    def __init__(self, head: Json, usage_apart: bool) -> None:
        """With `usage_apart`, the token counts come in a last chunk of their own."""
        self._head = head
        self._usage_apart = usage_apart

    def start(self) -> bytes:
        return frame(self._chunk(0, {"role": "assistant"}))

    def keep_alive(self) -> bytes:
        return frame(self._chunk(0, {}))

    def finish(self, reply: Json) -> bytes:
        events = [event for choice in reply["choices"] for event in self._choice_events(choice)]
        if usage := reply.get("usage"):
            last = events[-1] | {"choices": []} if self._usage_apart else events.pop()
            events.append(last | {"usage": usage})
        return b"".join(map(frame, [*events, None]))

    def fail(self, error: ApiError) -> bytes:
        return frame(error.body())

    def _chunk(self, index: int, delta: Json, finish: str | None = None) -> Json:
        choice = {"index": index, "delta": delta, "finish_reason": finish}
        return self._head | {"object": "chat.completion.chunk", "choices": [choice]}

    def _choice_events(self, choice: Json) -> Iterator[Json]:
        index = choice["index"]
        message = dict(choice["message"])
        role = message.pop("role")
        calls = message.pop("tool_calls", None)
        if index:
            yield self._chunk(index, {"role": role})
        for key in sorted(message, key=lambda key: not key.startswith(("reasoning", "thinking"))):
            if message[key] is not None and message[key] != []:
                value = message[key]
                if key in _INDEXED:  # The SDK's stream helper needs an index on every entry of a list.
                    value = [entry | {"index": place} for place, entry in enumerate(value)]
                yield self._chunk(index, {key: value})
        for place, call in enumerate(calls or ()):
            yield self._chunk(index, {"tool_calls": [{"index": place, **call}]})
        yield self._chunk(index, {}, choice["finish_reason"])


def frame(event: Json | None) -> bytes:
    return b"data: %b\n\n" % (b"[DONE]" if event is None else encode(event))
