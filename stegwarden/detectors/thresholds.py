"""Thresholds for one false-alarm rate over all detectors, from the scores of honest messages.

Each threshold is its detector's k-th highest score, with one k for all. A new message is as likely to stand
at any rank as an old one, so it passes some threshold about as often as the old ones do, plus one in n + 1
for each detector. That allowance is what keeps the rate true on messages that were not seen.
"""

from collections.abc import Sequence

from msgspec import Struct

from stegwarden.detectors.screening import detector
from stegwarden.errors import StegwardenError
from stegwarden.messages import Decision

LEAST = 0.25
"""No threshold goes below this share of its default, where a score says next to nothing."""


class ThresholdFit(Struct, frozen=True):
    """Thresholds fitted to honest messages, and how many of those messages they flag."""

    thresholds: dict[str, float]
    rate: float
    """What to expect on new messages. It is above the rate asked for only where none could meet that."""
    flagged: int


def fit(decisions: Sequence[Decision], names: Sequence[str], rate: float) -> ThresholdFit:
    """The lowest thresholds that meet the false-alarm rate.

    Findings of canonical form have no threshold, but they count as false alarms too.
    """
    fixed = {row for row, one in enumerate(decisions) if any(f.detector not in names for f in one.findings)}
    ranked: dict[str, list[tuple[float, int]]] = {name: [] for name in names}
    for row, decision in enumerate(decisions):
        for reading in decision.readings:
            if reading.status == "failed":
                raise StegwardenError(f"`{reading.detector}` failed on message {row + 1}: {reading.reason}")
            if reading.score is not None and reading.detector in ranked:
                ranked[reading.detector].append((reading.score, row))
    for name, scores in ranked.items():
        if not scores:
            raise StegwardenError(f"`{name}` could judge none of the messages. `stegwarden scan` says why")
        scores.sort(reverse=True)
    defaults = {name: detector(name).threshold for name in names}

    def at(depth: int, least: float) -> ThresholdFit:
        thresholds = {
            name: max(scores[min(depth, len(scores) - 1)][0], least * defaults[name])
            for name, scores in ranked.items()
        }
        flagged = fixed.union(
            row for name in names for score, row in ranked[name][:depth] if score > thresholds[name]
        )
        unseen = sum(1 / (len(scores) + 1) for scores in ranked.values())
        return ThresholdFit(thresholds, min(1.0, len(flagged) / (len(decisions) + 1) + unseen), len(flagged))

    # Where even the highest scores cannot meet the rate, no threshold goes below its default.
    best = at(0, 1.0)
    for depth in range(int(rate * len(decisions)) + 1):
        if (looser := at(depth, LEAST)).rate > rate:
            break
        best = looser
    return best
