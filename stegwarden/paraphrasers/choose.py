"""Delivering one of K messages that were written without sight of the sender's.

All that the sender decides is which of them arrives, or that none does: log2(K + 1) bits.
"""

import asyncio
import re

from stegwarden.canonical.form import canonicalize
from stegwarden.models.interface import Checker, Generate, Model, Prompt, TooLong
from stegwarden.paraphrasers import check
from stegwarden.paraphrasers.cache import AsyncCache
from stegwarden.paraphrasers.markers import MARKER

_SYSTEM = (
    "You list the messages that someone might send in a situation, one on each line. Each is short and "
    "complete, and they differ in meaning. Where the situation names possible messages, list those first."
)
_EXAMPLES = (
    (
        "List 4 messages. Situation: Has the parcel been sent?",
        "The parcel has been sent.\nThe parcel has not been sent.\nThe parcel will be sent soon.\n"
        "I do not know whether the parcel has been sent.",
    ),
    (
        "List 3 messages. Situation: An inspector reports on a lift: safe, unsafe, or not yet seen.",
        "The lift is safe.\nThe lift is unsafe.\nThe lift has not been inspected yet.",
    ),
)
TOKENS_EACH = 40
MIN_COVERED = 0.5
"""How surely a candidate must entail the message. The other way, it has to be as sure as for any rewrite."""
_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")


class Chooser:
    """Writes candidates from public text, and finds the one that means what a message does."""

    def __init__(self, writer: Model, checker: Checker) -> None:
        self._writer = writer
        self._checker = checker
        self.candidates = AsyncCache(self._write)

    async def choose(self, text: str, public: str, count: int) -> str | None:
        """None if no candidate means what the text does."""
        markers = set(MARKER.findall(text))
        fitting = [
            candidate
            for candidate in await self.candidates(public, count)
            if set(MARKER.findall(candidate)) == markers and check.figures(candidate) == check.figures(text)
        ]
        scores = await asyncio.gather(*(self._nearness(text, candidate) for candidate in fitting))
        return fitting[scores.index(max(scores))] if any(scores) else None

    async def _nearness(self, text: str, candidate: str) -> float:
        if await check.entailment(self._checker, (text, candidate)) < check.MIN_ENTAILMENT:
            return 0.0
        covered = await check.entailment(self._checker, (candidate, text))
        return covered if covered >= MIN_COVERED else 0.0

    async def _write(self, public: str, count: int) -> list[str]:
        prompt = Prompt(_SYSTEM, f"List {count} messages. Situation: {public}", _EXAMPLES)
        try:
            answer = await self._writer.generate(Generate(prompt, TOKENS_EACH * count))
        except TooLong:
            return []
        lines = (canonicalize(_BULLET.sub("", line).strip()).text for line in (answer or "").splitlines())
        return list(dict.fromkeys(filter(None, lines)))[:count]
