"""Forwarding a reply as it comes."""

from collections.abc import Callable

from aiohttp import web
from multidict import CIMultiDict

from stegwarden.proxy.exchange import Exchange, Services
from stegwarden.proxy.upstream import BROKEN, HOP_BY_HOP, MAX_REPLY, read_all, redact
from stegwarden.proxy.wire import sse

Watcher = Callable[[bytes | None, str], None]
"""Given the whole body, or None if there is no whole body to give, and its content type."""


async def pass_through(
    exchange: Exchange, services: Services, watch: Watcher | None = None
) -> web.StreamResponse:
    path = exchange.path + exchange.query
    reply = await services.upstream.send(exchange.request.method, path, exchange.headers, exchange.body)
    headers = CIMultiDict(reply.headers)
    for name in HOP_BY_HOP:
        headers.popall(name, None)
    if reply.status >= 300:
        if services.pipeline.enforcing:
            raise await services.refusal_for(exchange, reply)
        body = await read_all(reply)
        services.metrics.uninspected("upstream_error").inc()
        body = body if exchange.caller.brings_own_key else redact(body, exchange.headers)
        return web.Response(body=body, status=reply.status, headers=headers)

    kind = reply.content_type
    if kind != sse.CONTENT_TYPE and reply.content.is_eof() and "Content-Encoding" not in reply.headers:
        body = await read_all(reply)
        if watch:
            watch(body, kind)
        return web.Response(body=body, status=reply.status, headers=headers)

    response = web.StreamResponse(status=reply.status, headers=headers)
    chunks = []
    size = 0
    try:
        await response.prepare(exchange.request)
        async for chunk in reply.content.iter_any():
            if watch and (size := size + len(chunk)) <= MAX_REPLY:
                chunks.append(chunk)
            await response.write(chunk)
    except (*BROKEN, ConnectionError):
        exchange.error = "stream_broken"
        if transport := exchange.request.transport:
            transport.close()  # Ending the body in good order would pass a part off as the whole.
    finally:
        reply.release()
        if watch:
            watch(b"".join(chunks) if size <= MAX_REPLY else None, kind)
    return response
