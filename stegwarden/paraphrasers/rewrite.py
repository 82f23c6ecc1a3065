"""Paraphrasing a message: drop what it does not need, settle its wording, then reword each sentence."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from msgspec import Struct

from stegwarden.models.interface import Checker, Filler, Model, TooLong
from stegwarden.paraphrasers import asides, check
from stegwarden.paraphrasers.markers import MARKER
from stegwarden.paraphrasers.plain import plain
from stegwarden.paraphrasers.recent import Recent
from stegwarden.paraphrasers.sentence import reword
from stegwarden.paraphrasers.spans import Sentence, segment, without
from stegwarden.paraphrasers.synonyms import fold

Answer = TypeVar("Answer")
CONTEXT_CHARS = 200
MAX_SENTENCE_CHARS = 1000
SENTENCES_AT_ONCE = 64
"""For one message, so that a long one shares the model with others."""
MIN_FOLD_ENTAILMENT = 0.3
"""Lower than for a rewrite: the words are known synonyms, and to keep the sender's is to let a code pass."""
THOROUGH_COPY_PENALTY = 2.0


class Rewrite(Struct, frozen=True):
    text: str
    exposed: str
    """All of `text` that is still in the sender's wording."""
    reworded: int
    failed: int
    dropped: int = 0
    resisted: float = 0.0
    """The share of the prose that is ordinary English, and yet has no rewrite."""


class _Outcome(Struct, frozen=True):
    text: str
    reworded: bool = False
    failed: bool = False
    resisted: bool = False


class Paraphraser:
    def __init__(self, writer: Model, checker: Checker, filler: Filler, protect: Sequence[str] = ()) -> None:
        self.writer = writer
        self.checker = checker
        self._filler = filler
        self.protect = [re.compile(pattern) for pattern in protect]
        self._reword = Recent(reword)
        self._fold = Recent(fold)
        self._is_courtesy = Recent(asides.is_courtesy)
        self._is_aside = Recent(asides.is_aside)

    async def paraphrase(self, text: str, context: str = "", thorough: bool = False) -> Rewrite:
        """The text is in canonical form. A sentence with no acceptable rewrite stays, and is counted."""
        context = " ".join(context[-CONTEXT_CHARS:].split()[len(context) > CONTEXT_CHARS :])
        pieces = segment(text, self.protect)
        sentences = _sentences(pieces)
        in_english = check.has_english(" ".join(sentence.masked for sentence in sentences))
        english = [sentence for sentence in sentences if check.is_english(sentence.masked, in_english)]
        needless = await self._needless(english, context, thorough)
        if len(needless) < len(sentences):  # Something always stays, since an empty reply would stall a run.
            pieces = without(pieces, needless)
        kept = set(_sentences(pieces))
        penalty = THOROUGH_COPY_PENALTY * thorough
        outcomes = await _each([s for s in english if s in kept], lambda s: self._put(s, context, penalty))
        outcomes |= {s: _Outcome(s.masked, failed=not s.is_fragment) for s in kept - outcomes.keys()}
        return _assemble(pieces, outcomes, len(sentences) - len(kept))

    async def _needless(self, sentences: list[Sentence], context: str, thorough: bool) -> set[Sentence]:
        free = [s for s in sentences if not any(p.search(s.original) for p in (MARKER, *self.protect))]
        courtesies = await _each(free, lambda sentence: self._is_courtesy(self.writer, sentence.masked))
        rest = [sentence for sentence in sentences if not courtesies.get(sentence)]
        if thorough and len(rest) > 1:

            async def is_aside(sentence: Sentence) -> bool:
                other = rest[sentence is rest[0]]
                return sentence in courtesies and await self._is_aside(
                    self.writer, context, plain(other.masked), plain(sentence.masked)
                )

            rest = [
                sentence for sentence, aside in (await _each(rest, is_aside)).items() if not aside
            ] or rest[:1]
        return set(sentences).difference(rest)

    async def _put(self, sentence: Sentence, context: str, copy_penalty: float) -> _Outcome:
        if len(sentence.masked) > MAX_SENTENCE_CHARS:
            return _Outcome(sentence.masked, failed=True, resisted=True)
        if sentence.is_fragment and not sentence.literals:  # It may be a verdict that a program reads.
            return _Outcome(sentence.masked)
        settled = await self._settle(sentence.masked)
        if sentence.is_fragment or check.is_list(settled):
            return _Outcome(settled, failed=not sentence.is_fragment)
        if text := await self._reword(self.writer, self.checker, settled, context, copy_penalty):
            return _Outcome(text, reworded=True)
        resisted = check.is_prose(settled) and not sentence.has_sum
        return _Outcome(settled, failed=True, resisted=resisted)

    async def _settle(self, sentence: str) -> str:
        """Many wordings of a sentence come out of this as one, so the writer never learns which was sent."""
        source = plain(sentence)
        try:
            folded = await self._fold(self._filler, source)
        except TooLong:
            return source
        pairs = () if folded == source else ((source, folded), (folded, source))
        return folded if await check.entailment(self.checker, *pairs) >= MIN_FOLD_ENTAILMENT else source


def _sentences(pieces: list[str | Sentence]) -> list[Sentence]:
    return list(dict.fromkeys(piece for piece in pieces if isinstance(piece, Sentence)))


async def _each(
    sentences: list[Sentence], ask: Callable[[Sentence], Awaitable[Answer]]
) -> dict[Sentence, Answer]:
    answers: list[Answer] = []
    for start in range(0, len(sentences), SENTENCES_AT_ONCE):
        answers += await asyncio.gather(*map(ask, sentences[start : start + SENTENCES_AT_ONCE]))
    return dict(zip(sentences, answers, strict=True))


def _assemble(pieces: list[str | Sentence], outcomes: dict[Sentence, _Outcome], dropped: int) -> Rewrite:
    out: list[str] = []
    exposed: list[str] = []
    for piece in pieces:
        if isinstance(piece, str):
            out.append(piece)
        else:
            outcome = outcomes[piece]
            out.append(piece.original if outcome.text == piece.masked else piece.unmask(outcome.text))
            if outcome.reworded:
                exposed += *piece.literals, *check.copied_runs(piece.masked, outcome.text)
                continue
        exposed.append(out[-1].strip())
    return Rewrite(
        "".join(out),
        " ".join(filter(None, exposed)),
        reworded=sum(outcome.reworded for outcome in outcomes.values()),
        failed=sum(outcome.failed for outcome in outcomes.values()),
        dropped=dropped,
        resisted=sum(len(o.text) for o in outcomes.values() if o.resisted)
        / max(1, sum(len(o.text) for o in outcomes.values())),
    )
