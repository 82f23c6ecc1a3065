"""Monitoring: traffic flows untouched whatever happens here, and what could not be read is counted."""

import asyncio
import contextlib

from aiohttp import web

from stegwarden.errors import StateError
from stegwarden.proxy.exchange import Exchange, Services
from stegwarden.proxy.history import claim_opaque
from stegwarden.proxy.inspector import Inspector
from stegwarden.proxy.relay import pass_through
from stegwarden.proxy.wire import sse
from stegwarden.proxy.wire.call import MALFORMED, TOKEN_IDS, UpstreamFailed, decode
from stegwarden.proxy.wire.dialect import Dialect

MAX_PENDING = 4096
_REASONS = {"audio": "audio", TOKEN_IDS: "unreadable"}


class Monitor:
    def __init__(self, services: Services, inspector: Inspector) -> None:
        self._services = services
        self._inspector = inspector

    async def handle(self, exchange: Exchange, dialect: Dialect) -> web.StreamResponse:
        count = self._services.metrics.uninspected
        try:
            call = self._inspector.open(exchange, dialect)
            call.bounded = call.checked_only = False  # All of the reply is delivered, so all is read.
            for field in dialect.open_routes(call):
                count(_REASONS.get(field, "provider_state")).inc()
            peer = await self._inspector.read(exchange, call, dialect)
        except Exception as failure:
            self._missed(failure)
            return await pass_through(exchange, self._services)

        async def look(body: bytes, kind: str) -> None:
            try:
                reply = dialect.assemble(sse.parse(body)) if kind == sse.CONTENT_TYPE else decode(body)
                _, turns = dialect.rebuild(reply, call)
                await self._inspector.decide(exchange, call, turns)
                self._inspector.offer_audit(exchange, call, dialect, peer, turns[0])
                for turn in turns:  # A later policy may enforce.
                    claim_opaque(self._services.pipeline, turn)
                await self._services.pipeline.store.durable()
            except Exception as failure:
                self._missed(failure)

        def watch(body: bytes | None, kind: str) -> None:
            # The task runs before the next request is read, so that request finds this reply's fingerprints.
            if body is None or not self._services.spawn(look(body, kind), MAX_PENDING):
                count("too_large" if body is None else "busy").inc()

        response = await pass_through(exchange, self._services, watch)
        if (store := self._services.pipeline.store).shared:
            # That request may go to another replica, so the fingerprints are written before the reply ends.
            await asyncio.sleep(0)
            with contextlib.suppress(StateError):  # `look` counts it.
                await store.durable()
        return response

    async def count(self, exchange: Exchange, dialect: Dialect) -> web.StreamResponse:
        try:
            await self._inspector.read(exchange, self._inspector.open(exchange, dialect), dialect)
        except Exception as failure:
            self._missed(failure)
        return await pass_through(exchange, self._services)

    def _missed(self, failure: Exception) -> None:
        reason = "unreadable" if isinstance(failure, MALFORMED) else "internal_error"
        if isinstance(failure, UpstreamFailed):
            reason = "upstream_error"
        elif reason == "internal_error":
            self._services.as_refusal(failure)
        self._services.metrics.uninspected(reason).inc()
