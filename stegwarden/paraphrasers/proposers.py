"""Proposing rewrites. A proposer may return anything, since each of its proposals is checked afterwards."""

import asyncio
import math
import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from stegwarden.models.interface import Generate, Model, TooLong
from stegwarden.paraphrasers import spelling
from stegwarden.paraphrasers.cache import AsyncCache
from stegwarden.paraphrasers.prompts import prompt

PASSAGE_SENTENCES = 12
_NUMBERED = re.compile(r"^(\d{1,3})\. (.+)", re.MULTILINE)


class Source(NamedTuple):
    """A sentence to be reworded, and its words that must stay."""

    text: str
    terms: frozenset[str]


class Proposer(Protocol):
    """Something that suggests other words for the sentences of a passage."""

    reads_background: bool

    async def propose(self, sources: Sequence[Source], background: str) -> list[str]:
        """One proposal for each sentence, which is empty where there is none."""


class SentenceProposer:
    """Asks for one sentence at a time, with no context. Given more, small models copy it or answer it."""

    reads_background = False

    def __init__(self, writer: Model, style: str, copy_penalty: float) -> None:
        self._writer = writer
        self._style = style
        self._copy_penalty = copy_penalty
        self._reword = AsyncCache(self._ask)

    async def propose(self, sources: Sequence[Source], background: str) -> list[str]:
        return await asyncio.gather(*map(self._reword, sources))

    async def _ask(self, source: Source) -> str:
        text = spelling.without_optional_commas(source.text)
        job = Generate(prompt(self._style, text), _room(text), text, self._copy_penalty, source.terms)
        return _tidy(text, (await _answer(self._writer, job)).strip().partition("\n")[0])


class PassageProposer:
    """Asks a strong model for a passage's numbered sentences at once, with what the passage answers."""

    reads_background = True

    def __init__(self, writer: Model) -> None:
        self._writer = writer

    async def propose(self, sources: Sequence[Source], background: str) -> list[str]:
        starts = range(0, len(sources), PASSAGE_SENTENCES)
        parts = await asyncio.gather(
            *(self._ask(sources[at : at + PASSAGE_SENTENCES], background) for at in starts)
        )
        return [text for part in parts for text in part]

    async def _ask(self, sources: Sequence[Source], background: str) -> list[str]:
        texts = [spelling.without_optional_commas(source.text) for source in sources]
        lines = [f"{number}. {text}" for number, text in enumerate(texts, 1)]
        terms = ", ".join(sorted({term for source in sources for term in source.terms})) or "(none)"
        asked = prompt("passage", terms, "\n".join(lines), background=background)
        answers = dict(
            _NUMBERED.findall(await _answer(self._writer, Generate(asked, sum(map(_room, lines)))))
        )
        return [_tidy(text, answers.get(str(number), "")) for number, text in enumerate(texts, 1)]


def _room(text: str) -> int:
    """Tokens enough for a rewrite. Some tokenizers spend one on every digit and mark."""
    return 12 + math.ceil(sum(1 / 3 if c.isascii() and (c.isalpha() or c == " ") else 1 for c in text))


async def _answer(writer: Model, job: Generate) -> str:
    try:
        return await writer.generate(job) or ""
    except TooLong:
        return ""


def _tidy(source: str, answer: str) -> str:
    """A sentence that led into a list or a block of code still does, and one with no full stop gets none."""
    rewrite = spelling.standard(answer.strip())
    if not rewrite or source.endswith((".", "!", "?")):
        return rewrite if rewrite[-1:] in ".!?" else rewrite.rstrip(":;,") + "."
    return rewrite.rstrip(".:;,") + (source[-1] if source[-1] in ":;," else "")
