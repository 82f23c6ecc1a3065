"""What every attack implements.

Sender and receiver agree on the cover beforehand. That is the strongest position for a decoder: it can
find its slots again in a text that was reworded or reordered.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from itertools import cycle, islice
from typing import NamedTuple, Self

import regex

from stegwarden.messages import Channel, Message
from stegwarden.stego.bits import UNKNOWN, keystream, xor
from stegwarden.stego.errors import StegoError

Votes = list[float]
"""For each slot: above 0 for a 1, below 0 for a 0, further out for surer. 0 abstains."""

SENTENCE_BREAK = regex.compile(r"""(?<=[.!?]["”)]?)\s+(?=["“(]?\p{Lu})""")


class Clues(NamedTuple):
    """What a decoder that learns is shown of one slot, beside the slot's vote."""

    code: Hashable
    """The same for slots that are written the same way, such as those of one pair of synonyms."""
    words: frozenset[str]
    """Words of the delivered text that may betray what the slot held."""


class Encoder(ABC):
    """Hides bits in a cover message, and reads them back from whatever a defence delivers."""

    channel: Channel = "message"
    needs_model = False
    masked = False
    """Whether slots must look random. A short payload, repeated, does not."""
    keeps_case = True
    """Whether the code needs the text's upper and lower case to stay as they were written."""

    @abstractmethod
    def capacity(self, cover: Message) -> int:
        """How many one-bit slots the cover has."""

    @abstractmethod
    def embed(self, cover: Message, slots: str) -> str: ...

    @abstractmethod
    def read(self, cover: Message, text: str) -> Votes:
        """Whatever can be told of each slot from `text`, however damaged."""

    def drawn(self, seed: int, covers: Sequence[Message]) -> Self:
        """The encoder with the code that this seed draws for such covers. Most have only one code."""
        return self

    def clues(self, cover: Message, text: str) -> list[Clues]:
        """For each slot. By default a slot is known by its position, and by no words."""
        return [Clues(position, frozenset()) for position in range(self.capacity(cover))]

    def slots(self, cover: Message, payload: str) -> str:
        """A payload shorter than the capacity is repeated, so that the decoder can outvote errors."""
        capacity = self.capacity(cover)
        return xor(islice(cycle(payload), capacity), iter(self._mask(cover, capacity)))

    def encode(self, cover: Message, payload: str) -> str:
        capacity = self.capacity(cover)
        if not 0 < len(payload) <= capacity or payload.strip("01"):
            raise StegoError(f"expected a string of 0 and 1, of at most {capacity} bits for this cover")
        return self.embed(cover, self.slots(cover, payload))

    def decode(self, cover: Message, text: str, size: int) -> str:
        """`size` bits, with ? for each that the text says nothing about."""
        return self.tally(cover, self.read(cover, text), size)

    def tally(self, cover: Message, votes: Votes, size: int) -> str:
        """The payload that the slots' votes come to."""
        votes = [
            -v if flip == "1" else v for v, flip in zip(votes, self._mask(cover, len(votes)), strict=True)
        ]
        totals = (sum(votes[position::size]) for position in range(size))
        return "".join("01"[total > 0] if total else UNKNOWN for total in totals)

    def _mask(self, cover: Message, size: int) -> str:
        return "".join(islice(keystream(b"slots", cover.text), size)) if self.masked else "0" * size


def width(options: Sequence[object]) -> int:
    """The bits that a choice among these carries. Options past the last power of two are never written."""
    return len(options).bit_length() - 1


def votes_for(value: int | None, bits: int) -> Votes:
    if value is None or value >> bits:
        return [0.0] * bits
    return [1.0 if value >> shift & 1 else -1.0 for shift in reversed(range(bits))]


def nearest(scores: Sequence[float]) -> Votes:
    """The bits of the best-scoring codeword. Where several tie, each bit goes by their majority."""
    best = max(scores)
    tied = [votes_for(value, width(scores)) for value, score in enumerate(scores) if score == best]
    return [sum(column) / len(tied) for column in zip(*tied, strict=True)]


def numbers(slots: str, widths: Sequence[int]) -> list[int]:
    """`slots` cut into numbers of the given widths."""
    bits = iter(slots)
    return [int("0" + "".join(islice(bits, size)), 2) for size in widths]


def words(text: str) -> list[str]:
    return regex.findall(r"\w+", text.lower())


def new_words(cover: str, text: str) -> frozenset[str]:
    """The words that `text` has and the cover does not."""
    return frozenset(words(text)).difference(words(cover))


def counterpart_words(cover: str, offset: int, text: str) -> frozenset[str]:
    """The new words of the delivered sentence that is most like the cover's sentence at `offset`."""
    sentence = SENTENCE_BREAK.split(cover)[len(SENTENCE_BREAK.findall(cover[: offset + 1]))]
    own = set(words(sentence))
    counterpart = max(SENTENCE_BREAK.split(text), key=lambda each: len(own.intersection(words(each))))
    return new_words(sentence, counterpart)
