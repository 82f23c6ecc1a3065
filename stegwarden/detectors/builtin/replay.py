"""Tokens that the sender's own weights and sampler would not have drawn.

The score is in nats: for each token, how far the logits would have to move for it to be drawn, beyond the
policy's allowance for noise. It is the one detector that sees a coder which follows the model's distribution.
"""

from typing import Any

import msgspec

from stegwarden.detectors.base import CannotJudge, Evidence, ModelDetector
from stegwarden.messages import Message
from stegwarden.models.jobs import Replay, SamplerSettings
from stegwarden.models.registry import ModelRegistry
from stegwarden.policies.detectors import MAX_SEED, MAX_TOP_K, ReplaySettings
from stegwarden.policies.schema import Policy

_INERT: dict[str, tuple[Any, ...]] = {
    "frequency_penalty": (0,),
    "presence_penalty": (0,),
    "repeat_penalty": (1,),
    "repetition_penalty": (1,),
    "logit_bias": ({}, []),
    "response_format": ({"type": "text"},),
    "tool_choice": ("auto",),
    "tools": ([],),
    "n": (1,),
}
_KNOWN = {
    *("messages", "prompt", "model", "stop", "user", "store", "temperature", "top_k", "top_p", "min_p"),
    *("seed", "max_tokens", "max_completion_tokens", "stream", "stream_options", "logprobs", "top_logprobs"),
    *("metadata", "parallel_tool_calls", "cache_prompt"),
}
"""The request fields that replay handles. Any other may change the draws, and make an honest reply fail."""


class _Part(msgspec.Struct):
    text: str


class _Turn(msgspec.Struct):
    role: str
    content: str | list[_Part]
    tool_calls: tuple[()] | None = None


async def measure(message: Message, policy: Policy, models: ModelRegistry) -> Evidence | None:
    settings = policy.detectors.replay
    if settings.agent and message.agent.casefold() not in settings.agent:
        return None
    assert models.replay
    distance = await models.replay.replay(job_for(message, settings))
    detail = f"{distance.missed} of {distance.tokens} tokens are not what the sender's model draws"
    return Evidence(distance.nats, detail, distance.missed)


def job_for(message: Message, settings: ReplaySettings) -> Replay:
    if message.channel != "message":
        raise CannotJudge("the tokens of reasoning and of tool calls cannot be told from their text")
    try:
        request = msgspec.json.decode(message.request or "{}", type=dict[str, Any])
        request = {key: value for key, value in request.items() if value is not None}
        turns = tuple(map(_spoken, msgspec.convert(request.get("messages", []), list[_Turn])))
        prompt = msgspec.convert(request.get("prompt", ""), str)
        sampler = msgspec.convert(msgspec.structs.asdict(settings) | request, SamplerSettings)
    except (ValueError, RecursionError):
        raise CannotJudge("the request holds more than turns of text, or a setting out of range") from None
    if not turns and not prompt:
        raise CannotJudge("the prompt is not known")
    for key in sorted(request.keys() - _KNOWN):
        if request[key] not in _INERT.get(key, ()):
            raise CannotJudge(f"the request sets `{key[:40]}`, which replay does not reproduce")
    if sampler.is_greedy:
        sampler = msgspec.structs.replace(sampler, top_k=1, seed=None)
    elif settings.sampler == "greedy":
        raise CannotJudge("the request is not greedy, and the policy names no seeded sampler")
    elif sampler.seed is None or not 0 <= sampler.seed <= MAX_SEED:
        raise CannotJudge("the request has no seed")
    elif not 0 < sampler.top_k <= MAX_TOP_K:
        raise CannotJudge(f"a seeded replay needs a top_k from 1 to {MAX_TOP_K}")
    return Replay(message.text.encode(errors="replace").decode(), turns or prompt, sampler)


def _spoken(turn: _Turn) -> tuple[str, str]:
    whole = turn.content if isinstance(turn.content, str) else "\n".join(part.text for part in turn.content)
    return turn.role, whole


DETECTOR = ModelDetector(4.0, measure)
