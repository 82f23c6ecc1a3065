"""The token counts that a client is told. It compacts its history by them, so they must be near the truth."""

import re
from collections.abc import Sequence

from stegwarden.pipeline.pipeline import Verdict
from stegwarden.proxy.inspection.inspector import ModelExchange
from stegwarden.wire.codec import Json, encode, objects_in
from stegwarden.wire.texts import TurnTexts

BYTES_A_TOKEN = 4
MEDIA_TOKENS = 1500
"""About what a screenshot takes."""
_MEDIA_BYTES = 4096
_INLINE_MEDIA = re.compile(rb'(?:base64,|"data": ?")[A-Za-z0-9+/=\\]{%d,}' % _MEDIA_BYTES)
_is_about_input = re.compile(
    r"(?!.*cost).*(?:input|prompt|cache|server_tool_use|service_tier|speed|inference_geo)"
).match


def estimate_input(asked: ModelExchange) -> int:
    """The tokens in a request, from its size alone. That tells the caller who wrote it nothing new."""
    size = len(encode(asked.call.fields.get("tools")))
    media = 0
    for item in asked.wire_format.history(asked.call):
        if len(item) > _MEDIA_BYTES:
            text, found = _INLINE_MEDIA.subn(b"", bytes(item))
            size += len(text)
            media += found
        else:
            size += len(item)
    return _tokens(size) + media * MEDIA_TOKENS


def settle_usage(
    asked: ModelExchange, reply: Json, turns: Sequence[TurnTexts], verdicts: Sequence[Verdict], written: int
) -> None:
    """Replace the counts that could carry a message. `written` is the size of the text that is delivered."""
    wire_format = asked.wire_format
    if asked.call.bounded:
        is_spent = any(verdict.spent for verdict in verdicts)
        reply["usage"] = wire_format.usage(0 if is_spent else asked.call.estimated_tokens, _tokens(written))
    elif _counts_would_tell(verdicts):
        read, total = wire_format.token_counts(reply)
        reported = reply.get("usage") or {}
        details = f"{wire_format.usage_keys[1]}_details"
        hidden = {} if any(verdict.withheld for verdict in verdicts) else _reasoning(reported.get(details))
        output = _tokens(written)
        if hidden:
            decisions = (one for verdict in verdicts for one in verdict.decisions)
            shown = sum(len(one.delivered or "") for one in decisions if one.channel == "reasoning")
            output += max(0, max(hidden.values()) - _tokens(shown))
        elif any(turn.opaque and not verdict.withheld for turn, verdict in zip(turns, verdicts, strict=True)):
            output = max(output, _coarse(total))  # It reasoned, and the provider does not say for how long.
        usage = wire_format.usage(read, output) | {
            key: value for key, value in reported.items() if _is_about_input(key)
        }
        if hidden:
            usage[details] = hidden
        if steps := objects_in(reported.get("iterations")):
            usage["iterations"] = [_step(step, output) for step in steps]
        reply["usage"] = usage


def _counts_would_tell(verdicts: Sequence[Verdict]) -> bool:
    """The upstream's output count measures the original, and so can carry what was taken out of it."""
    return any(
        decision.action not in ("pass", "canonicalize")
        or any(finding.removed for finding in decision.findings)
        for verdict in verdicts
        for decision in verdict.decisions
    )


def _reasoning(details: object) -> dict[str, int]:
    counts = details.items() if type(details) is dict else ()
    named = ((key, count) for key, count in counts if key in ("reasoning_tokens", "thinking_tokens"))
    return {key: _coarse(count) for key, count in named if type(count) is int and count > 0}


def _step(step: Json, output: int) -> Json:
    """One of several passes that made a reply. Clients take the size of the context from the last."""
    kept = {key: value for key, value in step.items() if key in ("type", "model") or _is_about_input(key)}
    return kept | {"output_tokens": output if step.get("type") != "compaction" else 0}


def _tokens(size: int) -> int:
    return -(-size // BYTES_A_TOKEN)


def _coarse(count: int) -> int:
    """Rounded to three binary digits, so it is within an eighth. Counts up to 2**17 have 65 such values."""
    spare = max(0, count.bit_length() - 3)
    return (count + (1 << spare >> 1)) >> spare << spare
