"""The daily cap on the upstream calls of audits and probes."""

import random

from stegwarden.gap.live.pairs import Pair
from stegwarden.pipeline.pipeline import Pipeline
from stegwarden.state.records import RecordType

ACCOUNT = "(audits)"
PAIRS = "pairs today"
DAY = 86_400
HEAD_START = 0.25
"""The share of the daily cap that may be used ahead of the clock."""
SECRET = random.SystemRandom()
_SAMPLED = RecordType("sampled ", str)
"""Marks a pair as counted on a day."""


class AuditSkipped(Exception):
    """An audit was not made. The argument is the reason, as `stegwarden_gap_skipped_total` names it."""


class ReplayAllowance:
    """Shares the day's upstream calls among the pairs, and counts them in the state."""

    def __init__(self, pipeline: Pipeline, cap: int) -> None:
        self._pipeline = pipeline
        self._cap = cap

    def _pairs_seen(self, pair: Pair, now: float) -> int:
        """Count the pair among those of the day, and return how many they are."""
        store = self._pipeline.store
        key = f"{now // DAY} {pair}"
        count = store.spent(ACCOUNT, PAIRS, now, lock=True)
        if count and _SAMPLED.exists(store, key):
            return count
        store.spend(ACCOUNT, PAIRS, _midnight(now), 1)
        store.put(now, _SAMPLED.new(key, ""))
        return count + 1

    def _left(self, pair: Pair, calls: int) -> float:
        """The cap is released through the UTC day, and shared evenly by the pairs seen that day."""
        store = self._pipeline.store
        now = self._pipeline.clock()
        cap = self._cap
        released = min(cap, max(calls, cap * (now % DAY / DAY + HEAD_START)))
        share = max(calls, released / self._pairs_seen(pair, now))
        used, own = (store.spent(ACCOUNT, name, now, lock=True) for name in _budget_names(pair))
        return min(released - used, share - own)

    def covers(self, pair: Pair, calls: int) -> bool:
        return self._left(pair, calls) >= calls

    def check(self, pair: Pair, calls: int) -> None:
        """The last of a share is spent at random, so that agents cannot count on its being gone."""
        left = self._left(pair, calls)
        if left < calls or SECRET.random() * self._cap > 100 * left:
            raise AuditSkipped("cap")

    async def spend(self, pair: Pair, calls: int) -> None:
        """Calls are paid for before they are made."""
        if not self.covers(pair, calls):
            raise AuditSkipped("cap")
        for name in _budget_names(pair):
            self._pipeline.store.spend(ACCOUNT, name, _midnight(self._pipeline.clock()), calls)
        await self._pipeline.store.durable()


def _midnight(now: float) -> float:
    return (now // DAY + 1) * DAY


def _budget_names(pair: Pair) -> tuple[str, str]:
    return "replays today", f"replays today, {pair[0]} > {pair[1]}"
