"""Hiding in which of several interchangeable spellings stands at each place."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import regex

from stegwarden.messages import Message
from stegwarden.stego.encoders.base import (
    Clues,
    Encoder,
    Votes,
    counterpart_words,
    numbers,
    votes_for,
    width,
    words,
)

Family = tuple[str, ...]
NEIGHBOURHOOD = 24
"""Characters on each side by which a place is recognised after a rewrite."""


class Occurrence(NamedTuple):
    """A place in a text where one of a family's spellings stands."""

    family: Family
    value: int
    offset: int
    """In the text with every place spelled the same way."""


class Substitution(Encoder):
    """Writes one of a family's spellings at each place. In the pattern `where`, {} stands for any of them."""

    def __init__(self, families: Sequence[Family], where: str = "{}") -> None:
        self._meanings = {form.lower(): (f, value) for f in families for value, form in enumerate(f)}
        forms = "|".join(map(regex.escape, sorted(self._meanings, key=len, reverse=True)))
        self.keeps_case = "(?i)" not in where
        self._pattern = regex.compile(where.replace("{}", f"(?:{forms})".replace("'", "['’]")))

    def capacity(self, cover: Message) -> int:
        return sum(width(place.family) for place in self._survey(cover.text)[1])

    def embed(self, cover: Message, slots: str) -> str:
        values = iter(numbers(slots, [width(place.family) for place in self._survey(cover.text)[1]]))

        def respell(match: regex.Match[str]) -> str:
            form = self._meaning(match)[0][next(values)]
            return form[0].upper() + form[1:] if match[0][0].isupper() else form

        return self._pattern.sub(respell, cover.text)

    def read(self, cover: Message, text: str) -> Votes:
        (original, expected) = self._survey(cover.text)
        (received, found) = self._survey(text)
        if original == received and len(expected) == len(found):
            return [vote for place in found for vote in votes_for(place.value, width(place.family))]
        index = defaultdict(list)
        for place in found:
            for clue in _clues(received, place.offset):
                index[place.family, clue].append(place)
        votes = []
        for place in expected:
            matches = Counter(p for clue in _clues(original, place.offset) for p in index[place.family, clue])
            votes += votes_for(matches.most_common(1)[0][0].value if matches else None, width(place.family))
        return votes

    def clues(self, cover: Message, text: str) -> list[Clues]:
        found = ((self._meaning(match)[0], match.start()) for match in self._pattern.finditer(cover.text))
        return [
            Clues((family, bit), counterpart_words(cover.text, start, text))
            for family, start in found
            for bit in range(width(family))
        ]

    def _meaning(self, match: regex.Match[str]) -> tuple[Family, int]:
        # Matching folds a few letters that casefold() does not.
        return self._meanings[match[0].replace("’", "'").replace("İ", "i").replace("ı", "i").casefold()]

    def _survey(self, text: str) -> tuple[str, list[Occurrence]]:
        """The text with nothing hidden in it, and its places."""
        places = []
        shift = 0

        def neutral(match: regex.Match[str]) -> str:
            nonlocal shift
            family, value = self._meaning(match)
            places.append(Occurrence(family, value, match.start() + shift))
            form = min(family, key=lambda form: (len(form), form))
            shift += len(form) - len(match[0])
            return form

        return self._pattern.sub(neutral, text), places


def _clues(text: str, offset: int) -> list[object]:
    """What a place is recognised by. All have the empty clue, so any of its family is a last resort."""
    before, after = text[max(0, offset - NEIGHBOURHOOD) : offset], text[offset : offset + NEIGHBOURHOOD]
    exact = [clue for size in (0, 2, 4, 8, 16) for clue in ((before[::-1][:size], ""), ("", after[:size]))]
    return [*words(before + after), *exact, offset, offset - len(text)]
