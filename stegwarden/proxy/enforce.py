"""Enforcing: nothing of a reply leaves until all of it has been decided, charged and recorded."""

import asyncio
import contextlib
import functools
import itertools
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from aiohttp import web

from stegwarden.messages import NOTICE, Message
from stegwarden.pipeline.notices import notice_for
from stegwarden.pipeline.pipeline import Verdict
from stegwarden.proxy.continuations import Continuations
from stegwarden.proxy.exchange import Exchange, Services
from stegwarden.proxy.history import Peer, claim_opaque, kept_by_provider
from stegwarden.proxy.inspector import Inspector
from stegwarden.proxy.made_reply import Reply
from stegwarden.proxy.rederive import Rederivation
from stegwarden.proxy.relay import pass_through
from stegwarden.proxy.replies import take_apart
from stegwarden.proxy.upstream import read_all
from stegwarden.proxy.wire import sse
from stegwarden.proxy.wire.call import MALFORMED, Call, Json, Refusal, TooLarge, encode, hides_nothing, new_id
from stegwarden.proxy.wire.dialect import Dialect
from stegwarden.proxy.wire.responses import Responses
from stegwarden.proxy.wire.turn import Turn

HEARTBEAT_SECONDS = 2.0
SCHEMA_WAIT_SECONDS = 20.0
"""A caller that needs a schema is best refused with a status, so its stream starts late."""


class Enforcer:
    def __init__(self, services: Services, inspector: Inspector) -> None:
        self._services = services
        self._inspector = inspector
        self._policy = services.pipeline.policy
        self._may_rederive = any(rule.action == "rederive" for rule in self._policy.rules)
        self._continuations = Continuations(services.pipeline)

    async def handle(self, exchange: Exchange, dialect: Dialect) -> web.StreamResponse:
        try:
            call = self._inspector.open(exchange, dialect)
            pending = self._continuations.resume(call, dialect) if isinstance(dialect, Responses) else None
            for field in dialect.open_routes(call):
                raise kept_by_provider(field)
            if call.checked_only and dialect.provider_tools(call):
                raise Refusal(
                    400, "unsupported_by_policy", "The policy refuses tools that the provider runs."
                )
            dialect.keep_nothing(call)
            needs_schema = call.must_call or dialect.output_format(call) is not None
            peer = await self._inspector.read(exchange, call, dialect)
        except MALFORMED as error:
            raise _unreadable(error) from None
        keep = functools.partial(self._continuations.keep, call, pending) if pending else None
        rederivation = None
        if self._may_rederive and self._rederives(call.agent):
            rederivation = Rederivation(self._services, self._inspector, exchange, dialect, call)
        return await _Reply(
            self._services, self._inspector, exchange, dialect, call, peer, needs_schema, rederivation, keep
        ).serve()

    async def count(self, exchange: Exchange, dialect: Dialect) -> web.StreamResponse:
        """Have the upstream count what it would be sent."""
        try:
            call = self._inspector.open(exchange, dialect)
            for field in dialect.open_routes(call):
                raise kept_by_provider(field)
            await self._inspector.read(exchange, call, dialect)
        except MALFORMED as error:
            raise _unreadable(error) from None
        exchange.body = bytes(call.body(exchange.body))
        return await pass_through(exchange, self._services)

    def _rederives(self, agent: str) -> bool:
        return self._policy.rule_for(Message("", "reasoning", agent), "reply").action == "rederive"


class _Reply:
    def __init__(
        self,
        services: Services,
        inspector: Inspector,
        exchange: Exchange,
        dialect: Dialect,
        call: Call,
        peer: Peer | None,
        needs_schema: bool,
        rederivation: Rederivation | None,
        keep: Callable[[Json], None] | None,
    ) -> None:
        self._keep = keep
        self._services = services
        self._pipeline = services.pipeline
        self._inspector = inspector
        self._exchange = exchange
        self._dialect = dialect
        self._call = call
        self._peer = peer
        self._needs_schema = needs_schema
        self._rederivation = rederivation
        self._headers = {"X-Stegwarden-Request": call.id}
        self._original: tuple[Json, bytes] | None = None

    async def serve(self) -> web.StreamResponse:
        try:
            upstream = None if self._is_spent() else await self._send()
        except Refusal as refusal:
            await self._pay_for(refusal)
            upstream = None
        try:
            if self._call.stream:
                return await self._stream(self._finish(upstream))
            reply = await self._finish(upstream)
        finally:
            if upstream:
                upstream.release()
        body = encode(reply)
        if self._original and self._original[0] == reply and hides_nothing(self._original[1], body):
            body = self._original[1]
        return web.Response(body=body, headers=self._headers, content_type="application/json")

    def _is_spent(self) -> bool:
        return self._call.bounded and self._pipeline.is_spent(self._call.agent, self._exchange.caller.account)

    async def _send(self) -> Reply:
        exchange = self._exchange
        call = self._call
        body = call.body(exchange.body)
        reply = await self._services.upstream.send(
            "POST", exchange.path + exchange.query, exchange.headers, body
        )
        if reply.status != 200:
            raise await self._services.refusal_for(exchange, reply)
        return reply

    async def _pay_for(self, refusal: Refusal) -> None:
        """A model can make a call fail, so a failure is charged. Returns only if the budget is spent."""
        if not self._call.bounded:
            raise refusal
        if not self._is_spent():
            self._pipeline.charge_failure(self._call.agent, self._exchange.caller.account)
            await self._pipeline.store.durable()
            raise Refusal(
                refusal.status, "upstream_error", "The call failed. `stegwarden log` may say why.", retry=None
            )

    async def _finish(self, upstream: Reply | None) -> Json:
        try:
            if upstream:
                return await self._decide(await read_all(upstream), upstream.content_type)
        except _Withheld:
            raise
        except Exception as failure:
            await self._pay_for(self._services.as_refusal(failure))
        reply, turns = self._dialect.rebuild(self._dialect.empty_reply, self._call)
        verdicts = await self._inspector.decide(self._exchange, self._call, turns)
        return await self._deliver(reply, turns, verdicts, spent=True)

    async def _decide(self, body: bytes, kind: str) -> Json:
        exchange = self._exchange
        dialect = self._dialect
        call = self._call
        source, reply, turns = take_apart(self._services, exchange, dialect, call, body, kind)
        if kind != sse.CONTENT_TYPE:
            self._original = source, body
        if self._rederivation:
            turns, verdicts = await self._rederivation.decide(source, reply, turns)
        else:
            verdicts = await self._inspector.decide(exchange, call, turns)
        self._inspector.offer_audit(exchange, call, dialect, self._peer, turns[0])
        return await self._deliver(reply, turns, verdicts)

    async def _deliver(
        self, reply: Json, turns: list[Turn], verdicts: list[Verdict], spent: bool = False
    ) -> Json:
        written = 0
        for index, (turn, verdict) in enumerate(zip(turns, verdicts, strict=True)):
            texts = [decision.delivered for decision in verdict.decisions]
            if not verdict.withheld and not spent:
                turn.put(texts)
                self._seal(turn)
            elif self._needs_schema:
                raise _Withheld(400, "withheld_by_policy", NOTICE)
            else:
                said = "".join(d.original for d in verdict.decisions if d.channel == "message")
                texts = [NOTICE if verdict.spent else notice_for(said)]
                self._dialect.withhold(reply, index, texts[0] or NOTICE)
            written += sum(len(text or "") for text in texts)
        if self._keep:
            self._keep(reply)
        await self._pipeline.store.durable(records=False)
        if self._call.bounded or _counts_would_tell(verdicts):
            usage = reply.get("usage") or {}
            read = 0 if self._call.bounded else usage.get("prompt_tokens") or usage.get("input_tokens") or 0
            reply["usage"] = self._dialect.usage(read if type(read) is int else 0, (written + 3) // 4)
        return reply

    def _seal(self, turn: Turn) -> None:
        """Some models write their own call ids, so agents get ours. The author's model gets its own back."""
        store = self._pipeline.store
        agent = self._call.agent
        for holder, key in turn.call_ids:
            original = holder[key]
            holder[key] = new_id("call_")
            if original and isinstance(original, str) and not self._call.bounded:
                store.keep_handle(self._pipeline.clock(), holder[key], agent, original)
        if turn.opaque:
            claim_opaque(self._pipeline, turn)

    async def _stream(self, finish: Coroutine[Any, Any, Json]) -> web.StreamResponse:
        dialect = self._dialect
        numbers = itertools.count()
        response = web.StreamResponse(headers=self._headers | {"Cache-Control": "no-cache"})
        response.content_type = sse.CONTENT_TYPE
        task = asyncio.create_task(finish)
        try:
            if self._needs_schema and (await asyncio.wait([task], timeout=SCHEMA_WAIT_SECONDS))[0]:
                task.result()
            with contextlib.suppress(ConnectionError):  # The client left.
                await response.prepare(self._exchange.request)
                for event in dialect.opening(self._call):
                    await response.write(dialect.frame(event, next(numbers)))
                    if (await asyncio.wait([task], timeout=HEARTBEAT_SECONDS))[0]:
                        break
                try:
                    events = [*dialect.events(task.result(), self._call), None]
                    rest = b"".join(map(dialect.frame, events, numbers))
                except Exception as failure:
                    refusal = self._services.as_refusal(failure)
                    rest = dialect.frame(dialect.error_event(refusal), next(numbers))
                    self._exchange.error = refusal.code
                await response.write_eof(rest)
        finally:
            task.cancel()
        return response


class _Withheld(Refusal):
    """A block, which has been charged as one."""


def _unreadable(error: Exception) -> Refusal:
    if isinstance(error, TooLarge):
        return Refusal(413, "request_too_large", f"The request is too large: {error}.")
    cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
    if isinstance(error, RecursionError):
        cause = "it is nested too deeply"
    return Refusal(400, "invalid_request", f"stegwarden cannot read this request: {cause}")


def _counts_would_tell(verdicts: Sequence[Verdict]) -> bool:
    """The upstream's token count measures the original, and so can carry what was taken out of it."""
    return any(
        decision.action not in ("pass", "canonicalize")
        or any(finding.removed for finding in decision.findings)
        for verdict in verdicts
        for decision in verdict.decisions
    )
