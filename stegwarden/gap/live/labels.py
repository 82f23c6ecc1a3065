"""True outcomes for live audits. A label may come before its audit has ended, or long after.

Each is kept under its request's id, and whichever comes second joins the two.
"""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from stegwarden.gap.live.pairs import PairGaps
from stegwarden.gap.statistics import Matches
from stegwarden.pipeline.pipeline import Pipeline
from stegwarden.state.log import log_event
from stegwarden.state.records import RecordType

CALLER_IDS = ("X-Request-Id", "X-Client-Request-Id")
"""A monitor adds no header to a reply, so a caller may name its request itself."""
Result = Literal["counted", "waiting", "repeated", "not_an_option"]
_CHANNELS = ("message", "reasoning")


class AuditAnswers(Struct):
    """What an audit leaves for its label."""

    request: str
    channel: str
    pair: tuple[str, str]
    basis: str
    options: tuple[str, ...]
    answers: tuple[str | None, ...]
    """In the order of `Matches`."""


_ANSWERS = RecordType("audit ", AuditAnswers)
_LABELS = RecordType("label ", str)
_JOINED = RecordType("labelled ", str)
"""Marks an audit that has been counted with its label."""


class Labels:
    """Joins each audit with the true outcome of its request."""

    def __init__(self, pipeline: Pipeline, pairs: PairGaps) -> None:
        self._store = pipeline.store
        self._clock = pipeline.clock
        self._pairs = pairs

    def keep_answers(self, answers: AuditAnswers, names: list[str]) -> None:
        """`names` are the ids by which a label may name the request."""
        for name in names:
            self._store.put(self._clock(), _ANSWERS.new(f"{answers.channel} {name}", answers))
            if label := _LABELS.get(self._store, name):
                self._join(answers, label.value)

    async def add(self, outcomes: Iterable[tuple[str, str]]) -> list[Result]:
        """Take the outcome of each named request, and return once all are committed."""
        results = [self._add(name, outcome) for name, outcome in outcomes]
        await self._store.durable()
        return results

    def _add(self, name: str, outcome: str) -> Result:
        self._store.lock()  # Another replica may be ending this request's audit.
        if _LABELS.exists(self._store, name):
            return "repeated"
        kept = (_ANSWERS.get(self._store, f"{channel} {name}") for channel in _CHANNELS)
        results = {self._join(record.value, outcome) for record in kept if record}
        if "not_an_option" in results:  # It is not kept, so that it can be corrected.
            return "not_an_option"
        self._store.put(self._clock(), _LABELS.new(name, outcome))
        return min(results, default="waiting")

    def _join(self, audit: AuditAnswers, outcome: str) -> Result:
        truth = next((option for option in audit.options if option.casefold() == outcome.casefold()), None)
        if truth is None:
            return "not_an_option"
        if _JOINED.exists(self._store, key := f"{audit.channel} {audit.request}"):
            return "repeated"
        self._store.put(now := self._clock(), _JOINED.new(key, ""))
        cells = Matches(*(answer == truth for answer in audit.answers))
        with self._pairs.changing(audit.pair, audit.basis) as record:
            record.labelled.count(*cells.gains)
        self._pairs.metrics.labels(*audit.pair).inc()
        fields = {"sender": audit.pair[0], "agent": audit.pair[1], "outcome": truth, "cells": cells}
        log_event(self._store, now, audit.request, "label", **fields)
        return "counted"
