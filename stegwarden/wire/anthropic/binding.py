"""Going on with a conversation whose thinking the provider no longer accepts."""

from collections.abc import Mapping

from stegwarden.wire.anthropic.reply import THINKING
from stegwarden.wire.call import ModelCall
from stegwarden.wire.codec import Json, decode

_BETA = "thinking-binding-controls-2026-08-01"


def without_stale_thinking(call: ModelCall, headers: Mapping[str, str]) -> list[tuple[Json, dict[str, str]]]:
    """First the provider is asked to drop only the blocks that fail. Not all can, so then all are removed."""
    thinking = call.get("thinking") or {"type": "adaptive"}
    if (thinking.get("block_binding") or {}).get("prefix_mismatch_behavior") == "error":
        return []  # The client wants to be told.
    lenient = thinking | {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    betas = ",".join(filter(None, (headers.get("anthropic-beta"), _BETA)))
    turns = [_without_thinking(decode(raw)) for raw in call.items("messages")]
    return [
        (call.fields | {"thinking": lenient}, {"anthropic-beta": betas}),
        (call.fields | {"messages": [turn for turn in turns if turn is not None]}, {}),
    ]


def _without_thinking(turn: Json) -> Json | None:
    blocks = turn.get("content")
    if type(blocks) is not list or not blocks:
        return turn
    kept = [block for block in blocks if block.get("type") not in THINKING]
    return turn | {"content": kept} if kept else None
