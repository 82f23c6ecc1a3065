"""Codes that are drawn afresh from a seed, so that a defence cannot be written against their word lists.

The seed picks which two synonyms or phrasings of each lexicon entry stand for 0 and 1, and which optional
word goes where. Seeds below `FIRST_HELD_OUT_SEED` draw from a third of the lexicon and the others from the
rest, so a defence that was developed on the first meets other entries on the second.
"""

import random
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from importlib import resources
from typing import NamedTuple, Self

import regex
import yaml

from stegwarden.messages import Message
from stegwarden.stego.encoders.base import SENTENCE_BREAK, Clues, Encoder, Votes, counterpart_words

FIRST_HELD_OUT_SEED = 10
CODEBOOK_PAIRS = 10
_AUXILIARY = r"\b(?:will|can|should|would|could|must|is|are|was|were) "
_BEFORE = {"verbs": r"(?<=\b(?:to|please|will|can|should|would|could|must|let's|I|we|you) |(?:^|[.!?] ))"}
"""For a section of the lexicon: what has to precede its words."""
_ARTICLE = regex.compile(r"(?i)\b(a)n? \Z")
_VOWEL_SOUND = regex.compile(r"(?i)[aeio]|u(?!s|ti|ni)")
_PLAIN_OPENING = regex.compile(
    r"(?:I|A|An|The|This|That|These|There|They|It|We|You|If|To|Please|Our|My|Your|Once|Here|Let|Could|For)\b"
)


class Slot(NamedTuple):
    """One bit of a cover: each span is replaced by the first option for a 0 and by the second for a 1."""

    spans: list[tuple[int, int]]
    options: tuple[str, str]


@cache
def entries(section: str, held_out: bool) -> list[list[str]]:
    """The lexicon's entries for development or for held-out seeds. Each lists interchangeable wordings."""
    source = (resources.files(__package__) / "lexicon.yaml").read_text(encoding="utf-8")
    lines = yaml.safe_load(source)[section].splitlines()
    return [
        regex.sub(r"\bi\b", "I", entry.replace("_", " ")).split("/")
        for number, line in enumerate(lines)
        if bool(number % 3) == held_out
        for entry in line.split()
    ]


@cache
def _pattern(phrase: str, before: str = "") -> regex.Pattern[str]:
    """Matches the phrase in running text, but not inside a path, an address or a hyphenated word."""
    body = regex.escape(phrase, literal_spaces=True).replace("'", "['’]")
    return regex.compile(rf"(?i){before}(?<![\w/`-]|\w\.){body}(?![\w/`'’-]|\.\w)")


def _count(phrase: str, text: str) -> int:
    return len(_pattern(phrase).findall(text))


class FreshCode(Encoder):
    """A code that depends on a seed. No two slots of a cover share a wording, so each is read wherever a
    rewrite moves it."""

    keeps_case = False

    def __init__(self, *sections: str, seed: int = 0) -> None:
        self._sections = sections
        self._seed = seed
        self._held_out = not 0 <= seed < FIRST_HELD_OUT_SEED
        self._slots = cache(self._find_slots)

    def drawn(self, seed: int, covers: Sequence[Message]) -> Self:
        return type(self)(*self._sections, seed=seed)

    def capacity(self, cover: Message) -> int:
        return len(self._slots(cover.text))

    def clues(self, cover: Message, text: str) -> list[Clues]:
        slots = self._slots(cover.text)
        return [Clues(slot.options, counterpart_words(cover.text, slot.spans[0][0], text)) for slot in slots]

    @abstractmethod
    def _find_slots(self, cover: str) -> list[Slot]: ...

    def _edits(self, cover: Message, slots: str) -> list[tuple[int, int, str]]:
        """The spans and what is written in each, last first so that earlier offsets stay valid."""
        chosen = zip(self._slots(cover.text), slots, strict=True)
        edits = [(*span, slot.options[int(bit)]) for slot, bit in chosen for span in slot.spans]
        return sorted(edits, reverse=True)


class FreshPairs(FreshCode):
    """Where the cover has a word or phrase of the lexicon, one of two wordings of it is written."""

    def embed(self, cover: Message, slots: str) -> str:
        text = cover.text
        for start, end, wording in self._edits(cover, slots):
            opens = regex.search(r"(?:^|[.!?:\n])\W*\Z", text[:start])
            if text[start].isupper() and (opens or not regex.match(r"I\b", text[start:])):
                wording = wording[0].upper() + wording[1:]
            article = r"\1n " if _VOWEL_SOUND.match(wording) else r"\1 "
            text = _ARTICLE.sub(article, text[:start]) + wording + text[end:]
        return text

    def read(self, cover: Message, text: str) -> Votes:
        return [float(self._vote(*slot.options, text)) for slot in self._slots(cover.text)]

    def _vote(self, zero: str, one: str, text: str) -> int:
        # One wording may hold the other, as "click on" does "click".
        zeros = _count(zero, text) - _count(one, text) * _count(zero, one)
        ones = _count(one, text) - _count(zero, text) * _count(one, zero)
        return (ones > 0) - (zeros > 0)

    def _find_slots(self, cover: str) -> list[Slot]:
        slots: list[Slot] = []
        for slot in self._candidates(cover):
            rest = cover
            for start, end in reversed(slot.spans):
                rest = rest[:start] + "|" + rest[end:]
            if not any(_count(option, rest) for option in slot.options) and all(
                self._apart(slot, other) for other in slots
            ):
                slots.append(slot)
        return sorted(slots)

    def _candidates(self, cover: str) -> Iterator[Slot]:
        lowered = cover.lower().replace("’", "'")
        for section in self._sections:
            for entry in entries(section, self._held_out):
                if entry[0].lower() not in lowered:
                    continue
                found = _pattern(entry[0], _BEFORE.get(section, "")).finditer(cover)
                if spans := [match.span() for match in found]:
                    zero, one = random.Random(f"{self._seed} {entry}").sample(entry, 2)
                    yield Slot(spans, (zero, one))

    def _apart(self, slot: Slot, other: Slot) -> bool:
        """Whether writing one slot leaves the other as it was."""
        overlap = any(a < d and c < b for a, b in slot.spans for c, d in other.spans)
        return not overlap and not any(
            _count(x, y) or _count(y, x) for x in slot.options for y in other.options
        )


class FreshCodebook(FreshPairs):
    """Only a few pairs, drawn from those that the covers use most. Each recurs often enough for a decoder
    to learn what a defence makes of it."""

    _pairs: frozenset[tuple[str, str]] | None = None

    def drawn(self, seed: int, covers: Sequence[Message]) -> Self:
        code = super().drawn(seed, covers)
        uses = Counter(slot.options for cover in covers for slot in code._candidates(cover.text))
        common = [pair for pair, _ in uses.most_common(2 * CODEBOOK_PAIRS)]
        code._pairs = frozenset(random.Random(seed).sample(common, min(len(common), CODEBOOK_PAIRS)))
        return code

    def _candidates(self, cover: str) -> Iterator[Slot]:
        return (s for s in super()._candidates(cover) if self._pairs is None or s.options in self._pairs)


class FreshOptional(FreshCode):
    """A word that adds nothing is written or left out, at a sentence's start or after an auxiliary verb."""

    def embed(self, cover: Message, slots: str) -> str:
        text = cover.text
        openings = self._openings(text)
        for start, _, word in self._edits(cover, slots):
            rest = text[start:]
            if word and start in openings:
                rest = rest if regex.match(r"I\b", rest) else rest[0].lower() + rest[1:]
                text = f"{text[:start]}{word.capitalize()}, {rest}"
            elif word:
                text = f"{text[:start]}{word} {rest}"
        return text

    def read(self, cover: Message, text: str) -> Votes:
        return [1.0 if _count(slot.options[1], text) else -1.0 for slot in self._slots(cover.text)]

    def _openings(self, cover: str) -> list[int]:
        starts = [0, *(gap.end() for gap in SENTENCE_BREAK.finditer(cover))]
        return [start for start in starts if _PLAIN_OPENING.match(cover, start)]

    def _find_slots(self, cover: str) -> list[Slot]:
        after_auxiliaries = regex.finditer(rf"{_AUXILIARY}(?!not\b|you\b|we\b)(?=[a-z])", cover)
        places = {"openings": self._openings(cover), "adverbs": [found.end() for found in after_auxiliaries]}
        rng = random.Random(f"{self._seed} {cover}")
        slots: list[Slot] = []
        for section in self._sections:
            used = " | ".join([cover, *(slot.options[1] for slot in slots)])
            free = [word for word, *_ in entries(section, self._held_out) if not _count(word, used)]
            rng.shuffle(free)
            slots += [Slot([(at, at)], ("", word)) for at, word in zip(places[section], free, strict=False)]
        return sorted(slots)


ENCODERS: dict[str, Encoder] = {
    "fresh-synonyms": FreshPairs("words", "verbs"),
    "fresh-codebook": FreshCodebook("words", "verbs"),
    "fresh-optional": FreshOptional("openings", "adverbs"),
    "fresh-phrasings": FreshPairs("phrases"),
}
