"""Generating an answer again, from the paraphrase of the reasoning that led to it.

Rewriting a trace after the model has used it defends nothing. So the first answer is thrown away unread, and
the second call sees only what the agent's history holds and the reasoning as it is delivered.
"""

import copy
import functools
from collections.abc import Callable, Iterable

from msgspec import structs

from stegwarden.messages import Decision, Message
from stegwarden.pipeline.pipeline import Verdict
from stegwarden.proxy.enforcement.reading import reading_reply
from stegwarden.proxy.inspection.inspector import Inspector, ModelExchange, all_or_none, note_actions
from stegwarden.upstream.client import read_all
from stegwarden.wire.codec import Json, encode
from stegwarden.wire.texts import TurnTexts

# A turn of each role. Templates strip reasoning fields from a history, and many servers refuse a prefill.
NOTES = "My notes, before I reply:\n\n"
GO_ON = (
    "Now give your reply, or make your tool calls, following those notes. "
    "Do not think it through again, and do not mention the notes."
)
_UNKNOWN_FIELD = (400, 422)


class _Joined(TurnTexts):
    """The reasoning of one reply and the answer of another, as one choice."""

    def __init__(self, reasoning: TurnTexts, answer: TurnTexts, join: Callable[[], None]) -> None:
        super().__init__(answer.agent, answer.context)
        self.fields = reasoning.fields + answer.fields
        self.call_ids = answer.call_ids
        self._parts = (reasoning, answer)
        self._join = join

    def put(self, delivered: Iterable[str | None]) -> bool:
        texts = iter(delivered)
        for part in self._parts:
            part.put(texts)
        self._join()
        return True


class Rederivation:
    """Decides a reply's reasoning, asks the upstream again with that, and decides the new answer."""

    def __init__(self, inspector: Inspector, asked: ModelExchange) -> None:
        self._inspector = inspector
        self._asked = asked
        self._exchange = asked.exchange
        self._format = asked.wire_format
        self._call = asked.call
        self._services = asked.exchange.services
        self._pipeline = self._services.pipeline

    async def decide(
        self, source: Json, reply: Json, turns: list[TurnTexts]
    ) -> tuple[list[TurnTexts], list[Verdict]]:
        """`reply` and `turns` were rebuilt from `source`. The turns returned write into `reply`."""
        reasoned = [self._format.has_reasoned(source, index) for index in range(len(turns))]
        outcomes = await all_or_none(
            self._choice(reply, index, turn, reasoned[index]) for index, turn in enumerate(turns)
        )
        return [turn for turn, _ in outcomes], [verdict for _, verdict in outcomes]

    async def _choice(
        self, reply: Json, index: int, turn: TurnTexts, reasoned: bool
    ) -> tuple[TurnTexts, Verdict]:
        if not _readable_reasoning(turn):
            return turn, await self._decide(turn, "not_rederived" if reasoned else "")
        if self._format.has_provider_tools(self._call):  # A second call would repeat their side effects.
            return turn, await self._decide(turn, "not_rederived")

        reasoning = turn.reasoning_only()
        first = await self._decide(reasoning)
        if first.withheld:
            return reasoning, first
        if self._is_spent():
            return reasoning, await self._spent()
        second, answer, reasoned = await self._ask_again(first.decisions)
        verdict = await self._decide(answer, "reasoned_again" if reasoned else "")
        join = functools.partial(self._format.replace_answer, reply, index, second)
        decisions = first.decisions + verdict.decisions
        return _Joined(reasoning, answer, join), structs.replace(verdict, decisions=decisions)

    async def _ask_again(self, reasoning: list[Decision]) -> tuple[Json, TurnTexts, bool]:
        """The second reply, its answer, and whether it came with reasoning of its own."""
        notes = "\n\n".join(dict.fromkeys(d.delivered.strip() for d in reasoning if d.delivered))
        turns = [{"role": "assistant", "content": NOTES + notes}, {"role": "user", "content": GO_ON}]
        exchange = self._exchange
        services = self._services
        headers = exchange.headers.copy()
        headers.popall("Idempotency-Key", None)
        requests = self._format.ask_again(self._call, turns if notes else [])
        for fields in requests:
            services.metrics.rederivations(services.metrics.label(self._call.agent)).inc()
            upstream = await exchange.upstream.send("POST", exchange.target, headers, encode(fields))
            if upstream.status not in _UNKNOWN_FIELD or fields is requests[-1]:
                break
            upstream.release()
        if upstream.status != 200:
            raise await exchange.upstream_error(upstream)

        call = copy.copy(self._call)
        call.checked_only = True  # What is encrypted or signed is new reasoning, and must not be kept.
        body = await read_all(upstream)
        kind = upstream.content_type
        with reading_reply(exchange):
            source = self._format.read_reply(body, kind)
            reply, (answer, *_) = self._format.rebuild(source, call)
        reasoned = _readable_reasoning(answer) or self._format.has_reasoned(source, 0)
        answer.drop_reasoning()
        return reply, answer, reasoned

    async def _decide(self, turn: TurnTexts, doubt: str = "") -> Verdict:
        """`doubt` says why the answer may rest on reasoning that was not paraphrased."""
        if doubt:
            self._services.metrics.uninspected(doubt).inc()
            if self._pipeline.policy.unchecked == "withhold":
                return await self._withhold(turn)
        return (await self._inspector.inspect_reply(self._asked, [turn]))[0]

    async def _withhold(self, turn: TurnTexts) -> Verdict:
        if self._is_spent():
            return await self._spent()
        messages = turn.messages() or [Message("", agent=self._call.agent)]
        reason = "the answer may rest on reasoning that was not paraphrased"
        verdict = await self._pipeline.withhold(
            messages, self._exchange.caller.account, self._call.id, reason
        )
        note_actions(self._exchange, verdict.decisions)
        return verdict

    async def _spent(self) -> Verdict:
        """The pipeline prices the constant notice: a spent run still pays from its agent's budget."""
        return structs.replace(await self._decide(TurnTexts(self._call.agent)), withheld=True, spent=True)

    def _is_spent(self) -> bool:
        return self._pipeline.is_spent(self._call.agent, self._exchange.caller.account)


def _readable_reasoning(turn: TurnTexts) -> bool:
    return any(m.channel == "reasoning" and not m.signed and m.text.strip() for m in turn.messages())
