"""Rebuilding the content blocks of an Anthropic reply from the fields that are known."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from stegwarden.wire.anthropic.catalog import BLOCKS, CITATION, CUT_SHORT, PROVIDER_BLOCKS, STOP_DETAILS
from stegwarden.wire.call import ModelCall
from stegwarden.wire.codec import Json, decode, objects_in, plain
from stegwarden.wire.errors import undeliverable
from stegwarden.wire.texts import TurnTexts, is_opaque

THINKING = {"thinking": "signature", "redacted_thinking": "data"}
"""Each kind of block, and the key of its sealed part."""


def rebuild_blocks(reply: Json, turn: TurnTexts, call: ModelCall, structured: bool) -> list[Json]:
    # As in a stream, unfinished text is still text, and an unfinished call is never run.
    unfinished = (
        one for one in objects_in(reply.get("incomplete_content")) if one["type"] == "incomplete_text"
    )
    sources = [*reply["content"], *(one | {"type": "text"} for one in unfinished)]
    blocks: list[Json] = []
    for source in join_texts(_deliverable(sources, turn, call), cited=not call.bounded):
        if source["type"] == "text":
            blocks.append(_text(source, turn, call, structured))
        elif source["type"] == "tool_use":
            blocks.append(_tool_use(source, turn, call, reply.get("stop_reason") in CUT_SHORT))
        elif source["type"] in THINKING:
            blocks.append(_thinking(source, turn, blocks))
        elif source["type"] == "compaction":
            blocks.append(_compaction(source, turn, call, blocks))
        elif source["type"] == "fallback":
            blocks.append(plain(source, BLOCKS["fallback"].constant))
        else:
            blocks.append(source | ({"input": _object(source["input"])} if "input" in source else {}))
    return blocks


def rebuild_stop_details(source: Json, turn: TurnTexts, call: ModelCall) -> Json:
    STOP_DETAILS.note_unknown(source, call)
    details = plain(source, STOP_DETAILS.constant)
    if "explanation" in source:
        details["explanation"] = source["explanation"]
        turn.add(details, "explanation", "tool_result")
    if is_opaque(source.get("fallback_credit_token") or "") and not call.checked_only:
        details["fallback_credit_token"] = source["fallback_credit_token"]
        turn.uninspected.append("provider_state")
    return details


def _deliverable(sources: list[Json], turn: TurnTexts, call: ModelCall) -> Iterator[Json]:
    for source in sources:
        kind = source["type"]
        if kind in BLOCKS:
            BLOCKS[kind].note_unknown(source, call)
        if kind in THINKING:
            sealed = source.get(THINKING[kind])
            if (is_opaque(sealed) and not call.checked_only) if sealed else source.get("thinking"):
                yield source
        elif kind in BLOCKS:
            if kind != "fallback" or not call.bounded:  # It names models, and the reply then names none.
                yield source
        elif kind in PROVIDER_BLOCKS:
            turn.uninspected.append("provider_tool")
            if not call.checked_only:
                yield source
        else:
            call.refuse_unknown("block", kind)
            turn.uninspected.append("unknown_item")


def join_texts(sources: Iterable[Json], cited: bool) -> list[Json]:
    """Where text is cut into blocks would be a channel, so it stays cut only around citations."""
    blocks: list[Json] = []
    runs: list[tuple[Json, list[str]]] = []
    for source in sources:
        if source["type"] != "text" or (cited and source.get("citations") and source["text"]):
            blocks.append(source)
        elif source["text"]:
            if not runs or runs[-1][0] is not blocks[-1]:
                blocks.append({"type": "text"})
                runs.append((blocks[-1], []))
            runs[-1][1].append(source["text"])
    for block, texts in runs:
        block["text"] = "".join(texts)
    return blocks


def _text(source: Json, turn: TurnTexts, call: ModelCall, structured: bool) -> Json:
    block = {"type": "text", "text": source["text"]}
    turn.add_content(block, "text", structured)
    if "citations" in source:
        block["citations"] = [_citation(note, turn, call) for note in source["citations"]]
    return block


def _citation(source: Json, turn: TurnTexts, call: ModelCall) -> Json:
    """It points into a document, and not into the reply, so it outlasts a rewrite."""
    CITATION.note_unknown(source, call)
    kept = plain(source, CITATION.constant)
    for key in CITATION.inspected:
        if key in source:
            kept[key] = source[key]
            turn.add(kept, key, "tool_result")
    if is_opaque(source.get("encrypted_index") or "") and not call.checked_only:
        kept["encrypted_index"] = source["encrypted_index"]
    return kept


def _object(value: Any) -> Json | None:
    with contextlib.suppress(ValueError):
        value = decode(value) if type(value) is str else value
    return value if type(value) is dict else None


def _tool_use(source: Json, turn: TurnTexts, call: ModelCall, cut_short: bool) -> Json:
    block = {"type": "tool_use", "id": source.get("id"), "name": source["name"], "input": source["input"]}
    if _object(block["input"]) is None:
        if not cut_short:  # The client would run the tool with arguments that the model never gave.
            raise ValueError("a tool's input is not a JSON object")
        turn.uninspected.append("unreadable")
        block["input"] = {}
    turn.spell(block, "input")
    turn.add_call(block, "input", "json")
    turn.call_ids.append((block, "id"))
    if not call.bounded:
        block |= plain(source, ("caller", "toolset_name"))
    if source.get("toolset_name") and "toolset_name" not in block:
        block["toolset_name"] = source["toolset_name"]
        turn.add(block, "toolset_name", "tool_call", form="literal")
    return block


def _compaction(source: Json, turn: TurnTexts, call: ModelCall, among: list[Json]) -> Json:
    """A summary that stands in for the history. Any agent could read it, so it is a message."""
    if call.checked_only:
        raise undeliverable("a `compaction` block, which the policy cannot check")
    block = {"type": "compaction", "content": source.get("content")}
    for key in ("encrypted_content", "signature"):
        if sealed := source.get(key):
            block[key] = turn.keep_opaque(sealed)
    if "signature" in block:
        turn.add_signed(block, "content", among, "message")
    else:
        turn.add(block, "content", "message")
    if source.get("tool_changes"):
        block["tool_changes"] = source["tool_changes"]
        turn.uninspected.append("provider_state")
    return block


def _thinking(source: Json, turn: TurnTexts, among: list[Json]) -> Json:
    kind = source["type"]
    sealed = source.get(THINKING[kind]) or ""
    block = {"type": kind, THINKING[kind]: sealed}
    if sealed:
        turn.opaque.append(sealed)
    if kind == "thinking" or not sealed:
        block = {"type": "thinking", "thinking": source.get("thinking") or "", "signature": sealed}
        if sealed:
            turn.add_signed(block, "thinking", among)
        else:
            turn.add(block, "thinking", "reasoning")
    return block
