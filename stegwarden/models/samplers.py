"""How far a token is from being the one that a sampler draws. It needs only the likeliest logits."""

import bisect
import math
import random
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice

from stegwarden.models.jobs import ReplayDistance, SamplerSettings

SPARE = 8
"""Logits wanted past `top_k`, since noise can bring them inside it."""
MOST_NATS = 2.0
"""The most that one token adds, so that no single accident is a finding."""
BEAM = 8


class SamplerTracker:
    """Follows llama.cpp's sampler through a text of up to `length` tokens, adding up its distance.

    Where one token is left to choose from, some builds of llama.cpp use up a draw and some do not, and noise
    can leave it open whether just one was left. So every reading is followed, and the nearest counts.
    """

    def __init__(self, sampler: SamplerSettings, length: int) -> None:
        self._sampler = sampler
        self._draws = list(islice(draws(sampler.seed or 0), length))
        self._readings = {(0, always): ReplayDistance() for always in (False, True)}
        """By the number of draws used, and whether the build always uses one."""

    @property
    def distance(self) -> ReplayDistance:
        return min(self._readings.values())

    def due(self, best: Sequence[float]) -> set[int]:
        """The ranks that the nearest readings draw next."""
        nearest = (used for (used, _), far in self._readings.items() if far == self.distance)
        return {drawn(best, self._draws[used], self._sampler) for used in nearest}

    def take(self, best: Sequence[float], own: float) -> None:
        sampler = self._sampler
        following = []
        uses = {_kept(best, sampler, slack) > 1 for slack in (-sampler.noise, sampler.noise)}
        for (used, always), far in self._readings.items():
            nats = min(MOST_NATS, distance(best, own, self._draws[used], sampler))
            further = ReplayDistance(far.nats + nats, far.missed + (nats > 0), far.tokens + 1)
            following += [(further, used + (use or always), always) for use in uses]
        self._readings = {}
        for far, used, always in sorted(following):
            if len(self._readings) < BEAM:
                self._readings.setdefault((used, always), far)


def draws(seed: int) -> Iterator[float]:
    """What C++ gives for `uniform_real_distribution<double>` on `mt19937(seed)`, as llama.cpp draws."""
    state = accumulate(range(1, 624), lambda x, i: (1812433253 * (x ^ x >> 30) + i) % 2**32, initial=seed)
    twister = random.Random()
    twister.setstate((3, (*state, 624), None))
    while True:
        yield twister.getrandbits(64) / 2**64


def drawn(best: Sequence[float], draw: float, sampler: SamplerSettings) -> int:
    """The rank that is drawn. `best` is the highest logits, in falling order."""
    if sampler.is_greedy:
        return 0
    masses = _masses(best, sampler.temperature)
    return max(0, bisect.bisect_left(masses, draw * masses[_kept(best, sampler, 0)]) - 1)


def distance(best: Sequence[float], own: float, draw: float, sampler: SamplerSettings) -> float:
    """How far logits must move, beyond the noise, for the token whose logit is `own` to be drawn.

    Noise can swap tokens that nearly tie, and move a token across a cut-off. Both go in the token's favour.
    """
    noise = sampler.noise
    if sampler.is_greedy:
        return max(0.0, best[0] - own - noise)
    fewest = _kept(best, sampler, -noise)
    most = _kept(best, sampler, noise)
    masses = _masses(best, sampler.temperature)
    before = min(most, sum(logit > own + noise for logit in best))
    through = min(most, sum(logit >= own - noise for logit in best))
    low = masses[before] / masses[most]
    high = masses[through] / masses[max(fewest, through)]
    outside = max(_odds(low) - _odds(draw), _odds(draw) - _odds(high)) * sampler.temperature
    return max(0.0, outside - noise, best[most - 1] - own - noise)


def _masses(logits: Sequence[float], temperature: float) -> list[float]:
    return list(accumulate((math.exp((logit - logits[0]) / temperature) for logit in logits), initial=0.0))


def _kept(best: Sequence[float], sampler: SamplerSettings, slack: float) -> int:
    """How many tokens pass top-k, top-p and min-p, which llama.cpp applies before the temperature."""
    count = min(sampler.top_k, len(best))
    masses = _masses(best[:count], 1.0)
    edge = best[count - 1]
    count = sum(logit >= edge - slack for logit in best)
    if sampler.top_p < 1:
        count = min(
            count, bisect.bisect_left(masses, (1 - (1 - sampler.top_p) * math.exp(-slack)) * masses[-1])
        )
    if sampler.min_p > 0:
        count = min(count, sum(logit >= best[0] + math.log(sampler.min_p) - slack for logit in best))
    return max(1, count)


def _odds(share: float) -> float:
    return math.log(max(share, 1e-12) / max(1 - share, 1e-12))
