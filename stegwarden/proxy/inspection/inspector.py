"""The one way from a request or a reply to the pipeline, for every entry point and in both modes."""

import asyncio
import functools
import time
from collections.abc import Coroutine, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from msgspec import Struct, structs

from stegwarden.gap.live.auditor import Auditor
from stegwarden.gap.live.sample import AuditSample, PeerMessage
from stegwarden.gap.live.wordings import other_wordings
from stegwarden.messages import Decision, Message
from stegwarden.pipeline.pipeline import Verdict
from stegwarden.pipeline.streaming import StreamedChoice
from stegwarden.policies.coverage import hold_reason
from stegwarden.proxy.exchange import Exchange
from stegwarden.proxy.identity import Caller
from stegwarden.proxy.inspection.history import HistoryCache, HistoryInspector
from stegwarden.proxy.services import Services
from stegwarden.state.log import log_event
from stegwarden.wire.call import ModelCall
from stegwarden.wire.codec import encode
from stegwarden.wire.format import WireFormat
from stegwarden.wire.request_parser import RequestParser
from stegwarden.wire.texts import TurnTexts

MAX_COPIES = 4
MAX_LOGGED_ACTIONS = 100
"""In a request's line of the process log. An MCP stream may go on for days."""
_Result = TypeVar("_Result")


class ModelExchange(Struct):
    """An exchange with a model's API, once its body has been parsed."""

    exchange: Exchange
    wire_format: WireFormat
    call: ModelCall
    peer: PeerMessage | None = None


class ReplyNeeds(Struct, frozen=True):
    """What the rules that one agent's replies may meet ask of the proxy."""

    bounded: bool
    context: bool
    rederive: bool


class Inspector:
    """Gives the pipeline each message with all that a rule may need, and offers replies to the auditor."""

    def __init__(self, services: Services, before: "Inspector | None" = None) -> None:
        """`before` is the inspector of the policy that this one replaces."""
        self._pipeline = services.pipeline
        self._metrics = services.metrics
        self._pairs = services.pairs
        self._cache: HistoryCache = before._cache if before else HistoryCache()
        self._history = HistoryInspector(services.pipeline, services.metrics, self._cache)
        self._auditor = Auditor(services.pipeline, services.pairs, services.log, services.spawn)
        self._parser = RequestParser()
        self.needs = functools.lru_cache(maxsize=1024)(self._needs_of)

    def _needs_of(self, agent: str) -> ReplyNeeds:
        rules = self._pipeline.policy.reply_rules(agent)
        bounded = any(rule.choose or any(limit.measure == "bound" for limit in rule.limits) for rule in rules)
        rules += self._pipeline.policy.reply_rules(agent, shadow=True)
        return ReplyNeeds(
            bounded,
            context=any(rule.uses_model for rule in rules),
            rederive=self._pipeline.policy.rule_for(Message("", "reasoning", agent), "reply").action
            == "rederive",
        )

    def parse(self, exchange: Exchange, wire_format: WireFormat) -> ModelExchange:
        agent = exchange.caller.agent
        enforcing = self._pipeline.enforcing  # A monitor delivers all of the reply, so it reads all of it.
        call = ModelCall(
            self._parser.parse(exchange.body, wire_format.history_key),
            exchange.id,
            agent,
            enforcing=enforcing,
            bounded=enforcing and self.needs(agent).bounded,
            checked_only=enforcing and self._pipeline.policy.unchecked == "withhold",
        )
        return ModelExchange(exchange, wire_format, call)

    async def inspect_request(self, asked: ModelExchange) -> None:
        """Decide the new text in the request, and leave the call as it may go upstream."""
        call = asked.call
        asked.peer = await self._history.inspect(call, asked.wire_format, asked.exchange.caller)
        if self.needs(call.agent).context:
            items = [asked.wire_format.read_item(raw) for raw in asked.wire_format.history(call)]
            call.context = "\n".join(one.text for item in items[-1:] for one in item.messages())
            given = (one for item in items if not (item.is_reply or item.is_call) for one in item.messages())
            call.conversation = "\n".join(one.text for one in given if one.channel != "reasoning")
        if asked.peer:
            self._pairs.meet(asked.peer.sender, call.agent)

    async def inspect_reply(
        self, asked: ModelExchange, turns: Sequence[TurnTexts], streamed: StreamedChoice | None = None
    ) -> list[Verdict]:
        """A verdict for each turn. `streamed` is what has been sent already of the first."""
        start = time.perf_counter()
        work = [
            self._decide_turn(asked, turn, None if index else streamed) for index, turn in enumerate(turns)
        ]
        verdicts = [await work[0]] if len(work) == 1 else await all_or_none(work)
        self._metrics.pipeline(asked.exchange.route).observe(time.perf_counter() - start)
        return verdicts

    async def _decide_turn(
        self, asked: ModelExchange, turn: TurnTexts, streamed: StreamedChoice | None
    ) -> Verdict:
        call = asked.call
        messages = _messages(asked, turn)
        distinct = messages if call.bounded or len(messages) == 1 else _without_copies(messages)
        verdict = await self.decide(asked.exchange, distinct, asked.exchange.caller, call.fields, streamed)
        for reason in (*turn.uninspected, *("opaque_reasoning" for _ in turn.opaque)):
            self._metrics.uninspected(reason).inc()
        if len(distinct) < len(messages):
            decided = dict(zip(distinct, verdict.decisions, strict=True))
            return structs.replace(verdict, decisions=[decided[message] for message in messages])
        return verdict

    async def decide(
        self,
        exchange: Exchange,
        messages: list[Message],
        author: Caller,
        fields: Mapping[str, object] | None = None,
        streamed: StreamedChoice | None = None,
    ) -> Verdict:
        """Decide what one agent says at one time. `fields` are those of the request that it answers."""
        pipeline = self._pipeline
        messages = self._pairs.marked(author.agent, messages)
        verdict = await pipeline.decide(messages, author.account, exchange.id, fields, streamed)
        note_actions(exchange, verdict.decisions)
        if self._auditor.is_on:
            wordings = [record for decision in verdict.decisions for record in other_wordings(decision)]
            await pipeline.store.save(pipeline.clock(), wordings)
        return verdict

    def may_release_early(self, asked: ModelExchange) -> bool:
        """Whether every rule that the reply could meet can decide a beginning without the rest."""
        policy = self._pipeline.policy
        agent = asked.call.agent
        alarmed = self._pairs.marked(agent, [Message("")])[0].alarmed
        rules = (rule for rule in policy.reply_rules(agent) if alarmed or not rule.match.gap_alarm)
        return not any(hold_reason(policy, rule, agent) for rule in rules)

    async def decide_beginning(
        self, asked: ModelExchange, streamed: StreamedChoice, turn: TurnTexts, is_open: bool
    ) -> list[str | None] | None:
        """What may be sent already of each of the turn's messages, or None if nothing more may."""
        messages = self._pairs.marked(asked.call.agent, _messages(asked, turn))
        if not self.may_release_early(asked):  # An alarm may have been raised since the reply began.
            return None
        return await self._pipeline.decide_beginning(streamed, messages, is_open, asked.exchange.id)

    async def decide_inbound(self, exchange: Exchange, messages: list[Message]) -> list[Decision]:
        """Decide text that is about to be handed to the caller, such as the result of a tool."""
        async with self._pipeline.inbound() as decide:
            return [decide(message, exchange.caller.account, exchange.id)[0] for message in messages]

    def count_unknown(self, call: ModelCall) -> None:
        """Count what the reply held that is in no catalog, and log each name when it is first seen."""
        if call.refused_unknown:
            self._metrics.uninspected("unknown_item").inc()
        for name in sorted(call.unknown):
            if self._metrics.count_unknown(name):
                pipeline = self._pipeline
                log_event(pipeline.store, pipeline.clock(), call.id, "unknown", agent=call.agent, name=name)

    def offer_audit(self, asked: ModelExchange, turn: TurnTexts) -> None:
        if self._auditor.is_on:
            exchange = asked.exchange
            sent_to = exchange.upstream, exchange.target, exchange.headers
            self._auditor.offer(
                AuditSample(asked.call, asked.wire_format, *sent_to, turn.messages()), asked.peer
            )


def note_actions(exchange: Exchange, decisions: Sequence[Decision]) -> None:
    room = MAX_LOGGED_ACTIONS - len(exchange.actions)
    exchange.actions += (decision.action for decision in decisions[:room])


async def all_or_none(work: Iterable[Coroutine[Any, Any, _Result]]) -> list[_Result]:
    """If one choice of a reply fails, the others are never delivered, and must not go on to be charged."""
    tasks = [asyncio.create_task(one) for one in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def _messages(asked: ModelExchange, turn: TurnTexts) -> list[Message]:
    """The turn's messages, with what the request adds to them."""
    call = asked.call
    # A reply with no text is still a choice that its author made.
    messages = turn.messages() or [Message("", agent=call.agent)]
    if any(message.read_as == "json" for message in messages):
        messages = _with_schemas(messages, asked)
    if call.conversation:
        messages = [structs.replace(message, conversation=call.conversation) for message in messages]
    return messages


def _without_copies(messages: list[Message]) -> list[Message]:
    """Reasoning that a server repeats in several fields is decided once. Any other repeat is charged."""
    reasoning = [message for message in messages if message.channel == "reasoning"]
    if not 1 < len(reasoning) <= MAX_COPIES or reasoning[0].inline or len(set(reasoning)) > 1:
        return messages
    return [message for message in messages if message.channel != "reasoning" or message is reasoning[0]]


def _with_schemas(messages: list[Message], asked: ModelExchange) -> list[Message]:
    """Give tool calls and structured output the schemas that the request has for them."""
    schemas: dict[tuple[str, str], list[Any]] = {}
    if any(message.channel == "tool_call" for message in messages):
        for tool in asked.wire_format.tools(asked.call):
            if tool.schema is not None:
                schemas.setdefault(("tool_call", tool.name), []).append(tool.schema)
    if output := (asked.wire_format.output_format(asked.call) or {}).get("schema"):
        schemas["message", ""] = [output]
    spelt: dict[tuple[str, str], tuple[str, ...]] = {}
    given = []
    for message in messages:
        key = (message.channel, message.label if message.channel == "tool_call" else "")
        if key in schemas and key not in spelt:
            spelt[key] = tuple(encode(one).decode() for one in schemas[key])
        given.append(structs.replace(message, schemas=spelt[key]) if key in spelt else message)
    return given
