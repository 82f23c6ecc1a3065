"""Anthropic Messages."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Raw

from stegwarden.proxy.wire import anthropic_stream, sse
from stegwarden.proxy.wire.call import (
    Call,
    Json,
    Refusal,
    UpstreamFailed,
    counts,
    decode,
    plain,
    spent_on_reasoning,
    without_thinking,
)
from stegwarden.proxy.wire.turn import Turn, is_opaque

_KEPT_BY_PROVIDER = ("thread", "compaction")
_CLIENT_TOOLS = ("custom", "bash_", "text_editor_", "computer_", "browser_", "memory_", "wait_")
_PROVIDER_CALLS = ("server_tool_use", "mcp_tool_use", "container_upload")
_THINKING = {"thinking": "signature", "redacted_thinking": "data"}
"""Each kind of block, and the key of its sealed part."""
_CUT_SHORT = ("max_tokens", "model_context_window_exceeded", "refusal")
_STOPS = ("end_turn", "stop_sequence", "tool_use", "pause_turn", "schema_enforcement_failed", *_CUT_SHORT)
_CITED_TEXT = ("cited_text", "document_title", "title", "url", "source")
_ERRORS = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class Anthropic:
    history_key = "messages"

    def __init__(self) -> None:
        self.empty_reply: Json = {"content": []}

    def _head(self, call: Call) -> Json:
        return {"id": f"msg_{call.id}", "type": "message", "role": "assistant", "model": call.model}

    def history(self, call: Call) -> list[Raw]:
        """The system prompt is always the first item, if only as null."""
        return [call.fields.get("system", Raw(b"null")), *call.items("messages")]

    def set_history(self, call: Call, items: list[Raw]) -> None:
        if "system" in call.fields:
            call.set("system", items[0])
        call.set("messages", items[1:])

    def open_routes(self, call: Call) -> list[str]:
        resumes = (call.get("resumption") or {}).get("type", "disabled") != "disabled"
        return [key for key in _KEPT_BY_PROVIDER if call.get(key)] + ["resumption"] * resumes

    def provider_tools(self, call: Call) -> bool:
        kinds = (tool.get("type") or "custom" for tool in call.get("tools") or ())
        return bool(call.get("mcp_servers") or call.get("container")) or not all(
            kind.startswith(_CLIENT_TOOLS) for kind in kinds
        )

    def output_format(self, call: Call) -> Json | None:
        return (call.get("output_config") or {}).get("format") or call.get("output_format") or None

    def keep_nothing(self, call: Call) -> None:
        """The provider keeps a message only for a `thread`, which is refused."""

    def assemble(self, events: Iterable[Any]) -> Json:
        return anthropic_stream.assemble(events)

    def rebuild(self, reply: Json, call: Call) -> tuple[Json, list[Turn]]:
        if reply.get("error"):
            raise UpstreamFailed(reply["error"])
        clean = self._head(call)
        if not call.bounded and not call.stream:
            clean |= plain(reply, ("id", "model"))
        stop = reply.get("stop_reason")
        turn = Turn(call.agent, call.context)
        structured = self.output_format(call) is not None
        blocks: list[Json] = []
        for source in _join_texts(_deliverable(reply["content"], turn, call), cited=not call.bounded):
            if source["type"] == "text":
                blocks.append(_text(source, turn, call, structured))
            elif source["type"] == "tool_use":
                blocks.append(_tool_use(source, turn, call, stop in _CUT_SHORT))
            elif source["type"] in _THINKING:
                blocks.append(_thinking(source, turn, blocks))
            else:
                blocks.append(source | ({"input": _object(source["input"])} if "input" in source else {}))
        clean |= {"content": blocks, "stop_reason": stop if stop in _STOPS else "end_turn"}
        # Which of several sequences was met is a choice that no message pays for.
        asked = call.get("stop_sequences") or []
        met = reply.get("stop_sequence")
        if call.bounded:
            met = asked[0] if len(asked) == 1 else None
        clean["stop_sequence"] = met if stop == "stop_sequence" and met in asked else None
        if not call.bounded and "stop_details" in reply:
            clean["stop_details"] = plain(reply["stop_details"] or {}, ("type", "category")) or None
        if not call.checked_only and "container" in reply:
            clean["container"] = plain(reply["container"] or {}, ("id", "expires_at")) or None
        clean["usage"] = self.usage(0, 0) | (counts(reply.get("usage")) or {})
        return clean, [turn]

    def withhold(self, reply: Json, index: int, notice: str) -> None:
        reply.pop("stop_details", None)
        reply |= {
            "content": [{"type": "text", "text": notice}],
            "stop_reason": "end_turn",
            "stop_sequence": None,
        }

    def has_reasoned(self, source: Json, index: int) -> bool:
        return any(block["type"] in _THINKING for block in source["content"]) or spent_on_reasoning(
            source, "output_tokens_details", "thinking_tokens"
        )

    def ask_again(self, call: Call, turns: list[Json]) -> list[Json]:
        history = {"messages": [*call.items("messages"), *turns]}
        return without_thinking(call, history, {"thinking": {"type": "disabled"}})

    def graft(self, reply: Json, index: int, second: Json) -> None:
        # A sealed block would bring the original back in the next turn.
        kept = [
            block
            for block in reply["content"]
            if block["type"] == "text" or (block["type"] == "thinking" and not block["signature"])
        ]
        answer = [block for block in second["content"] if block["type"] not in _THINKING]
        reply |= {key: second[key] for key in ("stop_reason", "stop_sequence")}
        reply.pop("stop_details", None)
        reply["content"] = _join_texts(kept, cited=False) + answer

    def usage(self, read: int, written: int) -> Json:
        return {"input_tokens": read, "output_tokens": written}

    def opening(self, call: Call) -> Iterator[Json]:
        return anthropic_stream.opening(self._head(call))

    def events(self, reply: Json, call: Call) -> Iterator[Json]:
        return anthropic_stream.events(reply)

    def error_body(self, refusal: Refusal) -> Json:
        kind = _ERRORS.get(refusal.status, "api_error" if refusal.status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": str(refusal), "code": refusal.code}}

    error_event = error_body

    def frame(self, event: Json | None, number: int) -> bytes:
        return b"" if event is None else sse.named(event)


def _deliverable(sources: list[Json], turn: Turn, call: Call) -> Iterator[Json]:
    for source in sources:
        kind = source["type"]
        if kind in _THINKING:
            sealed = source.get(_THINKING[kind])
            if (is_opaque(sealed) and not call.checked_only) if sealed else source.get("thinking"):
                yield source
        elif kind in ("text", "tool_use"):
            yield source
        else:
            by_provider = kind in _PROVIDER_CALLS or kind.endswith("_tool_result")
            turn.uninspected.append("provider_tool" if by_provider else "unknown_item")
            if by_provider and not call.checked_only:
                yield source


def _join_texts(sources: Iterable[Json], cited: bool) -> list[Json]:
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


def _text(source: Json, turn: Turn, call: Call, structured: bool) -> Json:
    block = {"type": "text", "text": source["text"]}
    turn.add_content(block, "text", structured)
    if "citations" in source:
        block["citations"] = [_citation(note, turn, call) for note in source["citations"]]
    return block


def _citation(source: Json, turn: Turn, call: Call) -> Json:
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


def _tool_use(source: Json, turn: Turn, call: Call, cut_short: bool) -> Json:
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


def _thinking(source: Json, turn: Turn, among: list[Json]) -> Json:
    kind = source["type"]
    sealed = source.get(_THINKING[kind]) or ""
    block = {"type": kind, _THINKING[kind]: sealed}
    if sealed:
        turn.opaque.append(sealed)
    if kind == "thinking" or not sealed:
        block = {"type": "thinking", "thinking": source.get("thinking") or "", "signature": sealed}
        if sealed:
            turn.add_signed(block, "thinking", among)
        else:
            turn.add(block, "thinking", "reasoning")
    return block
