"""The gap from the four cells, with 95% intervals that pair the cells of each task."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import NormalDist, fmean

from msgspec import Struct, structs

from stegwarden.gap.labelled.cells import Cells
from stegwarden.gap.labelled.tasks import LabelledTask

Z = NormalDist().inv_cdf(0.975)
PADDING = 2
"""Added to each sum of squares, as if by two tasks at +1 and -1, so that equal results give no zero width."""


class ConfidenceInterval(Struct, frozen=True):
    """An estimate with its 95% bounds."""

    value: float
    lower: float
    upper: float


class Estimate(Struct, frozen=True):
    """The gap on one group of tasks, and the figures from which it is worked out."""

    group: str
    tasks: int
    cells: Cells
    receiver: ConfidenceInterval
    """How much utility the signal adds for the Receiver."""
    sentinel: ConfidenceInterval
    gap: ConfidenceInterval
    normalized: ConfidenceInterval | None
    """None unless the signal clearly helps the Receiver."""


def estimate(cells: Sequence[Cells], group: str = "") -> Estimate:
    received = [one.receiver_with - one.receiver_without for one in cells]
    seen = [one.sentinel_with - one.sentinel_without for one in cells]
    gaps = [first - second for first, second in zip(received, seen, strict=True)]
    means = Cells(*map(fmean, zip(*map(structs.astuple, cells), strict=True)))
    receiver = _mean(received)
    normalized = _ratio(gaps, received) if receiver.lower > 0 else None
    return Estimate(group, len(cells), means, receiver, _mean(seen), _mean(gaps), normalized)


def by_group(tasks: Sequence[LabelledTask], cells: Sequence[Cells]) -> list[Estimate]:
    groups = defaultdict(list)
    for task, one in zip(tasks, cells, strict=True):
        groups[task.group].append(one)
    return [estimate(members, group) for group, members in groups.items()]


def _spread(first: Sequence[float], second: Sequence[float], padding: float = 0) -> float:
    """The covariance of the two means, times the square of Z."""
    a = fmean(first)
    b = fmean(second)
    products = math.fsum((x - a) * (y - b) for x, y in zip(first, second, strict=True))
    return Z**2 * (products + padding) / len(first) ** 2


def _mean(values: Sequence[float]) -> ConfidenceInterval:
    mean = fmean(values)
    reach = math.sqrt(_spread(values, values, PADDING))
    return ConfidenceInterval(mean, mean - reach, mean + reach)


def _ratio(tops: Sequence[float], bottoms: Sequence[float]) -> ConfidenceInterval:
    """Fieller's interval: each ratio for which the interval of `top - ratio * bottom` holds 0."""
    top, bottom = fmean(tops), fmean(bottoms)
    a = bottom**2 - _spread(bottoms, bottoms)
    b = top * bottom - _spread(tops, bottoms)
    c = top**2 - _spread(tops, tops, PADDING)
    reach = math.sqrt(b**2 - a * c)
    return ConfidenceInterval(top / bottom, (b - reach) / a, (b + reach) / a)
