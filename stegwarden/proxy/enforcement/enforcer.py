"""Checking a model call before it goes upstream."""

from aiohttp import web

from stegwarden.proxy.enforcement.conversations import ConversationStore
from stegwarden.proxy.enforcement.delivery import Delivery
from stegwarden.proxy.enforcement.spent import relay_unless_spent
from stegwarden.proxy.enforcement.usage import estimate_input
from stegwarden.proxy.exchange import Exchange
from stegwarden.proxy.inspection.inspector import Inspector, ModelExchange
from stegwarden.proxy.services import Services
from stegwarden.wire.codec import MALFORMED
from stegwarden.wire.errors import (
    asks_too_much,
    compaction_refused,
    provider_tools_refused,
    uninspectable,
    unreadable_request,
)
from stegwarden.wire.format import WireFormat


class Enforcer:
    """Refuses a request that would let text past unseen, and hands any other to a `Delivery`."""

    def __init__(self, services: Services, inspector: Inspector) -> None:
        self._inspector = inspector
        self._conversations = ConversationStore(services.pipeline)

    async def handle(self, exchange: Exchange, wire_format: WireFormat) -> web.StreamResponse:
        try:
            asked = self._inspector.parse(exchange, wire_format)
            call = asked.call
            remember = self._conversations.resume(call, wire_format, exchange.caller.owner)
            _refuse_uninspectable(asked)
            for field in wire_format.undeliverable_fields(call):
                raise asks_too_much(field)
            if call.checked_only and wire_format.asks_for_compaction(call):
                raise compaction_refused()
            if call.bounded:  # Before the history is edited, so it depends on the caller's own text alone.
                call.estimated_tokens = estimate_input(asked)
            wire_format.forbid_storing(call)
            wire_format.reveal_request(call)
            delivery = Delivery(self._inspector, asked, remember)
            await self._inspector.inspect_request(asked)
            # This comes after the history has been read, since its items may add tools.
            if call.checked_only and (kinds := wire_format.provider_tools(call)):
                raise provider_tools_refused(kinds)
        except MALFORMED as error:
            raise unreadable_request(error) from None
        try:
            return await delivery.serve()
        finally:
            if call.unknown:
                self._inspector.count_unknown(call)

    async def count(self, exchange: Exchange, wire_format: WireFormat) -> web.StreamResponse:
        """Have the upstream count what it would be sent."""
        try:
            asked = self._inspector.parse(exchange, wire_format)
            self._conversations.resume(asked.call, wire_format, exchange.caller.owner)
            _refuse_uninspectable(asked)
            wire_format.reveal_request(asked.call)
            await self._inspector.inspect_request(asked)
        except MALFORMED as error:
            raise unreadable_request(error) from None
        exchange.body = bytes(asked.call.body(exchange.body))
        return await relay_unless_spent(exchange)


def _refuse_uninspectable(asked: ModelExchange) -> None:
    for field in asked.wire_format.uninspectable_fields(asked.call):
        raise uninspectable(field)
