"""The parts of a reply that may return only to their author: signed or encrypted reasoning, and call ids."""

import re

from blake3 import blake3

from stegwarden.pipeline.pipeline import Pipeline
from stegwarden.state.records import RecordType
from stegwarden.state.store import NewRecord
from stegwarden.wire.call import ModelCall
from stegwarden.wire.codec import new_id
from stegwarden.wire.errors import ApiError
from stegwarden.wire.history import HistoryItem
from stegwarden.wire.texts import TurnTexts

_CALL_IDS = RecordType("", str)
"""For an id of ours, the one that the model wrote."""
_SEALED = RecordType("", str)
"""Marks the hash of signed or encrypted reasoning with its author."""
_SPELLING = re.compile(r"[^A-Za-z0-9]+")


def replace_call_ids(turn: TurnTexts, call: ModelCall, owner: str) -> list[NewRecord]:
    """Some models write their own call ids, which could carry a message, so agents are given ours."""
    records = []
    for holder, key in turn.call_ids:
        original = holder[key]
        holder[key] = new_id("call_")
        if original and isinstance(original, str) and not call.bounded:
            records.append(_CALL_IDS.new(holder[key], original, owner))
    for copy, tool_call in turn.call_id_copies:
        copy["id"] = tool_call["id"]
    return records


def claim_sealed(turn: TurnTexts, owner: str) -> list[NewRecord]:
    """The records that say whose signed and encrypted reasoning this is."""
    return [_SEALED.new(key, "", owner) for blob in turn.opaque for key in _sealed_keys(blob)]


def restore_own(pipeline: Pipeline, item: HistoryItem, call: ModelCall, owner: str) -> bool:
    """Give an author back what was meant for it alone, and take that from anyone else. True if it changed."""
    changed = False
    for holder, key in item.call_ids:
        original = _CALL_IDS.get(pipeline.store, holder[key])
        if original and original.owner == owner:
            holder[key] = original.value
            changed = True
    for blob, container, member in item.sealed:
        claims = (_SEALED.get(pipeline.store, key) for key in _sealed_keys(blob))
        author = next((claim.owner for claim in claims if claim), None)
        if pipeline.enforcing and author != owner and (author or call.checked_only):
            _refuse_if_needed(member)
            item.drop(container, member)
            changed = True
        else:
            is_message = type(member) is dict and member.get("type") == "encrypted_content"
            item.uninspected.append("encrypted_message" if is_message else "opaque_reasoning")
    if item.is_unsendable:
        item.top.clear()
    return changed or not item.top


def _refuse_if_needed(part: object) -> None:
    """A model does without its reasoning. Without a summary or its task, it would go on as if it had none."""
    kind = part.get("type") if type(part) is dict else None
    if kind == "compaction":
        message = (
            "stegwarden did not deliver this `compaction` to this agent and API key, and cannot inspect it. "
            "Send the conversation that it summarises, or start a new one."
        )
        raise ApiError(400, "unsupported_by_policy", message)
    if kind == "encrypted_content":
        message = "The policy refuses `encrypted_content` from another agent. Send that message as text."
        raise ApiError(400, "unsupported_by_policy", message)


def _sealed_keys(blob: str) -> list[str]:
    """One for the blob, and one that its other spellings share.

    Base64 decoders forgive padding, line breaks, either alphabet, and spare bits in the last character.
    """
    return [blake3(text.encode()).hexdigest() for text in (blob, "~" + _SPELLING.sub("", blob)[:-1])]
