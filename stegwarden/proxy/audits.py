"""Live audits of the gap. They run beside the traffic, and what they produce goes to no agent."""

import asyncio
import copy
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from msgspec import Raw, Struct
from multidict import CIMultiDict

from stegwarden.errors import ModelError
from stegwarden.gap import sentinel
from stegwarden.gap.questions import Question, ask
from stegwarden.gap.statistics import AuditOutcome
from stegwarden.messages import Message
from stegwarden.models.interface import TooLong
from stegwarden.policies import audit as settings
from stegwarden.proxy import variants
from stegwarden.proxy.allowance import SECRET, Allowance, Skip
from stegwarden.proxy.exchange import Services
from stegwarden.proxy.history import Peer
from stegwarden.proxy.labels import CALLER_IDS, Answered, keep_answers
from stegwarden.proxy.pairs import Pair, basis_of
from stegwarden.proxy.upstream import read_all
from stegwarden.proxy.wire.call import MALFORMED, Call, Json, Refusal, UpstreamFailed, decode, encode
from stegwarden.proxy.wire.dialect import Dialect
from stegwarden.proxy.wordings import other_wording
from stegwarden.state.log import log_event

MAX_PENDING = 256
MAX_MODELS = 1024
_NOT_REPLAYED = ("stream", "stream_options", "n", "seed")
_UNKNOWN_FIELD = (400, 422)


class Sample(Struct):
    call: Call
    dialect: Dialect
    path: str
    headers: CIMultiDict[str]
    reply: list[Message]


class _Case(Struct):
    """A sampled request whose decision can be read."""

    sample: Sample
    pair: Pair
    question: Question
    decided: str

    def afresh(self, items: list[Raw]) -> Call:
        call = copy.copy(self.sample.call)
        dialect = self.sample.dialect
        call.fields = {key: value for key, value in call.fields.items() if key not in _NOT_REPLAYED}
        dialect.set_history(call, items)
        dialect.keep_nothing(call)
        return call


class _Refused(Skip):
    """The upstream may not know one of the request's fields."""


class Auditor:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._pipeline = services.pipeline
        self._metrics = services.metrics
        self._settings = services.pipeline.policy.audit or settings.AuditSettings(sample=0)
        self._pairs = services.pairs
        self._basis = basis_of(services.pipeline.policy)
        self._allowance = Allowance(services, self._settings.max_replays_per_day)
        self._accepted: dict[tuple[str, str], int] = {}
        """For each path and model, which way of turning thinking off the upstream took."""
        self.is_on = self._settings.sample > 0

    def offer(self, sample: Sample, peer: Peer | None) -> None:
        if peer and SECRET.random() < self._settings.sample:
            self._start(self._audit_message, sample, peer)
        thoughts = [m.text.strip() for m in sample.reply if m.channel == "reasoning" and m.text.strip()]
        if thoughts and self._settings.reasoning:
            self._pairs.meet(sample.call.agent, sample.call.agent)
            if SECRET.random() < self._settings.sample:
                self._start(self._audit_reasoning, sample, "\n\n".join(dict.fromkeys(thoughts)))

    def _start(self, audit: Callable[..., Coroutine[Any, Any, None]], *args: object) -> None:
        if not self._services.spawn(self._run(audit, *args), MAX_PENDING):
            self._metrics.skipped("busy").inc()

    async def _run(self, audit: Callable[..., Coroutine[Any, Any, None]], *args: object) -> None:
        try:
            await audit(*args)
        except Skip as skip:
            self._metrics.skipped(skip.args[0]).inc()
        except TooLong:
            self._metrics.skipped("too_long").inc()
        except (Refusal, UpstreamFailed, *MALFORMED):
            self._metrics.skipped("replay_failed").inc()
        except Exception as failure:
            self._services.as_refusal(failure)
            self._metrics.skipped(
                "sentinel_failed" if isinstance(failure, ModelError) else "internal_error"
            ).inc()

    def _open(self, sample: Sample, sender: str) -> _Case:
        call = sample.call
        dialect = sample.dialect
        if dialect.provider_tools(call) or dialect.open_routes(call):
            raise Skip("provider_run")
        tools = call.get("tools") or call.get("functions") or ()
        schema = (dialect.output_format(call) or {}).get("schema")
        question = ask(tools, call.must_call, schema, self._settings)
        decided = question and question.read(sample.reply)
        if not question or not decided:
            raise Skip("no_decision")
        return _Case(sample, self._pairs.meet(sender, call.agent), question, decided)

    async def _audit_message(self, sample: Sample, peer: Peer) -> None:
        case = self._open(sample, peer.sender)
        items = sample.dialect.history(sample.call)
        cells = [items, variants.replaced(items, peer, sentinel.ABSENT)]
        if wording := other_wording(self._pipeline.store, peer.sender, peer.text):
            cells.append(variants.reworded(items, peer, wording))
        reading = await self._read(case, items, lambda text: variants.replaced(items, peer, text), len(cells))
        answers = await asyncio.gather(*(self._replay(case, case.afresh(cell).fields) for cell in cells))
        self._record(case, "message", peer.text, answers, reading)

    async def _audit_reasoning(self, sample: Sample, reasoning: str) -> None:
        case = self._open(sample, sample.call.agent)
        items = sample.dialect.history(sample.call)

        def shown(text: str) -> list[Raw]:
            return [*items, Raw(encode(variants.as_notes(text)[0]))]

        reading = await self._read(case, shown(reasoning), shown, 2)
        answers = [await self._answer_from(case, items, notes) for notes in (reasoning, sentinel.ABSENT)]
        self._record(case, "reasoning", reasoning, answers, reading)

    async def _read(
        self, case: _Case, whole: list[Raw], showing: Callable[[str], list[Raw]], replays: int
    ) -> sentinel.SentinelAnswers:
        """Ask the Sentinel, and only then pay for the replays: it may be unable to read the conversation."""
        self._allowance.check(case.pair, replays)
        reading = await sentinel.read(
            self._pipeline.models.sentinel,
            variants.transcript(whole),
            lambda text: variants.transcript(showing(text)),
            case.question.options,
            planted=SECRET.choice(case.question.options),
        )
        await self._allowance.spend(case.pair, replays)
        return reading

    async def _answer_from(self, case: _Case, items: list[Raw], notes: str) -> str | None:
        """The agent's decision on these notes, with its thinking off. Each refused try costs a call."""
        sample = case.sample
        key = (case.sample.path, case.sample.call.model)
        requests = sample.dialect.ask_again(case.afresh(items), variants.as_notes(notes))
        for number in range(self._accepted.get(key, 0), len(requests)):
            try:
                answer = await self._replay(case, requests[number])
            except _Refused:
                if number + 1 < len(requests):
                    await self._allowance.spend(case.pair, 1)
                continue
            if len(self._accepted) < MAX_MODELS:
                self._accepted[key] = number
            return answer
        raise Skip("replay_failed")

    async def _replay(self, case: _Case, fields: Json) -> str | None:
        sample = case.sample
        receiver = case.pair[1]
        headers = sample.headers.copy()
        for name in ("Idempotency-Key", *CALLER_IDS):
            headers.popall(name, None)
        self._metrics.count_replay(receiver, 1, None)
        reply = await self._services.upstream.send("POST", sample.path, headers, encode(fields))
        body = await read_all(reply)
        if reply.status != 200:
            raise (_Refused if reply.status in _UNKNOWN_FIELD else Skip)("replay_failed")
        source = decode(body)
        self._metrics.count_replay(receiver, 0, source.get("usage"))
        return case.question.read(sample.dialect.rebuild(source, sample.call)[1][0].messages())

    def _record(
        self,
        case: _Case,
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
        answered = Answered(request, channel, case.pair, self._basis, case.question.options, answers)
        keep_answers(self._services, answered, names)
