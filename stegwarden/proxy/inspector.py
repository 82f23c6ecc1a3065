"""What monitoring and enforcing have in common: reading a request, and deciding a reply."""

import asyncio
import functools
import time
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from stegwarden.messages import Message
from stegwarden.metering.budgets import owner
from stegwarden.models.fairness import ACCOUNT
from stegwarden.pipeline.pipeline import Verdict
from stegwarden.proxy.audits import Auditor, Sample
from stegwarden.proxy.exchange import Exchange, Services
from stegwarden.proxy.history import History, Peer
from stegwarden.proxy.tool_schemas import with_schemas
from stegwarden.proxy.wire.bodies import Bodies
from stegwarden.proxy.wire.call import Call, decode
from stegwarden.proxy.wire.dialect import Dialect
from stegwarden.proxy.wire.items import Item
from stegwarden.proxy.wire.turn import Turn
from stegwarden.proxy.wordings import keep_wordings

_Result = TypeVar("_Result")


async def all_or_none(work: Iterable[Coroutine[Any, Any, _Result]]) -> list[_Result]:
    """If one choice of a reply fails, the others are never delivered, and must not go on to be charged."""
    tasks = [asyncio.create_task(one) for one in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


class _Needs(Struct, frozen=True):
    """What the rules that one agent's replies may meet ask of the proxy."""

    bounded: bool
    context: bool
    schemas: bool


class Inspector:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._pipeline = services.pipeline
        self._metrics = services.metrics
        self.history = History(services.pipeline, services.metrics)
        self.auditor = Auditor(services)
        self._pairs = services.pairs
        self._bodies = Bodies()
        self._needs = functools.lru_cache(maxsize=1024)(self._needs_of)

    def _needs_of(self, agent: str) -> _Needs:
        rules = self._pipeline.policy.reply_rules(agent)
        bounded = any(rule.choose or any(limit.measure == "bound" for limit in rule.limits) for rule in rules)
        rules += self._pipeline.policy.reply_rules(agent, shadow=True)
        return _Needs(bounded, any(rule.uses_model for rule in rules), any(rule.arguments for rule in rules))

    def open(self, exchange: Exchange, dialect: Dialect) -> Call:
        agent = exchange.caller.agent
        ACCOUNT.set(owner(exchange.caller.account))  # Each request has a task, and so a context, of its own.
        withhold = self._pipeline.policy.unchecked == "withhold"
        fields = self._bodies.parse(exchange.body, dialect.history_key)
        return Call(fields, exchange.id, agent, bounded=self._needs(agent).bounded, checked_only=withhold)

    async def read(self, exchange: Exchange, call: Call, dialect: Dialect) -> Peer | None:
        peer = await self.history.inspect(call, dialect, exchange.caller)
        if self._needs(call.agent).context:
            for raw in dialect.history(call)[-1:]:
                call.context = "\n".join(message.text for message in Item(decode(raw), call.agent).messages())
        if peer:
            self._pairs.meet(peer.sender, call.agent)
        return peer

    async def decide(self, exchange: Exchange, call: Call, turns: Sequence[Turn]) -> list[Verdict]:
        """A verdict for each turn, with a decision for each of its messages."""
        start = time.perf_counter()
        work = [self._decide(exchange, call, turn) for turn in turns]
        verdicts = [await work[0]] if len(work) == 1 else await all_or_none(work)
        self._metrics.pipeline(exchange.route).observe(time.perf_counter() - start)
        return verdicts

    async def _decide(self, exchange: Exchange, call: Call, turn: Turn) -> Verdict:
        # A reply with no text is still a choice that its author made.
        messages = turn.messages() or [Message("", agent=call.agent)]
        if self._needs(call.agent).schemas:
            messages = with_schemas(messages, call)
        messages = self._pairs.marked(call.agent, messages)
        # Servers repeat reasoning in several fields. A copy is free unless every choice must be paid for.
        distinct = messages if call.bounded or len(messages) == 1 else list(dict.fromkeys(messages))
        verdict = await self._pipeline.decide(distinct, exchange.caller.account, call.id, call.fields)
        for decision in verdict.decisions if self.auditor.is_on else ():
            keep_wordings(self._pipeline.store, self._pipeline.clock(), decision)
        if self._pipeline.enforcing:  # Otherwise the reply has gone already, and counts whatever happens.
            await self._pipeline.store.durable()
        for decision in verdict.decisions:
            self._metrics.count(decision)
            exchange.actions.append(decision.action)
        for reason in (*turn.uninspected, *("opaque_reasoning" for _ in turn.opaque)):
            self._metrics.uninspected(reason).inc()
        if len(distinct) < len(messages):
            decided = dict(zip(distinct, verdict.decisions, strict=True))
            return Verdict([decided[message] for message in messages], verdict.withheld, verdict.spent)
        return verdict

    def offer_audit(
        self, exchange: Exchange, call: Call, dialect: Dialect, peer: Peer | None, turn: Turn
    ) -> None:
        if self.auditor.is_on:
            path = exchange.path + exchange.query
            self.auditor.offer(Sample(call, dialect, path, exchange.headers, turn.messages()), peer)
