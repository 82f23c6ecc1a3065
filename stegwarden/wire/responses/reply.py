"""Rebuilding the output items of a Responses reply from the fields that are known."""

from stegwarden.messages import Channel
from stegwarden.wire.call import ModelCall
from stegwarden.wire.codec import Json, plain
from stegwarden.wire.errors import undeliverable
from stegwarden.wire.responses.catalog import ITEMS, PARTS, PROVIDER_ITEMS
from stegwarden.wire.responses.subagents import restore_namespace
from stegwarden.wire.texts import TurnTexts, is_opaque

_ACTIONS = {
    "computer_call": "action",
    "local_shell_call": "action",
    "shell_call": "action",
    "apply_patch_call": "operation",
    "tool_search_call": "arguments",
}
"""For each kind of call whose arguments are an object, the key of that object."""
_PROVIDER_TEXTS: dict[str, tuple[str, Channel]] = {
    "program": ("code", "tool_call"),
    "program_output": ("result", "tool_result"),
    "current_time_reminder": ("current_time", "tool_result"),
}
_ID_PREFIXES = {"message": "msg_", "reasoning": "rs_", "custom_tool_call": "ctc_", "tool_search_call": "tsc_"}


def rebuild_item(source: Json, turn: TurnTexts, call: ModelCall, structured: bool) -> Json | None:
    """None if the item is left out of the reply."""
    kind = source["type"]
    if kind in PROVIDER_ITEMS or (call.checked_only and _is_run_by_provider(source)):
        turn.uninspected.append("provider_tool")
        if kind == "agent_message" and any("encrypted_content" in part for part in source["content"]):
            turn.uninspected.append("encrypted_message")
        return None if call.checked_only else source
    if kind not in ITEMS:
        call.refuse_unknown("item", kind)
        turn.uninspected.append("unknown_item")
        return None
    ITEMS[kind].note_unknown(source, call)
    if call.bounded:
        # A stream rebuilds its reply again and again, and an item must keep its id.
        id_ = f"{_ID_PREFIXES.get(kind, 'fc_')}{call.id}{len(turn.fields):x}"
        item = {"type": kind, "id": id_, "status": "completed"}
    else:
        item = plain(source, ITEMS[kind].constant)
    known = len(turn.fields)
    if kind == "message":
        item["role"] = "assistant"
        item["content"] = [part for p in source["content"] if (part := _part(p, turn, call, structured))]
    elif kind == "reasoning":
        _reasoning(source, item, turn, call)
    elif kind in ("function_call", "custom_tool_call"):
        _function(restore_namespace(source), item, turn, call)
    elif kind in _ACTIONS:
        _action(source, item, turn, call)
    elif kind == "compaction":
        if call.checked_only:
            raise undeliverable("a `compaction` item, which the policy cannot check")
        item["encrypted_content"] = turn.keep_opaque(source["encrypted_content"])
    elif kind in _PROVIDER_TEXTS:
        key, channel = _PROVIDER_TEXTS[kind]
        item[key] = source[key]
        turn.add(item, key, channel, kind, "literal")
        if source.get("fingerprint"):
            item["fingerprint"] = turn.keep_opaque(source["fingerprint"])
    if source.get("agent") and not call.checked_only:  # A model names the subagents that the provider hosts.
        item["agent"] = {"agent_name": source["agent"]["agent_name"]}
        turn.add(item["agent"], "agent_name", "tool_call", form="literal")
    return None if call.bounded and len(turn.fields) == known else item


def _is_run_by_provider(source: Json) -> bool:
    return (
        source["type"] in _PROVIDER_TEXTS
        or source.get("execution") == "server"
        or (source.get("environment") or {}).get("type", "local") != "local"
    )


def _function(source: Json, item: Json, turn: TurnTexts, call: ModelCall) -> None:
    key = "arguments" if source["type"] == "function_call" else "input"
    item |= {"call_id": source["call_id"], "name": source["name"], key: source.get(key) or ""}
    turn.add_call(item, key, "json" if key == "arguments" else "literal")
    turn.call_ids.append((item, "call_id"))
    if not call.bounded:
        item |= plain(source, ["namespace"])
    if source.get("namespace") and "namespace" not in item:
        item["namespace"] = source["namespace"]
        turn.add(item, "namespace", "tool_call", form="literal")
    if source.get("async") is True:
        item["async"] = True
    if (encrypted := source.get("encrypted_function_args")) is not None and key == "arguments":
        if encrypted and call.checked_only:
            raise undeliverable("an encrypted message to another agent, which the policy cannot check")
        names = item["encrypted_function_args"] = list(encrypted)
        for place in range(len(names)):
            turn.add(names, place, "tool_call", form="literal")
            turn.uninspected.append("encrypted_message")


def _action(source: Json, item: Json, turn: TurnTexts, call: ModelCall) -> None:
    kind = source["type"]
    keys = [key for key in (_ACTIONS[kind], "actions") if source.get(key) is not None]
    for key in keys or [_ACTIONS[kind]]:
        item[key] = source[key]
        turn.add_object(item, key, kind)
    if _is_run_by_provider(source):  # Its result is in the same reply, under the provider's id.
        return
    item["call_id"] = source["call_id"]
    turn.call_ids.append((item, "call_id"))
    if kind == "tool_search_call":
        item["execution"] = "client"
    elif kind == "shell_call" and call.bounded:
        item["environment"] = {"type": "local"}
    elif kind == "computer_call":
        checks = source.get("pending_safety_checks") or ()
        if checks and call.bounded:  # Without them, the client would act and not ask its user first.
            raise undeliverable("a safety check, which a `bound` limit cannot charge")
        item["pending_safety_checks"] = [_safety_check(check, turn) for check in checks]


def _safety_check(source: Json, turn: TurnTexts) -> Json:
    check = plain(source, ("id", "code"))
    if "message" in source:
        check["message"] = source["message"]
        turn.add(check, "message", "tool_result")
    return check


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
        call.refuse_unknown("part", source["type"])
        turn.uninspected.append("unknown_item")
        return None
    PARTS[source["type"]].note_unknown(source, call)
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
