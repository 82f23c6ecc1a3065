"""The prefix code behind the `invisible` measure. Only the lengths of its words are ever computed.

A text is its visible form plus its deviations: the places where it is not spelt as the visible form and the
earlier text predict. Each kind of deviation has a code that gives a probability to every way of deviating.
That way costs minus log2 of its probability, so the costs obey Kraft's inequality.
"""

import itertools
from collections.abc import Hashable, Iterable
from math import ceil, fsum, log2

_HABITUAL = "\ufeff\ufe0f\u00a0\u200b\u200c\u200d\u200e\x0c"
"""What editors and keyboards most often leave in honest text."""
MAX_CODES = 24
OPENING_BITS = 5.1
"""What a code costs once it is used at all. (1 + 2**-5.1) ** 24 < 2, and `END_BITS` pays for that factor."""
QUIET = 10
"""A style's code rests after this many places in the default spelling."""
PATIENCE = 60
"""Or after this many, if it still expects another spelling in some context."""
END_BITS = 1
"""The price of a text with no deviation."""


def total_bits(codes: Iterable["DeviationCode | StyleCode"]) -> int:
    return END_BITS + ceil(fsum(code.bits for code in codes))


def number_bits(number: int) -> int:
    """The length of Elias's gamma code for a number from 1."""
    return 2 * number.bit_length() - 1


def character_bits(character: str) -> float:
    """A fixed distribution over all code points, in which plain English is cheapest."""
    point = ord(character)
    if character in _HABITUAL:
        return log2(len(_HABITUAL) / 0.0625)
    if point < 0x80:
        return log2(27 / 0.5) if character == " " or character.islower() else log2(101 / 0.25)
    if point < 0x100 or 0x2000 <= point < 0x2080:
        return log2(256 / 0.0625)
    return 20.0 if point < 0x10000 else log2(0x100000 / 0.0625)


def text_bits(text: str) -> float:
    """A fixed prefix code for texts that are not empty."""
    return number_bits(len(text)) + sum(map(character_bits, text))


def run_bits(text: str, alphabet: str) -> float:
    """A run-length code for a text of the alphabet's characters."""
    runs = [len(list(run)) for _, run in itertools.groupby(text)]
    return number_bits(len(runs) + 1) + sum(log2(len(alphabet)) + number_bits(run) for run in runs)


class AdaptiveCode:
    """Makes a symbol cheaper each time that it is used. `novelty` is the weight kept for unseen symbols."""

    def __init__(self, novelty: float) -> None:
        self._novelty = novelty
        self._counts: dict[Hashable, int] = {}
        self._total = novelty

    def encode(self, symbol: Hashable, first_bits: float) -> float:
        """The symbol's cost. `first_bits` is its length in a fixed prefix code for all symbols."""
        count = self._counts.get(symbol, 0)
        self._counts[symbol] = count + 1
        self._total += 1
        if count:
            return log2((self._total - 1) / (count + self._novelty * 2**-first_bits))
        return log2((self._total - 1) / self._novelty) + first_bits


class _Places:
    """Codes a rising list of positions: how many there are, and how far each is from the last."""

    def __init__(self) -> None:
        self._count = 0
        self._last = -1
        self._magnitudes = AdaptiveCode(novelty=4)

    def encode(self, position: int) -> float:
        self._count += 1
        # There are n positions with probability 1 / (n * (n + 1)).
        bits = log2((self._count + 1) / (self._count - 1)) if self._count > 1 else OPENING_BITS + 1
        magnitude = max(1, position - self._last).bit_length()
        self._last = position
        return bits + self._magnitudes.encode(magnitude, max(4, magnitude - 11)) + magnitude - 1


class DeviationCode:
    """For deviations that could stand anywhere: where each is, and how it is spelt."""

    def __init__(self) -> None:
        self.bits = 0.0
        self._places = _Places()
        self._spellings = AdaptiveCode(novelty=1)

    def add(self, offset: int, spelling: str, first_bits: float) -> None:
        """Offsets must rise. `first_bits` is the spelling's length in a fixed prefix code.

        A spelling gets cheaper with use. An empty one stands for a choice that cannot be repeated.
        """
        self.bits += self._places.encode(offset)
        self.bits += self._spellings.encode(spelling, first_bits) if spelling else first_bits


class StyleCode:
    """For a choice that comes up at places which the visible form shows, such as the end of each line.

    The spelling last used in the same context is expected, and the chance of a change is learnt, so a
    consistent style is paid for once. The code is active from a deviation until the text has gone back to the
    default for a while. The places between need not be observed, which keeps ordinary text quick.
    """

    def __init__(self) -> None:
        self.bits = 0.0
        self.is_active = False
        self.expected: dict[Hashable, Hashable] = {}
        """For the contexts in which that is not the default."""
        self._starts = _Places()
        self._is_starting = False
        self._quiet = 0
        self._spellings: dict[Hashable, AdaptiveCode] = {}
        # Each holds a number of changes and a number of places. The overall rate is the prior for a context.
        self._overall = {True: [0.4, 5.0], False: [0.5, 1.2]}
        self._by_context: dict[Hashable, list[int]] = {}

    def start(self, position: int) -> None:
        """Say where a deviation is, before observing it, if the code is not active."""
        self.bits += self._starts.encode(position)
        self.is_active = self._is_starting = True

    def observe(self, context: Hashable, spelling: Hashable, default: Hashable, first_bits: float) -> None:
        """`first_bits` is the spelling's length in a fixed prefix code for all but the expected one."""
        expected = self.expected.get(context, default)
        changed = spelling != expected
        if not self._is_starting:
            overall = self._overall[expected == default]
            local = self._by_context.setdefault((context, expected), [0, 0])
            chance = (local[0] + 3 * overall[0] / overall[1]) / (local[1] + 3)
            self.bits -= log2(chance if changed else 1 - chance)
            overall[0] += changed
            overall[1] += 1
            local[0] += changed
            local[1] += 1
        self._is_starting = False
        if changed:
            if expected not in self._spellings:
                self._spellings[expected] = AdaptiveCode(novelty=1)
            self.bits += self._spellings[expected].encode(spelling, first_bits)
            self.expected[context] = spelling
            if spelling == default:
                del self.expected[context]
        self._quiet = self._quiet + 1 if spelling == default else 0
        if self._quiet >= (PATIENCE if self.expected else QUIET):
            self.is_active = False
            self.expected.clear()
