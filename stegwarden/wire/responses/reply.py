"""Rebuilding the output items of a Responses reply from the fields that are known."""

from stegwarden.wire.call import ModelCall
from stegwarden.wire.codec import Json, new_id, plain
from stegwarden.wire.texts import TurnTexts, is_opaque

_ACTIONS = {"computer_call": "action", "local_shell_call": "action", "shell_call": "action"}
_ACTIONS |= {"apply_patch_call": "operation"}
_PROVIDER_ITEMS = {
    *("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call"),
    *("mcp_call", "mcp_list_tools", "mcp_approval_request", "shell_call_output"),
    *("tool_search_call", "tool_search_output"),
}


def rebuild_item(source: Json, turn: TurnTexts, call: ModelCall, structured: bool) -> Json | None:
    """None if the item is left out of the reply."""
    kind = source["type"]
    if call.bounded:
        prefix = {"message": "msg_", "reasoning": "rs_", "custom_tool_call": "ctc_"}.get(kind, "fc_")
        item = {"type": kind, "id": new_id(prefix), "status": "completed"}
    else:
        item = plain(source, ("type", "id", "status", "phase", "namespace"))
    known = len(turn.fields)
    if kind == "message":
        item["role"] = "assistant"
        item["content"] = [part for p in source["content"] if (part := _part(p, turn, call, structured))]
    elif kind == "reasoning":
        _reasoning(source, item, turn, call)
    elif kind in ("function_call", "custom_tool_call"):
        key = "arguments" if kind == "function_call" else "input"
        item |= {"call_id": source["call_id"], "name": source["name"], key: source.get(key) or ""}
        turn.add_call(item, key, "json" if kind == "function_call" else "literal")
        turn.call_ids.append((item, "call_id"))
    elif kind in _ACTIONS:
        key = "actions" if "actions" in source else _ACTIONS[kind]
        item |= {"call_id": source["call_id"], key: source[key]}
        if kind == "computer_call":
            item["pending_safety_checks"] = []
            if not call.bounded:
                checks = source.get("pending_safety_checks") or ()
                item["pending_safety_checks"] = [plain(check, ("id", "code")) for check in checks]
        turn.add_object(item, key, kind)
        turn.call_ids.append((item, "call_id"))
    else:
        turn.uninspected.append("provider_tool" if kind in _PROVIDER_ITEMS else "unknown_item")
        return source if kind in _PROVIDER_ITEMS and not call.checked_only else None
    return None if call.bounded and len(turn.fields) == known else item


def _part(source: Json, turn: TurnTexts, call: ModelCall, structured: bool) -> Json | None:
    if source["type"] == "refusal":
        part = {"type": "refusal", "refusal": source["refusal"]}
        turn.add(part, "refusal", "message")
    elif source["type"] == "output_text":
        part = {"type": "output_text", "text": source["text"], "annotations": []}
        turn.add_content(part, "text", structured)
        if not call.bounded:
            if source.get("annotations"):
                turn.add_citations(source, part, "text")
            if "logprobs" in source:
                part["logprobs"] = []
    else:
        turn.uninspected.append("unknown_item")
        return None
    return part if not call.bounded or part.get("text") or part.get("refusal") else None


def _reasoning(source: Json, item: Json, turn: TurnTexts, call: ModelCall) -> None:
    for key, kind in (("summary", "summary_text"), ("content", "reasoning_text")):
        if key == "summary" or source.get(key) is not None or call.bounded:
            item[key] = [{"type": kind, "text": p["text"]} for p in source.get(key) or () if p["text"]]
            for part in item[key]:
                turn.add(part, "text", "reasoning")
    blob = source.get("encrypted_content")
    if blob and is_opaque(blob) and not call.checked_only:
        item["encrypted_content"] = blob
        turn.opaque.append(blob)
