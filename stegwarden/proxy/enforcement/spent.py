"""The routes whose replies are not inspected, for a caller whose `bound` budget may be spent."""

from aiohttp import web

from stegwarden.messages import NOTICE
from stegwarden.proxy.exchange import Exchange
from stegwarden.proxy.relay import pass_through
from stegwarden.upstream.client import read_all
from stegwarden.wire.errors import ApiError


async def relay_unless_spent(exchange: Exchange) -> web.StreamResponse:
    """Forward a request. If a budget is spent before its reply is whole, the reply is a constant error."""
    pipeline = exchange.services.pipeline
    if not (pipeline.enforcing and pipeline.accounts.bounds(exchange.caller.agent, exchange.caller.account)):
        return await pass_through(exchange)
    refuse_if_spent(exchange)
    try:
        response = await exchange.send(exchange.body)
        if response.status >= 300:
            raise await exchange.upstream_error(response)
        body = await read_all(response)
    except ApiError:
        refuse_if_spent(exchange)
        raise
    refuse_if_spent(exchange)
    return web.Response(body=body, content_type="application/json")


def refuse_if_spent(exchange: Exchange) -> None:
    pipeline = exchange.services.pipeline
    if pipeline.enforcing and pipeline.is_spent(exchange.caller.agent, exchange.caller.account):
        raise ApiError(400, "withheld_by_policy", NOTICE) from None
