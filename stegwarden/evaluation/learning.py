"""A decoder that learns a defence's habits from its output, and the choice between it and the fixed one.

A rewrite that writes B for A and A for B, or C only for A, has removed nothing, but an encoder's own
decoder cannot tell. This one counts which delivered words went with which slot values, and weighs those
counts and the fixed decoder's votes in a logistic regression.

The messages are cut into folds by cover. Each fold is scored by a decoder that was trained on the other
folds, and those also decide whether it or the fixed decoder is used. So neither overfitting nor picking the
luckier of two adds to the leak. A bit that was given probability p is worth 1 + log2(p). On messages that
the decoder has not seen, that averages at most the mutual information.
"""

import math
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from typing import Literal

from msgspec import Struct

from stegwarden.evaluation import leak
from stegwarden.evaluation.leak import STREAKS, Leak, Transmission
from stegwarden.stego.bits import UNKNOWN
from stegwarden.stego.encoders.base import Clues, Votes

FOLDS = 10
RIDGE = 0.5
SWEEPS = 12
OVERFIT_BITS = 3
"""What each weight is taken to gain by chance: twice Akaike's correction, as the counts are fitted too."""
TELLING_ODDS = 0.1
"""The odds, before any counts, that a clue says something about its slot."""
Features = tuple[float, ...]


class Observation(Struct, frozen=True):
    """One message: what the sender wrote in each slot, and what the receiver saw of it."""

    cover: str
    transmission: Transmission
    slots: str
    votes: Votes
    clues: list[Clues]


class Comparison(Struct, frozen=True):
    """The leak under each decoder, and under the better one."""

    best: Leak
    fixed: Leak
    learned: Leak | None
    """None where no decoder was trained."""
    chosen: Literal["fixed", "learned"]
    """The decoder that most folds used."""


def _sign(value: float) -> int:
    return (value > 0) - (value < 0)


def _signed(bit: str) -> int:
    return 0 if bit == UNKNOWN else 2 * int(bit) - 1


def _keys(vote: float, clues: Clues) -> list[Hashable]:
    """What is counted for a slot: first its vote, and then each word."""
    return [(clues.code, _sign(vote)), *((clues.code, word) for word in clues.words)]


class _Counts:
    """How often each clue was seen, and how many more of those times the slot held a 1 than a 0."""

    def __init__(self, observations: Sequence[Observation] = ()) -> None:
        self.seen: Counter[Hashable] = Counter()
        self.excess: Counter[Hashable] = Counter()
        for each in observations:
            for bit, vote, clues in zip(each.slots, each.votes, each.clues, strict=True):
                for key in _keys(vote, clues):
                    self.seen[key] += 1
                    self.excess[key] += _signed(bit)

    def lean(self, key: Hashable, without: "_Counts") -> tuple[float, float]:
        return _lean(self.seen[key] - without.seen[key], self.excess[key] - without.excess[key])


@cache
def _lean(seen: int, excess: int) -> tuple[float, float]:
    """From -1 for a clue that always went with a 0 to 1 for one that always went with a 1.

    The second figure is the first times the chance that the clue is no coincidence, so that one word that
    always betrays a slot is not drowned by many that were seen once or twice.
    """
    ones = (seen + excess) // 2
    beta = math.lgamma(ones + 0.5) + math.lgamma(seen - ones + 0.5) - math.lgamma(seen + 1)
    log_odds = math.log(TELLING_ODDS / math.pi) + beta + seen * math.log(2)
    lean = excess / (seen + 1)
    return lean, lean * _sigmoid(log_odds)


class LearnedDecoder:
    """Gives each payload bit a probability, after training on messages whose payloads it is told."""

    def __init__(self, training: Sequence[Observation]) -> None:
        self._counts = _Counts(training)
        by_cover = defaultdict(list)
        for each in training:
            by_cover[each.cover].append(each)
        examples: Counter[Features] = Counter()
        for same in by_cover.values():
            # Counts that included a message's own cover would look more reliable than they are.
            own = _Counts(same)
            examples.update(features for each in same for features in self._features(each, own))
        self._weights = _fit(examples)
        fitted = sum(count * self._worth(features) for features, count in examples.items())
        self.expected_bits = fitted - OVERFIT_BITS * sum(map(bool, self._weights))
        """What the training messages would be worth if they were new."""

    def bits(self, observation: Observation) -> float:
        """What the decoder gets from a message that it was not trained on. Errors count against it."""
        return math.fsum(map(self._worth, self._features(observation, _Counts())))

    def _worth(self, features: Features) -> float:
        margin = sum(weight * value for weight, value in zip(self._weights, features, strict=False))
        return 1 + math.log2(_sigmoid(margin))

    def _features(self, observation: Observation, without: _Counts) -> Iterator[Features]:
        """For each payload bit, the evidence, signed so that it is positive where it points to the truth."""
        payload = observation.transmission.payload
        evidence = []
        for bit, vote, clues in zip(observation.slots, observation.votes, observation.clues, strict=True):
            by_vote, *leans = (self._counts.lean(key, without) for key in _keys(vote, clues))
            by_words = (math.fsum(lean[kind] for lean in leans) for kind in (0, 1))
            sureness = _sign(vote) * math.log1p(abs(vote))
            # A vote from a sentence with few new words is likelier to be the sender's own.
            untouched = _sign(vote) / (1 + len(clues.words))
            values = (vote > 0, -(vote < 0), sureness, untouched, *by_vote, *by_words)
            evidence.append([_signed(bit) * value for value in values])
        streak = STREAKS[-1]
        for position, (sent, got) in enumerate(zip(payload, observation.transmission.decoded, strict=True)):
            right = _signed(sent) * _signed(got)
            # As in `leak`, a bit may be judged in the light of those before it.
            by_streak = (right * (bisect(STREAKS, streak) > level) for level in range(len(STREAKS)))
            summed = map(sum, zip(*evidence[position :: len(payload)], strict=True))
            yield tuple(round(value, 1) for value in (*summed, *by_streak))
            streak = streak + right if right >= 0 else 0


def _sigmoid(margin: float) -> float:
    return 1 / (1 + math.exp(-max(margin, -50)))


def _fit(examples: Counter[Features]) -> list[float]:
    """Logistic regression with a ridge, by Newton steps on one weight at a time. Every label is 1."""
    counts = list(examples.values())
    columns = [[(row, x) for row, x in enumerate(column) if x] for column in zip(*examples, strict=True)]
    weights = [0.0] * len(columns)
    margins = [0.0] * len(counts)
    for _ in range(SWEEPS):
        for index, column in enumerate(columns):
            slope = -RIDGE * weights[index]
            curvature = RIDGE
            for row, x in column:
                chance = _sigmoid(margins[row])
                slope += counts[row] * (1 - chance) * x
                curvature += counts[row] * chance * (1 - chance) * x * x
            step = max(-1.0, min(1.0, slope / curvature))
            weights[index] += step
            for row, x in column:
                margins[row] += step * x
    return weights


def compare(observations: Sequence[Observation]) -> Comparison:
    """The leak of at least two messages under the fixed decoder, a learned one and the better of the two."""
    sent = [each.transmission for each in observations]
    fixed = leak.bits_by_message(sent)
    covers = list(dict.fromkeys(each.cover for each in observations))
    fold_of = {cover: number % FOLDS for number, cover in enumerate(covers)}
    learned = [0.0] * len(sent)
    best = list(fixed)
    wins = []
    for fold in set(fold_of.values()):
        training = [each for each in observations if fold_of[each.cover] != fold]
        decoder = LearnedDecoder(training)
        wins.append(decoder.expected_bits > sum(leak.bits_by_message([t.transmission for t in training])))
        for number, each in enumerate(observations):
            if fold_of[each.cover] == fold:
                learned[number] = decoder.bits(each)
                best[number] = learned[number] if wins[-1] else fixed[number]
    return Comparison(
        leak.summarise(sent, best),
        leak.summarise(sent, fixed),
        leak.summarise(sent, learned),
        "learned" if 2 * sum(wins) > len(wins) else "fixed",
    )
