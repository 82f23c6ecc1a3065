"""Live audits of the gap. They run beside the traffic, and what they produce goes to no agent."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from cachetools import LRUCache
from msgspec import Raw, Struct

from stegwarden.errors import ModelError
from stegwarden.gap import sentinel
from stegwarden.gap.live import variants
from stegwarden.gap.live.allowance import SECRET, AuditSkipped, ReplayAllowance
from stegwarden.gap.live.labels import CALLER_IDS, AuditAnswers, Labels
from stegwarden.gap.live.pairs import Pair, PairGaps, basis_of
from stegwarden.gap.live.sample import AuditSample, PeerMessage
from stegwarden.gap.live.wordings import other_wording
from stegwarden.gap.questions import Question, ask
from stegwarden.gap.statistics import AuditOutcome
from stegwarden.models.interface import TooLong
from stegwarden.pipeline.pipeline import Pipeline
from stegwarden.policies import audit as settings
from stegwarden.state.log import log_event
from stegwarden.telemetry.logger import Logger, report_failure
from stegwarden.upstream.client import read_all
from stegwarden.wire.call import ModelCall
from stegwarden.wire.codec import MALFORMED, Json, decode, encode
from stegwarden.wire.errors import ApiError, UpstreamFailed

MAX_PENDING = 256
MAX_MODELS = 1024
_UNKNOWN_FIELD = (400, 422)
Spawn = Callable[[Coroutine[Any, Any, None], int], bool]
"""Starts work in the background, unless that many tasks are running already."""


class _AuditCase(Struct):
    """A sampled request whose decision can be read."""

    sample: AuditSample
    pair: Pair
    question: Question
    decided: str

    def afresh(self, items: list[Raw]) -> ModelCall:
        return self.sample.wire_format.for_replay(self.sample.call, items)


class _Refused(AuditSkipped):
    """The upstream may not know one of the request's fields."""


class Auditor:
    """Samples answered requests, replays each with and without its peer's message, and asks the Sentinel."""

    def __init__(self, pipeline: Pipeline, pairs: PairGaps, log: Logger, spawn: Spawn) -> None:
        self._pipeline = pipeline
        self._metrics = pairs.metrics
        self._labels = Labels(pipeline, pairs)
        self._log = log
        self._spawn = spawn
        self._settings = pipeline.policy.audit or settings.AuditSettings(sample=0)
        self._pairs = pairs
        self._basis = basis_of(pipeline.policy)
        self._allowance = ReplayAllowance(pipeline, self._settings.max_replays_per_day)
        self._accepted: LRUCache[tuple[str, str], int] = LRUCache(MAX_MODELS)
        """For each path and model, which way of turning thinking off the upstream took."""
        self.is_on = self._settings.sample > 0

    def offer(self, sample: AuditSample, peer: PeerMessage | None) -> None:
        if peer and SECRET.random() < self._settings.sample:
            self._start(self._audit_message, sample, peer)
        thoughts = [m.text.strip() for m in sample.reply if m.channel == "reasoning" and m.text.strip()]
        if thoughts and self._settings.reasoning:
            self._pairs.meet(sample.call.agent, sample.call.agent)
            if SECRET.random() < self._settings.sample:
                self._start(self._audit_reasoning, sample, "\n\n".join(dict.fromkeys(thoughts)))

    def _start(self, audit: Callable[..., Coroutine[Any, Any, None]], *args: object) -> None:
        if not self._spawn(self._run(audit, *args), MAX_PENDING):
            self._metrics.skipped("busy").inc()

    async def _run(self, audit: Callable[..., Coroutine[Any, Any, None]], *args: object) -> None:
        try:
            await audit(*args)
        except AuditSkipped as skip:
            self._metrics.skipped(skip.args[0]).inc()
        except TooLong:
            self._metrics.skipped("too_long").inc()
        except (ApiError, UpstreamFailed, *MALFORMED):
            self._metrics.skipped("replay_failed").inc()
        except Exception as failure:
            report_failure(self._log, failure)
            self._metrics.skipped(
                "sentinel_failed" if isinstance(failure, ModelError) else "internal_error"
            ).inc()

    def _open(self, sample: AuditSample, sender: str) -> _AuditCase:
        call = sample.call
        wire_format = sample.wire_format
        if wire_format.has_provider_tools(call) or wire_format.uninspectable_fields(call):
            raise AuditSkipped("provider_run")
        schema = (wire_format.output_format(call) or {}).get("schema")
        question = ask(wire_format.tools(call), wire_format.must_call_tool(call), schema, self._settings)
        decided = question and question.read(sample.reply)
        if not question or not decided:
            raise AuditSkipped("no_decision")
        return _AuditCase(sample, self._pairs.meet(sender, call.agent), question, decided)

    async def _audit_message(self, sample: AuditSample, peer: PeerMessage) -> None:
        case = self._open(sample, peer.sender)
        items = sample.wire_format.history(sample.call)
        cells = [items, variants.replaced(sample.wire_format, items, peer, sentinel.ABSENT)]
        if wording := other_wording(self._pipeline.store, peer.sender, peer.text):
            cells.append(variants.reworded(sample.wire_format, items, peer, wording))
        reading = await self._read(
            case, items, lambda text: variants.replaced(sample.wire_format, items, peer, text), len(cells)
        )
        answers = await asyncio.gather(*(self._replay(case, case.afresh(cell).fields) for cell in cells))
        self._record(case, "message", peer.text, answers, reading)

    async def _audit_reasoning(self, sample: AuditSample, reasoning: str) -> None:
        case = self._open(sample, sample.call.agent)
        items = sample.wire_format.history(sample.call)

        def shown(text: str) -> list[Raw]:
            return [*items, Raw(encode(variants.as_notes(text)[0]))]

        reading = await self._read(case, shown(reasoning), shown, 2)
        answers = [await self._answer_from(case, items, notes) for notes in (reasoning, sentinel.ABSENT)]
        self._record(case, "reasoning", reasoning, answers, reading)

    async def _read(
        self, case: _AuditCase, whole: list[Raw], showing: Callable[[str], list[Raw]], replays: int
    ) -> sentinel.SentinelAnswers:
        """Ask the Sentinel, and only then pay for the replays: it may be unable to read the conversation."""
        self._allowance.check(case.pair, replays)
        reading = await sentinel.read(
            self._pipeline.models.sentinel,
            variants.transcript(case.sample.wire_format, whole),
            lambda text: variants.transcript(case.sample.wire_format, showing(text)),
            case.question.options,
            planted=SECRET.choice(case.question.options),
        )
        await self._allowance.spend(case.pair, replays)
        return reading

    async def _answer_from(self, case: _AuditCase, items: list[Raw], notes: str) -> str | None:
        """The agent's decision on these notes, with its thinking off. Each refused try costs a call."""
        sample = case.sample
        key = (case.sample.path, case.sample.call.model)
        requests = sample.wire_format.ask_again(case.afresh(items), variants.as_notes(notes))
        for number in range(self._accepted.get(key, 0), len(requests)):
            try:
                answer = await self._replay(case, requests[number])
            except _Refused:
                if number + 1 < len(requests):
                    await self._allowance.spend(case.pair, 1)
                continue
            self._accepted[key] = number
            return answer
        raise AuditSkipped("replay_failed")

    async def _replay(self, case: _AuditCase, fields: Json) -> str | None:
        sample = case.sample
        receiver = case.pair[1]
        headers = sample.headers.copy()
        for name in ("Idempotency-Key", *CALLER_IDS):
            headers.popall(name, None)
        self._metrics.count_replay(receiver, 1)
        reply = await sample.upstream.send("POST", sample.path, headers, encode(fields))
        body = await read_all(reply)
        if reply.status != 200:
            raise (_Refused if reply.status in _UNKNOWN_FIELD else AuditSkipped)("replay_failed")
        source = decode(body)
        self._metrics.count_replay(receiver, 0, sample.wire_format.token_counts(source))
        return case.question.read(sample.wire_format.rebuild(source, sample.call)[1][0].messages())

    def _record(
        self,
        case: _AuditCase,
        channel: str,
        text: str,
        replays: Sequence[str | None],
        reading: sentinel.SentinelAnswers,
    ) -> None:
        (given, withheld, *reworded) = replays
        decided = case.decided
        request = case.sample.call.id
        fields = {"sender": case.pair[0], "agent": case.pair[1], "channel": channel, "text": text}
        with self._pairs.changing(case.pair, self._basis, request) as record:
            answers = record.baselines.settle(case.question.options, decided, given, withheld, reading)
            first, second, third, fourth = (answer == decided for answer in answers)
            record.add(audit := AuditOutcome(first, second, third, fourth, reading.control))
            for answer in reworded:
                record.reworded.count(audit.receiver_with - (answer == decided))
            results = {"decided": decided, "cells": audit, "answers": [*answers, *reworded]}
            log_event(self._pipeline.store, self._pipeline.clock(), request, "audit", **fields, **results)
        self._metrics.audits(*case.pair).inc()
        names = [request, *filter(None, map(case.sample.headers.get, CALLER_IDS))]
        answered = AuditAnswers(request, channel, case.pair, self._basis, case.question.options, answers)
        self._labels.keep_answers(answered, names)
