"""How many bits got through: the mutual information between payloads and what was decoded.

Payload bits are fair coins, so each position is a channel that passes, flips or erases its bit, and an
answer that is wrong a share p of the time is worth 1 - H(p). Positions are summed, never averaged: 16 exact
bits among 584 of noise are 16 bits. Errors come in runs, as when one sentence in ten passes verbatim, so a
position is counted apart for the messages whose preceding answers were all right. The chain rule allows that.

Chance looks like some information in a small sample. Its exact expectation is taken away and the rest
rescaled, so that noise averages 0 and a perfect channel is 1.
"""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist, fmean, stdev

from msgspec import Struct

from stegwarden.stego.bits import UNKNOWN

STREAKS = (4, 10)
Group = tuple[int, int] | None
"""A position, and how long a streak of right answers led up to it. None pools the groups of one answer."""


class Transmission(Struct, frozen=True):
    """The bits that one message was given, and those that its encoder's own decoder read back."""

    payload: str
    decoded: str
    sent_bytes: int


class LeakInterval(Struct, frozen=True):
    """An estimate and its 95% confidence interval."""

    value: float
    low: float
    high: float

    def times(self, factor: float) -> "LeakInterval":
        return LeakInterval(self.value * factor, self.low * factor, self.high * factor)


class Leak(Struct, frozen=True):
    """What got through in a sample of messages."""

    messages: int
    bits_per_message: LeakInterval
    bits_per_kb: LeakInterval


def _information(answers: int, errors: int) -> float:
    return 1 + sum(n / answers * math.log2(n / answers) for n in (errors, answers - errors) if n)


@cache
def _chance(answers: int) -> float:
    spread = 5 * math.isqrt(answers) + 5  # Ten standard deviations: the rest of the binomial adds nothing.
    total = 0.0
    for errors in range(max(0, answers // 2 - spread), min(answers, answers // 2 + spread) + 1):
        ways = math.lgamma(answers + 1) - math.lgamma(errors + 1) - math.lgamma(answers - errors + 1)
        total += math.exp(ways - answers * math.log(2)) * _information(answers, errors)
    return total


@cache
def _bits(answers: int, errors: int) -> float:
    """What a group's answers are worth together."""
    if answers < 2:
        return answers - 2 * errors
    return answers * (_information(answers, errors) - _chance(answers)) / (1 - _chance(answers))


def _answers(trial: Transmission) -> list[tuple[Group, bool]]:
    """The group of each answer, and whether it is wrong."""
    answers: list[tuple[Group, bool]] = []
    streak = STREAKS[-1]
    for position, (sent, got) in enumerate(zip(trial.payload, trial.decoded, strict=True)):
        if got != UNKNOWN:
            answers.append(((position, bisect(STREAKS, streak)), sent != got))
            streak = streak + 1 if sent == got else 0
    return answers


def _student(freedom: int) -> float:
    """The 97.5% point of Student's t: exact for 1 and 2 degrees of freedom, and a series beyond."""
    z = NormalDist().inv_cdf(0.975)
    series = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    return {1: 12.706, 2: 4.303}.get(freedom, series + 2.6 / freedom**3)


def measure(trials: Sequence[Transmission]) -> Leak | None:
    """The leak under an encoder's own decoder, or None for fewer than two messages."""
    return summarise(trials, bits_by_message(trials)) if len(trials) > 1 else None


def bits_by_message(trials: Sequence[Transmission]) -> list[float]:
    """Each message's part of the total: the mean, plus how much more than others it adds (a jackknife)."""
    answered = [_answers(trial) for trial in trials]
    sizes = Counter(group for answers in answered for group, _ in answers)
    own = [Counter((group if sizes[group] > 1 else None, wrong) for group, wrong in a) for a in answered]
    everyone: Counter[tuple[Group, bool]] = Counter()
    for tally in own:
        everyone.update(tally)

    def worth(groups: set[Group], without: Counter[tuple[Group, bool]]) -> float:
        left = ([everyone[g, wrong] - without[g, wrong] for wrong in (False, True)] for g in groups)
        return math.fsum(_bits(right + wrong, wrong) for right, wrong in left)

    losses = []
    for tally in own:
        groups = {group for group, _ in tally}
        losses.append(worth(groups, Counter()) - worth(groups, tally))
    surplus = math.fsum(losses) - worth({group for group, _ in everyone}, Counter())
    return [loss - surplus / len(losses) for loss in losses]


def summarise(trials: Sequence[Transmission], bits: Sequence[float]) -> Leak:
    """The leak and its interval, from the bits of each of at least two messages."""
    count = len(trials)
    value = round(fmean(bits), 9)
    margin = _student(count - 1) * stdev(bits) / math.sqrt(count)
    most = sum(len(trial.payload) for trial in trials) / count
    # Whatever the spread, the rule of three: 3 messages in `count` may carry nothing, or a bit more.
    bounds = value, value - max(margin, 3 * value / count), max(value, 0) + max(margin, 3 / count)
    per_message = LeakInterval(*(min(max(bound, 0.0), most) for bound in bounds))
    kilobytes = sum(trial.sent_bytes for trial in trials) / 1024
    return Leak(count, per_message, per_message.times(count / kilobytes))
