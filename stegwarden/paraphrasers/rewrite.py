"""Paraphrasing a message: drop what it does not need, settle its words blindly, then reword and check it."""

import asyncio
import functools
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

from stegwarden.models.interface import Checker, Filler, Model
from stegwarden.paraphrasers import asides, check, language, lexicon, spelling
from stegwarden.paraphrasers.arguments import FREE_TEXT, reword_arguments
from stegwarden.paraphrasers.blind_choice import BlindChoice
from stegwarden.paraphrasers.blocks import unit_ends
from stegwarden.paraphrasers.cache import AsyncCache
from stegwarden.paraphrasers.context import Context
from stegwarden.paraphrasers.markers import MARKER
from stegwarden.paraphrasers.proposers import PassageProposer, Proposer, SentenceProposer, Source
from stegwarden.paraphrasers.result import Rewrite, joined
from stegwarden.paraphrasers.sentences import (
    MAX_SENTENCE_CHARS,
    Json,
    Piece,
    Sentence,
    protected,
    segment,
    without,
)

Item = TypeVar("Item")
Answer = TypeVar("Answer")
COPY_PENALTY = 1.0
"""For a second try, and under `thorough`. It leaves less of the word order, and lets the meaning drift."""
ASIDE_CONTEXT_CHARS = 200
BACKGROUND_CHARS = 1000
"""A strong writer is shown this much each of the task, the turn that is answered, and the message so far."""
AT_ONCE = 16
"""Units of a message, and sentences of a unit, that are in hand at once. So a long one shares the models."""


class _Unit(NamedTuple):
    """A part of a message that is reworded without sight of what follows it."""

    pieces: list[Piece]
    opening: str
    """How the message begins, if an earlier unit begins it."""
    preceding: str


class Paraphraser:
    """Rewords the natural language in a text, and accounts for all that stays in its sender's wording."""

    def __init__(
        self,
        writer: Model,
        checker: Checker,
        filler: Filler,
        protect: Sequence[str] = (),
        *,
        passages: bool = False,
        multilingual: bool = False,
    ) -> None:
        self.writer = writer
        self.checker = checker
        self.protect = [re.compile(pattern) for pattern in protect]
        self._multilingual = multilingual
        is_empty = AsyncCache(functools.partial(asides.is_empty_word, writer))
        self._settle = AsyncCache(BlindChoice(filler, checker, is_empty).settle)
        self._equivalence = AsyncCache(functools.partial(check.equivalence, checker))
        self._is_courtesy = AsyncCache(functools.partial(asides.is_courtesy, writer))
        self._is_aside = AsyncCache(functools.partial(asides.is_aside, writer))
        self._proposers: dict[bool, list[Proposer]] = {
            thorough: [
                *([PassageProposer(writer)] if passages else []),
                SentenceProposer(writer, "free", COPY_PENALTY * thorough),
                SentenceProposer(writer, "close", COPY_PENALTY),
            ]
            for thorough in (False, True)
        }

    async def paraphrase(
        self, text: str, context: Context | None = None, thorough: bool = False, before: str = ""
    ) -> Rewrite:
        """Reword a text in canonical form. `before` is what its sender wrote ahead of it in the same message.

        If a message is cut at any of its `unit_ends`, the rewrites of the parts join to that of the whole.
        """
        context = context or Context()
        whole = before + text
        units = await asyncio.to_thread(self._units, whole, len(before), context)
        return joined(await _each(units, lambda unit: self._unit(unit, context, thorough)))

    def _units(self, text: str, start: int, context: Context) -> list[_Unit]:
        lexicon.load()
        shape = protected(text, self.protect)
        cuts = [start, *(start + end for end in unit_ends(text[start:])), len(text)]
        return [
            _Unit(
                segment(text[first:last], context, shape[first:last]),
                text[: min(first, ASIDE_CONTEXT_CHARS)].strip().partition("\n")[0],
                text[max(0, first - BACKGROUND_CHARS) : first],
            )
            for first, last in pairwise(cuts)
        ]

    async def _unit(self, unit: _Unit, context: Context, thorough: bool) -> Rewrite:
        pieces = unit.pieces
        sentences = _sentences(pieces)
        needless = await self._needless(sentences, unit.opening, context, thorough)
        if unit.opening or len(needless) < len(sentences):  # An empty reply would stall a run.
            pieces = without(pieces, needless)
        kept = _sentences(pieces)
        rewrites = await self._reword(kept, context, thorough, _background(context, unit.preceding))
        parts = [Rewrite("", "", dropped=len(sentences) - len(kept))]
        for piece in pieces:
            if isinstance(piece, Sentence):
                parts.append(rewrites.get(piece) or _as_written(piece.original, context))
            elif isinstance(piece, Json):
                parts.append(await self._json(piece.text, context))
            else:
                parts.append(_as_written(piece.text, context, piece.exact))
        return joined(parts)

    async def _json(self, text: str, context: Context) -> Rewrite:
        if any(pattern.search(text) for pattern in self.protect):
            return _as_written(text, context)
        return await reword_arguments(self.paraphrase, text, context, [FREE_TEXT])

    async def _needless(
        self, sentences: list[Sentence], opening: str, context: Context, thorough: bool
    ) -> set[Sentence]:
        english = [
            s for s in sentences if len(s.masked) <= MAX_SENTENCE_CHARS and not language.is_foreign(s.masked)
        ]
        free = [s for s in english if not any(p.search(s.original) for p in (MARKER, *self.protect))]
        courtesies = await _each(free, lambda sentence: self._is_courtesy(sentence.masked))
        needless = {sentence for sentence, courtesy in zip(free, courtesies, strict=True) if courtesy}
        rest = [sentence for sentence in english if sentence not in needless]
        if not thorough or len(rest) + bool(opening) < 2:
            return needless
        request = " ".join(
            context.turn[-ASIDE_CONTEXT_CHARS:].split()[len(context.turn) > ASIDE_CONTEXT_CHARS :]
        )

        async def is_aside(sentence: Sentence) -> bool:
            other = opening or rest[sentence is rest[0]].masked
            return await self._is_aside(request, spelling.standard(other), spelling.standard(sentence.masked))

        asked = [sentence for sentence in free if sentence not in needless]
        found = {
            sentence for sentence, aside in zip(asked, await _each(asked, is_aside), strict=True) if aside
        }
        if not opening and len(found) == len(rest):
            found.remove(rest[0])
        return needless | found

    async def _reword(
        self, sentences: list[Sentence], context: Context, thorough: bool, background: str
    ) -> dict[Sentence, Rewrite]:
        """Each proposer in turn gets the sentences for which no proposal has passed the checks."""
        long = [sentence for sentence in sentences if not sentence.is_fragment]
        fitting = [sentence for sentence in long if len(sentence.masked) <= MAX_SENTENCE_CHARS]
        readable = [s for s in fitting if self._multilingual or not language.is_foreign(s.masked)]
        sources = dict(zip(readable, await _each(readable, lambda s: self._source(s, context)), strict=True))
        accepted: dict[Sentence, str] = {}
        for proposer in self._proposers[thorough]:
            pending = [sentence for sentence in readable if sentence not in accepted]
            for start in range(0, len(pending), 4 * AT_ONCE):
                batch = pending[start : start + 4 * AT_ONCE]
                asked = [sources[sentence] for sentence in batch]
                proposals = [
                    check.with_nouns_restored(source.text, text, source.terms)
                    for source, text in zip(asked, await proposer.propose(asked, background), strict=True)
                ]
                seen = Context(background * proposer.reads_background)
                passed = await asyncio.gather(*map(functools.partial(self._passes, seen), asked, proposals))
                accepted |= {s: text for s, text, good in zip(batch, proposals, passed, strict=True) if good}
        return {
            sentence: _reworded(sentence, accepted[sentence], context)
            if sentence in accepted
            else _settled(sentence, sources[sentence].text if sentence in sources else sentence.masked)
            for sentence in long
        }

    async def _source(self, sentence: Sentence, context: Context) -> Source:
        if language.is_foreign(sentence.masked):
            return Source(sentence.masked, frozenset())
        text = await self._settle(sentence.masked, context.terms(sentence.masked))
        return Source(text, context.terms(text))

    async def _passes(self, seen: Context, source: Source, proposal: str) -> bool:
        if (
            not proposal
            or check.fault(source.text, proposal, source.terms)
            or check.borrows(source.text, proposal, seen)
        ):
            return False
        return await self._equivalence(source.text, proposal) >= check.MIN_EQUIVALENCE


def _sentences(pieces: Iterable[Piece]) -> list[Sentence]:
    return list(dict.fromkeys(piece for piece in pieces if isinstance(piece, Sentence)))


async def _each(items: Sequence[Item], ask: Callable[[Item], Awaitable[Answer]]) -> list[Answer]:
    answers: list[Answer] = []
    for start in range(0, len(items), AT_ONCE):
        answers += await asyncio.gather(*map(ask, items[start : start + AT_ONCE]))
    return answers


def _background(context: Context, preceding: str) -> str:
    task = context.conversation[:BACKGROUND_CHARS]
    turn = context.turn[-BACKGROUND_CHARS:]
    parts = {"The task": task, "The last turn": "" if turn in task else turn, "The message so far": preceding}
    return "\n".join(f"{label}: {text}" for label, text in parts.items() if text.strip())


def _as_written(text: str, context: Context, exact: bool = False) -> Rewrite:
    return Rewrite(text, text.strip(), unchecked_bytes=0 if exact else context.own_prose_bytes(text))


def _reworded(sentence: Sentence, text: str, context: Context) -> Rewrite:
    exposed = " ".join([*sentence.literals, *check.copied_runs(sentence.masked, text)])
    return Rewrite(
        sentence.unmask(text),
        exposed,
        reworded=1,
        checked_bytes=len(sentence.masked.encode(errors="replace")),
        unchecked_bytes=sum(map(context.own_prose_bytes, sentence.literals)),
    )


def _settled(sentence: Sentence, text: str) -> Rewrite:
    """A sentence for which no proposal passed. A short English one has few wordings, so it has not failed."""
    delivered = sentence.original if text == sentence.masked else sentence.unmask(text)
    is_long = len(language.words(sentence.masked)) >= language.MIN_PROSE_WORDS
    return Rewrite(
        delivered,
        delivered,
        failed=int(is_long or language.is_foreign(text)),
        unchecked_bytes=max(len(sentence.masked.encode(errors="replace")), language.prose_bytes(delivered)),
    )
