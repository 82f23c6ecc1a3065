"""Chat Completions as a stream: deltas in, and deltas out that depend on the finished reply alone."""

from collections.abc import Iterable, Iterator
from typing import Any

from stegwarden.proxy.wire.call import Json, UpstreamFailed
from stegwarden.proxy.wire.sse import DONE, mended

_GROWING = {
    *("content", "refusal", "reasoning", "reasoning_content"),
    *("arguments", "input", "text", "summary", "thinking", "signature", "name"),
}
_INDEXED = {"tool_calls", "reasoning_details", "thinking_blocks"}


class _Text(list[str]):
    """Joined once at the end, which keeps a long stream linear."""


def assemble(events: Iterable[Any]) -> Json:
    reply: Json = {}
    choices: dict[int, Json] = {}
    event = None
    for event in events:
        if event.get("error"):
            raise UpstreamFailed(mended(event["error"]))
        if event.get("usage"):
            reply["usage"] = event["usage"]
        for part in event.get("choices") or ():
            index = part.get("index") or 0
            choice = choices.get(index) or choices.setdefault(index, {"message": {}})
            _merge(choice["message"], part.get("delta") or {})
            if part.get("finish_reason"):
                choice["finish_reason"] = part["finish_reason"]
    if not choices or not (event is DONE or all("finish_reason" in choice for choice in choices.values())):
        raise ValueError("the stream ended before its reply did")
    whole: Json = mended(reply | {"choices": [_finish(choices[index]) for index in sorted(choices)]})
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


def _chunk(head: Json, index: int, delta: Json, finish: str | None = None) -> Json:
    envelope = {"id": head["id"], "object": "chat.completion.chunk", "created": head["created"]}
    return envelope | {
        "model": head["model"],
        "choices": [{"index": index, "delta": delta, "finish_reason": finish}],
    }


def opening(head: Json) -> Iterator[Json]:
    yield _chunk(head, 0, {"role": "assistant"})
    while True:  # Clients that time out between chunks do not count SSE comments.
        yield _chunk(head, 0, {})


def events(reply: Json, usage_apart: bool) -> Iterator[Json]:
    usage = reply.get("usage")
    for index, choice in enumerate(reply["choices"]):
        message = dict(choice["message"])
        role = message.pop("role")
        calls = message.pop("tool_calls", None)
        if index:
            yield _chunk(reply, index, {"role": role})
        for key in sorted(message, key=lambda key: not key.startswith(("reasoning", "thinking"))):
            if message[key] is not None and message[key] != []:
                value = message[key]
                if key in _INDEXED:  # The SDK's stream helper needs an index on every entry of a list.
                    value = [entry | {"index": place} for place, entry in enumerate(value)]
                yield _chunk(reply, index, {key: value})
        for place, call in enumerate(calls or ()):
            yield _chunk(reply, index, {"tool_calls": [{"index": place, **call}]})
        last = _chunk(reply, index, {}, choice["finish_reason"])
        yield (
            last | {"usage": usage} if usage and not usage_apart and choice is reply["choices"][-1] else last
        )
    if usage and usage_apart:
        yield _chunk(reply, 0, {}) | {"choices": [], "usage": usage}
