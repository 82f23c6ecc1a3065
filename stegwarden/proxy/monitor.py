"""Monitor mode: traffic flows untouched whatever happens here, and what could not be read is counted."""

from functools import partial

from aiohttp import web

from stegwarden.proxy.exchange import Exchange
from stegwarden.proxy.inspection.inspector import Inspector, ModelExchange
from stegwarden.proxy.inspection.ownership import claim_sealed
from stegwarden.proxy.relay import pass_through
from stegwarden.proxy.services import Services
from stegwarden.wire.codec import MALFORMED
from stegwarden.wire.errors import UpstreamFailed
from stegwarden.wire.format import WireFormat

MAX_PENDING = 4096


class Monitor:
    """Forwards a model call as it is, and decides a copy of its reply afterwards."""

    def __init__(self, services: Services, inspector: Inspector) -> None:
        self._services = services
        self._pipeline = services.pipeline
        self._inspector = inspector

    async def handle(self, exchange: Exchange, wire_format: WireFormat) -> web.StreamResponse:
        try:
            asked = self._inspector.parse(exchange, wire_format)
            for reason in wire_format.uninspectable_fields(asked.call).values():
                self._count(reason)
            await self._inspector.inspect_request(asked)
        except Exception as failure:
            self._count_failure(failure)
            return await pass_through(exchange)
        response = await pass_through(exchange, partial(self._start_inspection, asked))
        # The next request may go to another replica, which must find this reply's fingerprints.
        await self._pipeline.store.reach_replicas()
        return response

    async def count(self, exchange: Exchange, wire_format: WireFormat) -> web.StreamResponse:
        try:
            await self._inspector.inspect_request(self._inspector.parse(exchange, wire_format))
        except Exception as failure:
            self._count_failure(failure)
        return await pass_through(exchange)

    def _start_inspection(self, asked: ModelExchange, body: bytes | None, content_type: str) -> None:
        """The task runs before the next request is read, so that request finds this reply's fingerprints."""
        if body is None:
            self._count("too_large")
        elif not self._services.spawn(self._inspect(asked, body, content_type), MAX_PENDING):
            self._count("busy")

    async def _inspect(self, asked: ModelExchange, body: bytes, content_type: str) -> None:
        try:
            reply = asked.wire_format.read_reply(body, content_type)
            _, turns = asked.wire_format.rebuild(reply, asked.call)
            self._inspector.count_unknown(asked.call)
            await self._inspector.inspect_reply(asked, turns)
            self._inspector.offer_audit(asked, turns[0])
            owner = asked.exchange.caller.owner  # A later policy may enforce, and will need to know.
            claims = [claim for turn in turns for claim in claim_sealed(turn, owner)]
            await self._pipeline.store.save(self._pipeline.clock(), claims)
        except Exception as failure:
            self._count_failure(failure)

    def _count_failure(self, failure: Exception) -> None:
        if isinstance(failure, UpstreamFailed):
            self._count("upstream_error")
        elif isinstance(failure, MALFORMED):
            self._count("unreadable")
        else:
            self._services.report(failure)
            self._count("internal_error")

    def _count(self, reason: str) -> None:
        self._services.metrics.uninspected(reason).inc()
