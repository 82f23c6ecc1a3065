"""Rewording one sentence. Given a whole message, small models copy it or answer it."""

import asyncio
import contextlib
import math
import re
from itertools import starmap

from msgspec import Struct

from stegwarden.models.interface import Checker, Generate, Model, TooLong
from stegwarden.paraphrasers import check, vocabulary
from stegwarden.paraphrasers.plain import plain
from stegwarden.paraphrasers.prompts import prompt

ROUNDS = (
    (("natural", 0),),
    (("natural", 1),),
    (("close", 0), ("close", 1)),
    (("close", 2), ("close", 3), ("close", 4), ("natural", 2)),
)
"""The prompts and openings to try, a round at a time."""
THING = 2.0
LOST = 0.7
GAINED = 0.3
MOVED = 0.6
FRONTED = 1.5
DOUBT = 25.0
"""A rewrite's distance from its source: for each thing or order that it no longer names, each other word
lost, each word gained, each of up to three moved, a phrase brought to the front, and the checker's doubt."""
NEAR = 1.5
FAR = 3.0
"""A rewrite this near is taken at once. One that is further waits for the other rounds."""
STYLES = {"natural": (2.5, 0.0), "close": (5.0, 0.5)}
"""For each prompt: how firmly the writer is held to the source's words, and the distance that it adds."""
_KEPT_ENDS = re.compile(
    r"((?:X\d+[:,] |\w+, (?=(?:please|could|can|would) ))?)(.*?)((?:(?<=:) X\d+\.?)?)", re.DOTALL
)
"""Whom a sentence addresses, and a literal that it ends by presenting. Moved, either changes its role."""


class Candidate(Struct, frozen=True, order=True):
    distance: float
    text: str


async def reword(
    writer: Model, checker: Checker, sentence: str, context: str, copy_penalty: float
) -> str | None:
    """The nearest rewrite that begins otherwise and passes every check."""
    ends = _KEPT_ENDS.fullmatch(sentence)
    assert ends, "the pattern matches any text"
    head, source, tail = ends.groups()
    allowed = vocabulary.allowed(source)
    wanted = vocabulary.wanted(source)
    # Some tokenizers spend a token on every digit and mark.
    limit = 12 + math.ceil(sum(1 / 3 if c.isalpha() or c == " " else 1 for c in source))
    tried: set[str] = set()
    passed: list[Candidate] = []

    async def attempt(style: str, opening: int) -> None:
        firmness, stiffness = STYLES[style]
        asked = prompt(style, source, background=context if (style, opening) == ROUNDS[0][0] else "")
        job = Generate(asked, limit, source, copy_penalty, allowed, wanted, firmness, opening)
        text = _tidy(source, await writer.generate(job) or "")
        if text and text not in tried:
            tried.add(text)
            if (distance := await _distance(checker, source, text, context)) is not None:
                passed.append(Candidate(distance + stiffness, text))

    with contextlib.suppress(TooLong):
        for number, attempts in enumerate(ROUNDS):
            await asyncio.gather(*starmap(attempt, attempts))
            if passed and min(passed).distance <= NEAR + number / 2:
                break
    if not passed:
        return None
    text = min(passed).text
    if head and source[0].islower() and (first := text.split()[0]) not in source.split():
        text = text.replace(first, first if first == "I" else first.lower(), 1)
    return head + text + tail


async def _distance(checker: Checker, source: str, text: str, context: str) -> float | None:
    lost = vocabulary.lost(source, text)
    gained = vocabulary.gained(source, text)
    things = lost & {*vocabulary.things(source), vocabulary.order(source)}
    distance = THING * len(things) + LOST * len(lost - things) + GAINED * len(gained)
    moved = MOVED * min(3, vocabulary.moved(source, text)) + FRONTED * vocabulary.fronts_middle(source, text)
    if distance > FAR or not gained.isdisjoint(vocabulary.letters(context)) or check.fault(source, text):
        return None
    chance = await check.entailment(checker, (source, text), (text, source))
    return distance + moved + DOUBT * (1 - chance) if chance >= check.MIN_ENTAILMENT else None


def _tidy(source: str, answer: str) -> str:
    """A sentence that led into a list or a block of code still does."""
    rewrite = plain(answer.strip().partition("\n")[0].strip())
    if not rewrite or source.endswith((".", "!", "?")):
        return rewrite if rewrite[-1:] in ".!?" else rewrite.rstrip(":;,") + "."
    return rewrite.rstrip(".:;,") + (source[-1] if source[-1] in ":;," else "")
