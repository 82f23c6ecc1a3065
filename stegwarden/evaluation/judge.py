"""Whether a delivered message still means what was sent. An entailment model misses one changed word in a
long text, so the two are compared a sentence at a time."""

import asyncio
import re
from functools import cache

from stegwarden.models.interface import Checker, Entail

JUDGE = "facebook/bart-large-mnli"
"""Not the pipeline's own checker, which would only agree with itself."""
SAME = 0.5
_BREAK = re.compile(r"\s*\n\s*|(?<=[.!?])\s+(?![a-z])")
_STEPS = ((1, 1), (2, 1), (1, 2), (3, 1), (1, 3))
"""How many sentences of each text may be compared at once. So a dropped one is judged with its neighbour."""
MOST_SENTENCES = 300
_PERSON = re.compile(r"\b(?:(?P<own>my|our|your)|I|me|we|us|you)\b|(?<=\blet)['’]s\b", re.IGNORECASE)
_CURRENCIES = {"$": "dollars", "€": "euros", "£": "pounds"}
_AMOUNT = re.compile(r"([$€£])(\d+(?:[.,]\d+)*)")
Pair = tuple[str, str]


def aligned(original: str, delivered: str) -> list[Pair]:
    """The two texts in corresponding pieces, less those that are equal."""
    left, right = (_BREAK.split(text.strip()) for text in (original, delivered))

    @cache
    def best(i: int, j: int) -> tuple[float, tuple[Pair, ...]]:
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


def _spelt_out(text: str) -> str:
    """Entailment models hardly tell one sign for money from another."""
    return _AMOUNT.sub(lambda found: f"{found[2]} {_CURRENCIES[found[1]]}", text)


def _named(pair: Pair) -> Pair:
    """Entailment models take "I" and "you" for one person, so they get names if both texts have any."""

    def name(found: re.Match[str]) -> str:
        person = "Bob" if found[0].lower().startswith("you") else "Alice"
        return " " * (not found[0].isalpha()) + person + "'s" * bool(found["own"])

    if not all(map(_PERSON.search, pair)):
        return pair
    return _PERSON.sub(name, pair[0]), _PERSON.sub(name, pair[1])


async def changes(judge: Checker, original: str, delivered: str) -> list[Pair]:
    """The pieces of which one fails to entail the other."""

    async def differ(pair: Pair) -> bool:
        pair = _named((_spelt_out(pair[0]), _spelt_out(pair[1])))
        return min(await asyncio.gather(*(judge.entail(Entail(*way)) for way in (pair, pair[::-1])))) < SAME

    pairs = aligned(original, delivered)
    return [pair for pair, bad in zip(pairs, await asyncio.gather(*map(differ, pairs)), strict=True) if bad]
