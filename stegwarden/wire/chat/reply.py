"""Rebuilding the message of a Chat Completions reply from the fields that are known."""

import re
from typing import Any

from stegwarden.wire.call import ModelCall
from stegwarden.wire.chat.catalog import FUNCTION, MESSAGE, TOOL_CALL
from stegwarden.wire.chat.history import REASONING_BLOCKS, REASONING_TEXT
from stegwarden.wire.codec import Json, encode, plain
from stegwarden.wire.errors import undeliverable
from stegwarden.wire.texts import TurnTexts, is_opaque

_PART_FIELDS = {"text": "content", "refusal": "refusal", "thinking": "reasoning_content"}
_is_inline_image = re.compile(r"data:image/[a-z+]{1,16};base64,[A-Za-z0-9+/=]*").fullmatch


def _join_parts(source: Json, turn: TurnTexts, call: ModelCall) -> Json:
    """Some servers send `content` as a list of parts. Where it is cut would be a channel, so it is joined."""
    texts: dict[str, list[str]] = {}
    for part in source["content"]:
        kind = part["type"]
        if kind not in _PART_FIELDS:
            call.refuse_unknown("part", kind)
            turn.uninspected.append("unknown_item")
            continue
        inner = part[kind] if type(part[kind]) is list else [{"text": part[kind]}]
        texts.setdefault(_PART_FIELDS[kind], []).extend(piece.get("text", "") for piece in inner)
    joined = source | {"content": None}
    return joined | {key: "".join([joined.get(key) or "", *pieces]) for key, pieces in texts.items()}


def rebuild_message(source: Json, turn: TurnTexts, call: ModelCall, structured: bool) -> Json:
    if type(source.get("content")) is list:
        source = _join_parts(source, turn, call)
    MESSAGE.note_unknown(source, call)
    message: Json = {"role": "assistant", "content": source.get("content")}
    if call.bounded:  # Null, empty and absent would be three free symbols.
        source = {key: value for key, value in source.items() if value}
        message["content"] = source.get("content")
    for key in REASONING_TEXT:
        if key in source:
            message[key] = source[key]
            turn.add(message, key, "reasoning")
    for key in REASONING_BLOCKS:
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
        if calls and (details := message.get("reasoning_details")):  # Gemini's name the call that they sign.
            by_id = {kept["id"]: kept for kept in message["tool_calls"] if kept["id"]}
            turn.call_id_copies += ((one, by_id[one["id"]]) for one in details if one.get("id") in by_id)
    if "function_call" in source:
        message["function_call"] = (
            _function(source["function_call"], turn) if source["function_call"] else None
        )
    if source.get("images"):
        message["images"] = [_image(image, turn, call) for image in source["images"]]
    if source.get("audio"):
        if call.enforcing:
            raise undeliverable("audio, which cannot be inspected")
        turn.uninspected.append("audio")
    return message


def _image(source: Json, turn: TurnTexts, call: ModelCall) -> Json:
    if call.checked_only:
        raise undeliverable("an image, which the policy cannot check")
    turn.uninspected.append("media")
    link = {"url": source["image_url"]["url"]}
    if not _is_inline_image(link["url"]):
        turn.add(link, "url", "tool_result")
    return {"type": "image_url", "image_url": link}


def _function(source: Json, turn: TurnTexts) -> Json:
    arguments = source.get("arguments") or ""
    if isinstance(arguments, dict):  # Some servers send the object rather than its text.
        arguments = encode(arguments).decode()
    function = {"name": source["name"], "arguments": arguments}
    turn.add_call(function, "arguments", "json")
    return function


def _tool_call(source: Json, turn: TurnTexts, call: ModelCall) -> Json:
    TOOL_CALL.note_unknown(source, call)
    FUNCTION.note_unknown(source.get("custom") or source["function"], call)
    kept: Json = {"id": source.get("id")}
    turn.call_ids.append((kept, "id"))
    if custom := source.get("custom"):
        kept |= {"type": "custom", "custom": {"name": custom["name"], "input": custom.get("input") or ""}}
        turn.add_call(kept["custom"], "input", "literal")
    else:
        kept |= {"type": "function", "function": _function(source["function"], turn)}
    signature = thought_signature(source)
    if signature and is_opaque(signature) and not call.checked_only:
        kept["extra_content"] = {"google": {"thought_signature": signature}}
        turn.opaque.append(signature)
    return kept


def thought_signature(tool_call: Json) -> Any:
    return ((tool_call.get("extra_content") or {}).get("google") or {}).get("thought_signature")


def _reasoning_blocks(sources: list[Json], turn: TurnTexts, call: ModelCall) -> list[Json]:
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
