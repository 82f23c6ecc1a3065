"""Chat Completions."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Raw

from stegwarden.proxy.wire import chat_stream
from stegwarden.proxy.wire.call import (
    Call,
    Json,
    Refusal,
    UpstreamFailed,
    counts,
    encode,
    plain,
    spent_on_reasoning,
    without_thinking,
)
from stegwarden.proxy.wire.turn import Turn, is_opaque

_ENVELOPE = ("id", "object", "created", "model", "system_fingerprint", "service_tier")
_FINISHES = ("stop", "length", "tool_calls", "content_filter", "function_call")
_REASONING_TEXT = ("reasoning_content", "reasoning")
_REASONING_BLOCKS = ("reasoning_details", "thinking_blocks")
_PART_FIELDS = {"text": "content", "refusal": "refusal", "thinking": "reasoning_content"}


class Chat:
    history_key = "messages"

    def __init__(self) -> None:
        self.empty_reply: Json = {"choices": [{"message": {}}]}

    def _head(self, call: Call) -> Json:
        return {
            "id": f"chatcmpl-{call.id}",
            "object": "chat.completion",
            "created": call.created,
            "model": call.model,
        }

    def history(self, call: Call) -> list[Raw]:
        return call.items("messages")

    def set_history(self, call: Call, items: list[Raw]) -> None:
        call.set("messages", items)

    def open_routes(self, call: Call) -> list[str]:
        return ["audio"] if call.get("audio") or "audio" in (call.get("modalities") or ()) else []

    def provider_tools(self, call: Call) -> bool:
        return call.get("web_search_options") is not None or any(
            tool.get("type", "function") not in ("function", "custom") for tool in call.get("tools") or ()
        )

    def output_format(self, call: Call) -> Json | None:
        asked = call.get("response_format") or {}
        return (asked.get("json_schema") or {}) if str(asked.get("type")).startswith("json") else None

    def keep_nothing(self, call: Call) -> None:
        if call.get("store"):
            call.set("store", False)

    def assemble(self, events: Iterable[Any]) -> Json:
        return chat_stream.assemble(events)

    def rebuild(self, reply: Json, call: Call) -> tuple[Json, list[Turn]]:
        if reply.get("error") or not reply["choices"]:
            raise UpstreamFailed(reply.get("error"))
        clean = self._head(call) if call.bounded or call.stream else plain(reply, _ENVELOPE)
        structured = self.output_format(call) is not None
        turns = []
        choices = []
        for index, choice in enumerate(reply["choices"]):
            finish = choice.get("finish_reason")
            if finish == "error":
                raise UpstreamFailed(choice.get("error"))
            turns.append(Turn(call.agent, call.context))
            choices.append(self._choice(choice, turns[-1], call, structured))
            choices[-1]["index"] = index
            if "logprobs" in choice and not call.bounded:
                choices[-1]["logprobs"] = None
            choices[-1]["finish_reason"] = finish if finish in _FINISHES else "stop"
        clean["choices"] = choices
        if "usage" in reply:
            clean["usage"] = counts(reply["usage"])
        return clean, turns

    def _choice(self, source: Json, turn: Turn, call: Call, structured: bool) -> Json:
        return {"index": 0, "message": _message(source["message"], turn, call, structured)}

    def withhold(self, reply: Json, index: int, notice: str) -> None:
        message = {"role": "assistant", "content": notice}
        reply["choices"][index] = {"index": index, "message": message, "finish_reason": "stop"}

    def has_reasoned(self, source: Json, index: int) -> bool:
        message = source["choices"][index]["message"]
        return (
            any(message.get(key) for key in _REASONING_BLOCKS)
            or any(map(_thought_signature, message.get("tool_calls") or ()))
            or spent_on_reasoning(source, "completion_tokens_details")
        )

    def ask_again(self, call: Call, turns: list[Json]) -> list[Json]:
        no_effort: Json = {"reasoning_effort": "none"}
        if "reasoning" in call.fields:  # OpenRouter's spelling.
            no_effort = {"reasoning": {"effort": "none"}}
        return without_thinking(call, {"messages": [*self.history(call), *turns]}, no_effort)

    def graft(self, reply: Json, index: int, second: Json) -> None:
        first = reply["choices"][index]["message"]
        choice = second["choices"][0]
        message = choice["message"]
        for key in (*_REASONING_TEXT, *_REASONING_BLOCKS):
            message.pop(key, None)
        message |= {key: first[key] for key in _REASONING_TEXT if key in first}
        for key in _REASONING_BLOCKS:  # A sealed block would bring the original back in the next turn.
            if blocks := [b for b in first.get(key, ()) if "signature" not in b and "data" not in b]:
                message[key] = blocks
        if first["content"]:
            message["content"] = first["content"] + (message["content"] or "")
            message.pop("annotations", None)
        reply["choices"][index] = choice | {"index": index}

    def usage(self, read: int, written: int) -> Json:
        return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}

    def opening(self, call: Call) -> Iterator[Json]:
        return chat_stream.opening(self._head(call))

    def events(self, reply: Json, call: Call) -> Iterator[Json]:
        return chat_stream.events(reply, call.usage_apart)

    def error_body(self, refusal: Refusal) -> Json:
        return refusal.body()

    error_event = error_body

    def frame(self, event: Json | None, number: int) -> bytes:
        return b"data: %b\n\n" % (b"[DONE]" if event is None else encode(event))


def _join_parts(source: Json, turn: Turn) -> Json:
    """Some servers send `content` as a list of parts. Where it is cut would be a channel, so it is joined."""
    texts: dict[str, list[str]] = {}
    for part in source["content"]:
        kind = part["type"]
        if kind not in _PART_FIELDS:
            turn.uninspected.append("unknown_item")
            continue
        inner = part[kind] if type(part[kind]) is list else [{"text": part[kind]}]
        texts.setdefault(_PART_FIELDS[kind], []).extend(piece.get("text", "") for piece in inner)
    joined = source | {"content": None}
    return joined | {key: "".join([joined.get(key) or "", *pieces]) for key, pieces in texts.items()}


def _message(source: Json, turn: Turn, call: Call, structured: bool) -> Json:
    if type(source.get("content")) is list:
        source = _join_parts(source, turn)
    message: Json = {"role": "assistant", "content": source.get("content")}
    if call.bounded:  # Null, empty and absent would be three free symbols.
        source = {key: value for key, value in source.items() if value}
        message["content"] = source.get("content")
    for key in _REASONING_TEXT:
        if key in source:
            message[key] = source[key]
            turn.add(message, key, "reasoning")
    for key in _REASONING_BLOCKS:
        if source.get(key) and not call.bounded:
            message[key] = _reasoning_blocks(source[key], turn, call)
    turn.add_content(message, "content", structured)
    if "refusal" in source:
        message["refusal"] = source["refusal"]
        turn.add(message, "refusal", "message")
    if "annotations" in source and not call.bounded:
        turn.add_citations(source, message, "content")
    if "tool_calls" in source:
        calls = source["tool_calls"]
        message["tool_calls"] = None if calls is None else [_tool_call(c, turn, call) for c in calls]
    if "function_call" in source:
        message["function_call"] = (
            _function(source["function_call"], turn) if source["function_call"] else None
        )
    if source.get("audio"):
        turn.uninspected.append("audio")
    return message


def _function(source: Json, turn: Turn) -> Json:
    arguments = source.get("arguments") or ""
    if isinstance(arguments, dict):  # Some servers send the object rather than its text.
        arguments = encode(arguments).decode()
    function = {"name": source["name"], "arguments": arguments}
    turn.add_call(function, "arguments", "json")
    return function


def _tool_call(source: Json, turn: Turn, call: Call) -> Json:
    kept: Json = {"id": source.get("id")}
    turn.call_ids.append((kept, "id"))
    if custom := source.get("custom"):
        kept |= {"type": "custom", "custom": {"name": custom["name"], "input": custom.get("input") or ""}}
        turn.add_call(kept["custom"], "input", "literal")
    else:
        kept |= {"type": "function", "function": _function(source["function"], turn)}
    signature = _thought_signature(source)
    if signature and is_opaque(signature) and not call.checked_only:
        kept["extra_content"] = {"google": {"thought_signature": signature}}
        turn.opaque.append(signature)
    return kept


def _thought_signature(tool_call: Json) -> Any:
    return ((tool_call.get("extra_content") or {}).get("google") or {}).get("thought_signature")


def _reasoning_blocks(sources: list[Json], turn: Turn, call: Call) -> list[Json]:
    blocks: list[Json] = []
    for source in sources:
        sealed = {key: source[key] for key in ("signature", "data") if source.get(key)}
        if sealed and (call.checked_only or not all(map(is_opaque, sealed.values()))):
            continue
        block = plain(source, ("type", "id", "format", "index")) | sealed
        blocks.append(block)
        turn.opaque += sealed.values()
        for key in ("text", "summary", "thinking"):
            if key in source:
                block[key] = source[key]
                if "signature" in sealed:
                    turn.add_signed(block, key, blocks)
                else:
                    turn.add(block, key, "reasoning")
    return blocks
