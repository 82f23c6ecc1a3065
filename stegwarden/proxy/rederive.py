"""Generating an answer again, from the paraphrase of the reasoning that led to it.

Rewriting a trace after the model has used it defends nothing. So the first answer is thrown away unread, and
the second call sees only what the agent's history holds and the reasoning as it is delivered.
"""

import copy
import functools
from collections.abc import Callable, Iterable

from msgspec import structs

from stegwarden.messages import Bits, Decision, Message
from stegwarden.metering.meter import FAILURE_BITS
from stegwarden.pipeline.pipeline import Verdict
from stegwarden.proxy.exchange import Exchange, Services
from stegwarden.proxy.inspector import Inspector, all_or_none
from stegwarden.proxy.replies import take_apart
from stegwarden.proxy.upstream import read_all
from stegwarden.proxy.wire.call import Call, Json, encode
from stegwarden.proxy.wire.dialect import Dialect
from stegwarden.proxy.wire.turn import Turn
from stegwarden.state.log import log_decision

# A turn of each role. Templates strip reasoning fields from a history, and many servers refuse a prefill.
NOTES = "My notes, before I reply:\n\n"
GO_ON = (
    "Now give your reply, or make your tool calls, following those notes. "
    "Do not think it through again, and do not mention the notes."
)
_UNKNOWN_FIELD = (400, 422)


class _Joined(Turn):
    """The reasoning of one reply and the answer of another, as one choice."""

    def __init__(self, reasoning: Turn, answer: Turn, graft: Callable[[], None]) -> None:
        super().__init__(answer.agent, answer.context)
        self.fields = reasoning.fields + answer.fields
        self.call_ids = answer.call_ids
        self._parts = (reasoning, answer)
        self._graft = graft

    def put(self, delivered: Iterable[str | None]) -> bool:
        texts = iter(delivered)
        for part in self._parts:
            part.put(texts)
        self._graft()
        return True


class Rederivation:
    def __init__(
        self, services: Services, inspector: Inspector, exchange: Exchange, dialect: Dialect, call: Call
    ) -> None:
        self._services = services
        self._pipeline = services.pipeline
        self._inspector = inspector
        self._exchange = exchange
        self._dialect = dialect
        self._call = call

    async def decide(self, source: Json, reply: Json, turns: list[Turn]) -> tuple[list[Turn], list[Verdict]]:
        """`reply` and `turns` were rebuilt from `source`. The turns returned write into `reply`."""
        reasoned = [self._dialect.has_reasoned(source, index) for index in range(len(turns))]
        outcomes = await all_or_none(
            self._choice(reply, index, turn, reasoned[index]) for index, turn in enumerate(turns)
        )
        return [turn for turn, _ in outcomes], [verdict for _, verdict in outcomes]

    async def _choice(self, reply: Json, index: int, turn: Turn, reasoned: bool) -> tuple[Turn, Verdict]:
        if not _readable_reasoning(turn):
            return turn, await self._decide(turn, "not_rederived" if reasoned else "")
        if self._dialect.provider_tools(self._call):  # A second call would repeat their side effects.
            return turn, await self._decide(turn, "not_rederived")

        reasoning = turn.reasoning_only()
        first = await self._decide(reasoning)
        if first.withheld:
            return reasoning, first
        if self._is_spent():
            return reasoning, await self._spent()
        second, answer, reasoned = await self._ask_again(first.decisions)
        verdict = await self._decide(answer, "reasoned_again" if reasoned else "")
        graft = functools.partial(self._dialect.graft, reply, index, second)
        decisions = first.decisions + verdict.decisions
        return _Joined(reasoning, answer, graft), structs.replace(verdict, decisions=decisions)

    async def _ask_again(self, reasoning: list[Decision]) -> tuple[Json, Turn, bool]:
        """The second reply, its answer, and whether it came with reasoning of its own."""
        notes = "\n\n".join(dict.fromkeys(d.delivered.strip() for d in reasoning if d.delivered))
        turns = [{"role": "assistant", "content": NOTES + notes}, {"role": "user", "content": GO_ON}]
        exchange = self._exchange
        services = self._services
        headers = exchange.headers.copy()
        headers.popall("Idempotency-Key", None)
        requests = self._dialect.ask_again(self._call, turns if notes else [])
        for fields in requests:
            services.metrics.rederivations(services.metrics.label(self._call.agent)).inc()
            upstream = await services.upstream.send(
                "POST", exchange.path + exchange.query, headers, encode(fields)
            )
            if upstream.status not in _UNKNOWN_FIELD or fields is requests[-1]:
                break
            upstream.release()
        if upstream.status != 200:
            raise await services.refusal_for(exchange, upstream)

        call = copy.copy(self._call)
        call.checked_only = True  # What is encrypted or signed is new reasoning, and must not be kept.
        body = await read_all(upstream)
        kind = upstream.content_type
        source, reply, (answer, *_) = take_apart(services, exchange, self._dialect, call, body, kind)
        reasoned = _readable_reasoning(answer) or self._dialect.has_reasoned(source, 0)
        answer.drop_reasoning()
        return reply, answer, reasoned

    async def _decide(self, turn: Turn, doubt: str = "") -> Verdict:
        """`doubt` says why the answer may rest on reasoning that was not paraphrased."""
        if doubt:
            self._services.metrics.uninspected(doubt).inc()
            if self._pipeline.policy.unchecked == "withhold":
                return await self._withhold(turn)
        return (await self._inspector.decide(self._exchange, self._call, [turn]))[0]

    async def _withhold(self, turn: Turn) -> Verdict:
        """It costs what a failed call does."""
        pipeline = self._pipeline
        agent = self._call.agent
        if self._is_spent():
            return await self._spent()
        pipeline.charge_failure(agent, self._exchange.caller.account)
        decisions = [
            Decision(
                action="block",
                delivered=None,
                flagged=False,
                findings=(),
                bits=Bits(0 if index else FAILURE_BITS),
                original=message.text,
                agent=agent,
                channel=message.channel,
                direction="reply",
                policy=pipeline.hash,
                reason="the answer may rest on reasoning that was not paraphrased",
            )
            for index, message in enumerate(turn.messages() or [Message("")])
        ]
        for decision in decisions:
            log_decision(pipeline.store, pipeline.clock(), self._call.id, decision)
            self._services.metrics.count(decision)
            self._exchange.actions.append(decision.action)
        await pipeline.store.durable()
        # The notice is the constant one, as for a spent budget, since a stop marker is part of the answer.
        return Verdict(decisions, withheld=True, spent=True)

    async def _spent(self) -> Verdict:
        """The pipeline prices the constant notice: a spent run still pays from its agent's budget."""
        return structs.replace(await self._decide(Turn(self._call.agent)), withheld=True, spent=True)

    def _is_spent(self) -> bool:
        return self._pipeline.is_spent(self._call.agent, self._exchange.caller.account)


def _readable_reasoning(turn: Turn) -> bool:
    return any(m.channel == "reasoning" and not m.signed and m.text.strip() for m in turn.messages())
