"""Forwarding a reply untouched, as it comes."""

from collections.abc import Callable

from aiohttp import web

from stegwarden.proxy.exchange import Exchange
from stegwarden.upstream.client import MAX_REPLY, read_all
from stegwarden.upstream.errors import BROKEN, redact
from stegwarden.upstream.headers import backoff_headers, response_headers
from stegwarden.upstream.response import UpstreamResponse
from stegwarden.wire import sse

OnBody = Callable[[bytes | None, str], None]
"""Is given the whole body, or None if it was too large to keep, and its content type."""


async def pass_through(exchange: Exchange, on_body: OnBody | None = None) -> web.StreamResponse:
    """Forward a request to the provider, and its reply to the client. An error never shows our key."""
    reply = await exchange.send(exchange.body)
    kind = reply.content_type
    if reply.status >= 300:
        if exchange.services.pipeline.enforcing:
            error = await exchange.upstream_error(reply)
            error.headers |= backoff_headers(reply.headers)
            raise error
        body = await read_all(reply)
        exchange.services.metrics.uninspected("upstream_error").inc()
        body = body if exchange.caller.brings_own_key else redact(body, exchange.headers)
        return web.Response(body=body, status=reply.status, headers=response_headers(reply.headers))
    if kind != sse.CONTENT_TYPE and reply.content.is_eof() and "Content-Encoding" not in reply.headers:
        body = await read_all(reply)
        if on_body:
            on_body(body, kind)
        return web.Response(body=body, status=reply.status, headers=response_headers(reply.headers))
    if not on_body:
        return await relay(exchange, reply)

    copy = bytearray()
    try:
        return await relay(exchange, reply, lambda chunk: copy.extend(chunk[: MAX_REPLY + 1 - len(copy)]))
    finally:
        on_body(bytes(copy) if len(copy) <= MAX_REPLY else None, kind)


async def relay(
    exchange: Exchange, reply: UpstreamResponse, on_chunk: Callable[[bytes], None] | None = None
) -> web.StreamResponse:
    """Copy a response to the client a chunk at a time, whatever its status, and release it."""
    response = web.StreamResponse(status=reply.status, headers=response_headers(reply.headers))
    try:
        await response.prepare(exchange.request)
        async for chunk in reply.content.iter_any():
            if on_chunk:
                on_chunk(chunk)
            await response.write(chunk)
    except (*BROKEN, ConnectionError):
        exchange.error = "stream_broken"
        if transport := exchange.request.transport:
            transport.close()  # Ending the body in good order would pass a part off as the whole.
    finally:
        reply.release()
    return response
