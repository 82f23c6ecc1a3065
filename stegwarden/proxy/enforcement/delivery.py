"""Getting the reply to one call, and delivering what the pipeline makes of it."""

from aiohttp import web

from stegwarden.messages import NOTICE, RESEND_NOTICE
from stegwarden.pipeline.notices import notice_for
from stegwarden.pipeline.pipeline import Verdict
from stegwarden.proxy.enforcement.conversations import Remembering
from stegwarden.proxy.enforcement.reading import reading_reply
from stegwarden.proxy.enforcement.rederive import Rederivation
from stegwarden.proxy.enforcement.sending import reply_headers, send_call
from stegwarden.proxy.enforcement.streaming import ClientStream
from stegwarden.proxy.enforcement.usage import settle_usage
from stegwarden.proxy.inspection.inspector import Inspector, ModelExchange
from stegwarden.proxy.inspection.ownership import claim_sealed, replace_call_ids
from stegwarden.upstream.client import read_all
from stegwarden.upstream.errors import constant_error
from stegwarden.upstream.response import UpstreamResponse
from stegwarden.wire import sse
from stegwarden.wire.codec import Json, encode, hides_nothing
from stegwarden.wire.errors import ApiError
from stegwarden.wire.texts import TurnTexts


class _Withheld(ApiError):
    """A block, which has been charged as one."""


class Delivery:
    """One call's way from the upstream to the agent. Nothing leaves until it has been decided."""

    def __init__(self, inspector: Inspector, asked: ModelExchange, remember: Remembering | None) -> None:
        self._inspector = inspector
        self._asked = asked
        self._remember = remember
        self._exchange = asked.exchange
        self._format = asked.wire_format
        self._call = call = asked.call
        self._pipeline = asked.exchange.services.pipeline
        self._needs_schema = not self._format.takes_notice(call)
        self._headers = {"X-Stegwarden-Request": call.id}
        self._original: tuple[Json, bytes] | None = None
        self._stream = ClientStream(inspector, asked, remember, self._needs_schema) if call.stream else None

    async def serve(self) -> web.StreamResponse:
        try:
            upstream = None if self._is_spent() else await self._send()
        except ApiError as error:
            await self._pay_for(error)
            upstream = None
        try:
            if self._stream:
                return await self._stream.serve(self._finish(upstream), self._headers)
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

    async def _send(self) -> UpstreamResponse:
        response = await send_call(self._asked)
        self._headers |= reply_headers(self._asked, response)
        return response

    async def _pay_for(self, error: ApiError) -> None:
        """Raise the error, which a `bound` limit charges for. Returns only if the budget is spent."""
        if not self._call.bounded:
            raise error
        self._exchange.fail(error)  # The log has the true cause.
        if not self._is_spent():
            await self._pipeline.charge_failure(self._call.agent, self._exchange.caller.account)
            raise constant_error(error)

    async def _finish(self, upstream: UpstreamResponse | None) -> Json:
        try:
            if upstream:
                return await self._decide(await self._read(upstream))
        except _Withheld:
            raise
        except Exception as failure:
            await self._pay_for(self._exchange.services.report(failure))
        reply, turns = self._format.rebuild(self._format.empty_reply, self._call)
        verdicts = await self._inspector.inspect_reply(self._asked, turns)
        return await self._write_back(reply, turns, verdicts, spent=True)

    async def _read(self, upstream: UpstreamResponse) -> Json:
        is_stream = upstream.content_type == sse.CONTENT_TYPE
        if self._stream and is_stream:
            return await self._stream.read(upstream)
        body = await read_all(upstream)
        with reading_reply(self._exchange):
            source = self._format.read_reply(body, upstream.content_type)
        self._original = None if is_stream else (source, body)
        return source

    async def _decide(self, source: Json) -> Json:
        with reading_reply(self._exchange):
            reply, turns = self._format.rebuild(source, self._call)
        if self._inspector.needs(self._call.agent).rederive:
            turns, verdicts = await Rederivation(self._inspector, self._asked).decide(source, reply, turns)
        else:
            streamed = self._stream.choice if self._stream else None
            verdicts = await self._inspector.inspect_reply(self._asked, turns, streamed)
        self._inspector.offer_audit(self._asked, turns[0])
        if self._call.bounded and (spent := [verdict for verdict in verdicts if verdict.spent]):
            # Nothing pays for the notices, so neither their number nor their places may show.
            reply, turns = self._format.rebuild(self._format.empty_reply, self._call)
            verdicts = spent[:1]
        return await self._write_back(reply, turns, verdicts)

    async def _write_back(
        self, reply: Json, turns: list[TurnTexts], verdicts: list[Verdict], spent: bool = False
    ) -> Json:
        """Put the decided texts into the reply, and save what the agent's next request will need."""
        written = 0
        records = []
        owner = self._exchange.caller.owner
        for index, (turn, verdict) in enumerate(zip(turns, verdicts, strict=True)):
            texts = [decision.delivered for decision in verdict.decisions]
            if not verdict.withheld and not spent:
                turn.put(texts)
                records += replace_call_ids(turn, self._call, owner) + claim_sealed(turn, owner)
            elif self._needs_schema or (self._stream and self._stream.has_sent_reply and not index):
                raise _Withheld(400, "withheld_by_policy", RESEND_NOTICE if verdict.may_resend else NOTICE)
            else:
                said = "".join(d.original for d in verdict.decisions if d.channel == "message")
                notice = RESEND_NOTICE if verdict.may_resend else notice_for(said)
                texts = [NOTICE if verdict.spent else notice]
                self._format.withhold(reply, index, texts[0] or NOTICE)
            written += sum(len(text or "") for text in texts)
        if self._remember:
            self._remember.name_items(reply)
            records += self._remember.records(reply)
        await self._pipeline.store.save(self._pipeline.clock(), records)
        settle_usage(self._asked, reply, turns, verdicts, written)
        return reply
