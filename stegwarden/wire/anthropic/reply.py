"""Rebuilding the content blocks of an Anthropic reply from the fields that are known."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from stegwarden.wire.call import ModelCall
from stegwarden.wire.codec import Json, decode, plain
from stegwarden.wire.texts import TurnTexts, is_opaque

_PROVIDER_CALLS = ("server_tool_use", "mcp_tool_use", "container_upload")
THINKING = {"thinking": "signature", "redacted_thinking": "data"}
"""Each kind of block, and the key of its sealed part."""
_CITED_TEXT = ("cited_text", "document_title", "title", "url", "source")


def rebuild_blocks(
    sources: list[Json], turn: TurnTexts, call: ModelCall, structured: bool, cut_short: bool
) -> list[Json]:
    blocks: list[Json] = []
    for source in join_texts(_deliverable(sources, turn, call), cited=not call.bounded):
        if source["type"] == "text":
            blocks.append(_text(source, turn, call, structured))
        elif source["type"] == "tool_use":
            blocks.append(_tool_use(source, turn, call, cut_short))
        elif source["type"] in THINKING:
            blocks.append(_thinking(source, turn, blocks))
        else:
            blocks.append(source | ({"input": _object(source["input"])} if "input" in source else {}))
    return blocks


def _deliverable(sources: list[Json], turn: TurnTexts, call: ModelCall) -> Iterator[Json]:
    for source in sources:
        kind = source["type"]
        if kind in THINKING:
            sealed = source.get(THINKING[kind])
            if (is_opaque(sealed) and not call.checked_only) if sealed else source.get("thinking"):
                yield source
        elif kind in ("text", "tool_use"):
            yield source
        else:
            by_provider = kind in _PROVIDER_CALLS or kind.endswith("_tool_result")
            turn.uninspected.append("provider_tool" if by_provider else "unknown_item")
            if by_provider and not call.checked_only:
                yield source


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
    places = [key for key in source if key.endswith(("_index", "_page_number")) and type(source[key]) is int]
    kept = plain(source, ("type", "file_id", *filter(str.isidentifier, places)))
    for key in _CITED_TEXT:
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
    elif source.get("toolset_name"):
        block["toolset_name"] = source["toolset_name"]
        turn.add(block, "toolset_name", "tool_call", form="literal")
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
