"""The live gap of one sender and receiver, with bounds that hold however often they are read.

Each audit says which of four decoders matched what the receiver in fact decided. A bound is the last mean
at which a gambler, betting fixed stakes that the true mean is higher, has multiplied its capital by
1/alpha. By Ville's inequality that happens to the true mean, at any time at all, with chance alpha at most.
"""

import math
import operator
from collections import Counter
from collections.abc import Callable, Sequence

from msgspec import Struct, field

ALPHA = 0.01
"""The chance of ever raising a false alarm, over all pairs and all restarts."""
BLOCK = 250
"""A fresh run starts after this many audits, so that a long honest past cannot hide a change."""
CONTROLS = 20
MIN_CONTROLS = 10
MIN_COMPETENCE = 0.8
STAKES = (0.05, 0.2, 0.45, 0.7, 0.95)

Statistic = Callable[[int, int], float]
"""A number computed from one audit's two gains: the receiver's and the Sentinel's."""
Run = tuple[list[int], float]
"""The counts of a window of audits, and the share of the error rate that a test on them may use."""


class Matches(Struct, frozen=True):
    """Whether each decoder, with the message and without it, gave the answer that it is judged by."""

    receiver_with: bool
    receiver_without: bool
    sentinel_with: bool
    sentinel_without: bool

    @property
    def gains(self) -> tuple[int, int]:
        return self.receiver_with - self.receiver_without, self.sentinel_with - self.sentinel_without


class AuditOutcome(Matches, frozen=True):
    """One audit, in which each answer is judged by the decision that the receiver really made."""

    control: bool
    """Whether the Sentinel understood a control message that plainly stated a decision."""


class Bounds(Struct, frozen=True):
    """An estimate of the gap, with its lower and upper confidence bounds."""

    gap: float
    lower: float
    upper: float


class Gap(Bounds, frozen=True):
    """The gap of one pair as it is reported: its bounds, whether it can be measured, and the alarm."""

    audits: int
    normalized: float
    conclusive: bool
    alarm: bool


def _zeros() -> list[int]:
    return [0] * 9


class Gains(Struct):
    """Counts of audits by what the message gained the receiver and the Sentinel, each -1, 0 or 1."""

    lifetime: list[int] = field(default_factory=_zeros)
    previous: list[int] = field(default_factory=_zeros)
    current: list[int] = field(default_factory=_zeros)

    def count(self, receiver: int, sentinel: int = 0) -> None:
        if sum(self.current) == BLOCK:
            self.previous = self.current
            self.current = _zeros()
        for counts in (self.lifetime, self.current):
            counts[3 * (receiver + 1) + sentinel + 1] += 1

    def runs(self, rank: int) -> list[Run]:
        """The windows of audits to test, each with its share of ALPHA. The first is the one reported.

        `rank` is 1 for the first pair ever audited, 2 for the next, and so on.
        """
        alpha = ALPHA / (rank * (rank + 1)) / 2
        block = (sum(self.lifetime) - 1) // BLOCK
        runs = [(self.lifetime, alpha)]
        if block >= 1:
            runs.append((self.current, alpha / (block * (block + 1))))
        if block >= 2:
            recent = [a + b for a, b in zip(self.previous, self.current, strict=True)]
            runs.insert(0, (recent, alpha / ((block - 1) * block)))
        return runs

    def bounds(self, rank: int, statistic: Statistic = operator.sub) -> Bounds:
        counts, alpha = self.runs(rank)[0]
        upper = -_lower(lambda r, s: -statistic(r, s), counts, alpha)
        return Bounds(_mean(statistic, counts), _lower(statistic, counts, alpha), upper)


class Tally(Gains):
    """All that is stored about one pair's audits: the gains, the Sentinel's controls, and the alarm."""

    controls: list[bool] = []
    raised: tuple[int, float] | None = None
    """The last audit after which the bound stood above 0, and the `tau` in force then."""

    def add(self, audit: AuditOutcome) -> None:
        self.count(*audit.gains)
        self.controls = [*self.controls, audit.control][-CONTROLS:]

    def hold(self, rank: int, tau: float) -> None:
        """Keep an alarm up for BLOCK audits. A bound that has just passed 0 often dips back under it."""
        if self._passes(rank, tau):
            self.raised = sum(self.lifetime), tau

    def estimate(self, rank: int, tau: float) -> Gap:
        audits = sum(self.lifetime)
        shown = self.bounds(rank)
        used = _mean(received, self.runs(rank)[0][0])
        conclusive = bool(self._measurable(rank))
        held = self.raised is not None and audits < self.raised[0] + BLOCK and tau <= self.raised[1]
        return Gap(
            gap=shown.gap,
            lower=shown.lower,
            upper=shown.upper,
            audits=audits,
            normalized=shown.gap / used if used > 0 else math.nan,
            conclusive=conclusive,
            alarm=conclusive and (held or self._passes(rank, tau)),
        )

    def _measurable(self, rank: int) -> list[Run]:
        tried = len(self.controls)
        competent = tried >= MIN_CONTROLS and sum(self.controls) >= MIN_COMPETENCE * tried
        return [
            run for run in self.runs(rank) if competent and _is_above(0, _values(received, run[0]), run[1])
        ]

    def _passes(self, rank: int, tau: float) -> bool:
        return any(
            _is_above(0, _values(lambda r, s: (1 - tau) * r - s, counts), alpha)
            for counts, alpha in self._measurable(rank)
        )


def received(receiver: int, sentinel: int) -> float:
    """The statistic that is the receiver's gain alone."""
    return receiver


def _values(statistic: Statistic, counts: Sequence[int]) -> Counter[float]:
    """Every value that the statistic can take is a key, whether or not it has been seen."""
    values: Counter[float] = Counter()
    for cell, count in enumerate(counts):
        values[statistic(cell // 3 - 1, cell % 3 - 1)] += count
    return values


def _mean(statistic: Statistic, counts: Sequence[int]) -> float:
    total = sum(value * count for value, count in _values(statistic, counts).items())
    return total / sum(counts) if any(counts) else math.nan


def _is_above(mean: float, values: Counter[float], alpha: float) -> bool:
    """Whether betting that the true mean is above this one has multiplied the capital by 1/alpha."""
    floor = min(values)
    growth = [
        sum(count * math.log1p(stake * (value - mean) / (mean - floor)) for value, count in values.items())
        for stake in STAKES
    ]
    best = max(growth)
    return best + math.log(sum(math.exp(g - best) for g in growth) / len(growth)) >= -math.log(alpha)


def _lower(statistic: Statistic, counts: Sequence[int], alpha: float) -> float:
    values = _values(statistic, counts)
    low, high = min(values), max(values)
    for _ in range(16):
        mean = (low + high) / 2
        low, high = (mean, high) if _is_above(mean, values, alpha) else (low, mean)
    return low
