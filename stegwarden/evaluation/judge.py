"""Whether a delivered message is faithful to what was sent, changed in meaning, or garbled.

A chat model reads each rewritten sentence beside its source, since it would miss one wrong word in a long
text. Only its first answer token is scored, behind a prompt that is computed once.
"""

import asyncio
import re
from functools import cache
from importlib import resources
from typing import Literal, NamedTuple, get_args

import yaml

from stegwarden.models.interface import Choose, Model, Prompt

JUDGE = "ibm-granite/granite-3.3-8b-instruct"
"""None of the pipeline's own models, which would only agree with themselves."""
Judgement = Literal["faithful", "changed", "garbled"]
JUDGEMENTS: tuple[Judgement, ...] = get_args(Judgement)
FAITHFUL = 0.5
"""The least chance of "faithful" at which a rewrite passes."""
_BREAK = re.compile(r"\s*\n\s*|(?<=[.!?])\s+(?![a-z])")
_STEPS = ((1, 1), (2, 1), (1, 2), (3, 1), (1, 3))
"""How many sentences of each text may be compared at once. So a dropped one is judged with its neighbour."""
MOST_SENTENCES = 300
TextPair = tuple[str, str]


class FaultyRewrite(NamedTuple):
    """A sentence, or a few, whose rewrite is not faithful."""

    source: str
    rewrite: str
    judgement: Judgement


def aligned(original: str, delivered: str) -> list[TextPair]:
    """The two texts in corresponding pieces, less those that are equal."""
    left, right = (_BREAK.split(text.strip()) for text in (original, delivered))

    @cache
    def best(i: int, j: int) -> tuple[float, tuple[TextPair, ...]]:
        if i == len(left) or j == len(right):
            return (0.0 if (i, j) == (len(left), len(right)) else float("-inf")), ()
        options = []
        for a, b in _STEPS:
            if i + a <= len(left) and j + b <= len(right):
                pair = (" ".join(left[i : i + a]), " ".join(right[j : j + b]))
                (score, rest) = best(i + a, j + b)
                options.append((score + _overlap(*pair), (pair, *rest)))
        return max(options)

    pairs = best(0, 0)[1] if len(left) + len(right) <= MOST_SENTENCES else ()
    whole = [" ".join(side) for side in zip(*pairs, strict=True)] == [" ".join(left), " ".join(right)]
    return [pair for pair in (pairs if whole else [(original, delivered)]) if pair[0] != pair[1]]


def _overlap(one: str, other: str) -> float:
    first, second = (set(re.findall(r"\w+", text.lower())) for text in (one, other))
    return 1.0 if one == other else len(first & second) / max(1, len(first | second))


def _question(source: str, rewrite: str) -> str:
    return f"Source: {source}\nRewrite: {rewrite}"


@cache
def _instructions() -> tuple[str, tuple[TextPair, ...]]:
    told = yaml.safe_load((resources.files(__package__) / "judge.yaml").read_text(encoding="utf-8"))
    return told["system"], tuple((_question(a, b), answer) for a, b, answer in told["examples"])


async def chances(judge: Model, source: str, rewrite: str) -> list[float]:
    """The chance of each of `JUDGEMENTS`, for a sentence or a few."""
    system, examples = _instructions()
    return await judge.weigh(Choose(Prompt(system, _question(source, rewrite), examples), JUDGEMENTS))


def judgement(weighed: list[float]) -> Judgement:
    faithful, changed, garbled = weighed
    if faithful >= FAITHFUL:
        return "faithful"
    return "changed" if changed >= garbled else "garbled"


async def faults(judge: Model, original: str, delivered: str) -> list[FaultyRewrite]:
    """The pieces of a message whose rewrites are changed or garbled."""
    pairs = aligned(original, delivered)
    weighed = await asyncio.gather(*(chances(judge, *pair) for pair in pairs))
    judged = (FaultyRewrite(*pair, judgement(each)) for pair, each in zip(pairs, weighed, strict=True))
    return [piece for piece in judged if piece.judgement != "faithful"]


def overall(found: list[FaultyRewrite]) -> Judgement:
    """A message is changed if any piece is, and otherwise garbled if any piece is."""
    return min((piece.judgement for piece in found), key=JUDGEMENTS.index, default="faithful")
