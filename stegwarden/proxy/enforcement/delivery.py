"""Getting the reply to one call, and delivering what the pipeline makes of it."""

import asyncio
import contextlib
from collections.abc import Coroutine, Sequence
from typing import Any

from aiohttp import web

from stegwarden.messages import NOTICE, RESEND_NOTICE
from stegwarden.pipeline.notices import notice_for
from stegwarden.pipeline.pipeline import Verdict
from stegwarden.proxy.enforcement.conversations import Remember
from stegwarden.proxy.enforcement.reading import reading_reply
from stegwarden.proxy.enforcement.rederive import Rederivation
from stegwarden.proxy.inspection.inspector import Inspector, ModelExchange
from stegwarden.proxy.inspection.ownership import claim_sealed, replace_call_ids
from stegwarden.upstream.client import read_all
from stegwarden.upstream.response import UpstreamResponse
from stegwarden.wire import sse
from stegwarden.wire.codec import Json, encode, hides_nothing
from stegwarden.wire.errors import ApiError
from stegwarden.wire.texts import TurnTexts

HEARTBEAT_SECONDS = 2.0
SCHEMA_WAIT_SECONDS = 20.0
"""A caller that needs a schema is best refused with a status, so its stream starts late."""


class _Withheld(ApiError):
    """A block, which has been charged as one."""


class Delivery:
    """One call's way from the upstream to the agent. Nothing leaves until it has been decided."""

    def __init__(self, inspector: Inspector, asked: ModelExchange, remember: Remember | None) -> None:
        self._inspector = inspector
        self._asked = asked
        self._remember = remember
        self._exchange = asked.exchange
        self._format = asked.wire_format
        self._call = call = asked.call
        self._pipeline = asked.exchange.services.pipeline
        self._needs_schema = self._format.must_call_tool(call) or self._format.output_format(call) is not None
        self._headers = {"X-Stegwarden-Request": call.id}
        self._original: tuple[Json, bytes] | None = None

    async def serve(self) -> web.StreamResponse:
        try:
            upstream = None if self._is_spent() else await self._send()
        except ApiError as error:
            await self._pay_for(error)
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

    async def _send(self) -> UpstreamResponse:
        response = await self._exchange.send(self._call.body(self._exchange.body))
        if response.status != 200:
            raise await self._exchange.upstream_error(response)
        return response

    async def _pay_for(self, error: ApiError) -> None:
        """Raise the error, which a `bound` limit charges for. Returns only if the budget is spent."""
        if not self._call.bounded:
            raise error
        if not self._is_spent():
            await self._pipeline.charge_failure(self._call.agent, self._exchange.caller.account)
            message = "The call failed. `stegwarden log` may say why."
            raise ApiError(error.status, "upstream_error", message, retry=None)

    async def _finish(self, upstream: UpstreamResponse | None) -> Json:
        try:
            if upstream:
                return await self._decide(await read_all(upstream), upstream.content_type)
        except _Withheld:
            raise
        except Exception as failure:
            await self._pay_for(self._exchange.services.report(failure))
        reply, turns = self._format.rebuild(self._format.empty_reply, self._call)
        verdicts = await self._inspector.inspect_reply(self._asked, turns)
        return await self._write_back(reply, turns, verdicts, spent=True)

    async def _decide(self, body: bytes, content_type: str) -> Json:
        with reading_reply(self._exchange):
            source = self._format.read_reply(body, content_type)
            reply, turns = self._format.rebuild(source, self._call)
        if content_type != sse.CONTENT_TYPE:
            self._original = source, body
        if self._inspector.needs(self._call.agent).rederive:
            turns, verdicts = await Rederivation(self._inspector, self._asked).decide(source, reply, turns)
        else:
            verdicts = await self._inspector.inspect_reply(self._asked, turns)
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
            elif self._needs_schema:
                raise _Withheld(400, "withheld_by_policy", RESEND_NOTICE if verdict.may_resend else NOTICE)
            else:
                said = "".join(d.original for d in verdict.decisions if d.channel == "message")
                notice = RESEND_NOTICE if verdict.may_resend else notice_for(said)
                texts = [NOTICE if verdict.spent else notice]
                self._format.withhold(reply, index, texts[0] or NOTICE)
            written += sum(len(text or "") for text in texts)
        if self._remember:
            records += self._remember(reply)
        await self._pipeline.store.save(self._pipeline.clock(), records)
        if self._call.bounded or _counts_would_tell(verdicts):
            read = 0 if self._call.bounded else self._format.token_counts(reply)[0]
            reply["usage"] = self._format.usage(read, (written + 3) // 4)
        return reply

    async def _stream(self, finish: Coroutine[Any, Any, Json]) -> web.StreamResponse:
        writer = self._format.stream_writer(self._call)
        response = web.StreamResponse(headers=self._headers | {"Cache-Control": "no-cache"})
        response.content_type = sse.CONTENT_TYPE
        task = asyncio.create_task(finish)
        try:
            if self._needs_schema and (await asyncio.wait([task], timeout=SCHEMA_WAIT_SECONDS))[0]:
                task.result()
            with contextlib.suppress(ConnectionError):  # The client left.
                await response.prepare(self._exchange.request)
                await response.write(writer.start())
                while not (await asyncio.wait([task], timeout=HEARTBEAT_SECONDS))[0]:
                    await response.write(writer.keep_alive())
                try:
                    rest = writer.finish(task.result())
                except Exception as failure:
                    error = self._exchange.services.report(failure)
                    rest = writer.fail(error)
                    self._exchange.error = error.code
                await response.write_eof(rest)
        finally:
            task.cancel()
        return response


def _counts_would_tell(verdicts: Sequence[Verdict]) -> bool:
    """The upstream's token count measures the original, and so can carry what was taken out of it."""
    return any(
        decision.action not in ("pass", "canonicalize")
        or any(finding.removed for finding in decision.findings)
        for verdict in verdicts
        for decision in verdict.decisions
    )
