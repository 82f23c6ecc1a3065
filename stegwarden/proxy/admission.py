"""What happens to every request, through `serve` or `intercept`, before and after its own route."""

import contextlib
import time
from collections.abc import Awaitable, Callable

from aiohttp import web

from stegwarden.messages import ANONYMOUS
from stegwarden.metering.budgets import owner
from stegwarden.models.fairness import ACCOUNT
from stegwarden.proxy.exchange import Exchange
from stegwarden.proxy.quotas import Reservation
from stegwarden.proxy.services import Services
from stegwarden.wire.codec import encode
from stegwarden.wire.errors import ApiError
from stegwarden.wire.format import WireFormat

_BUFFERED = 2**16
_CLIENT_LEFT = 499


async def admit(
    services: Services,
    accept: Callable[[], Exchange],
    route: Callable[[Exchange], Awaitable[web.StreamResponse]],
    wire_format: WireFormat | None,
    **logged: str,
) -> web.StreamResponse:
    """Serve a request within its account's quotas, answer any failure with an error, and record it.

    `accept` identifies the caller, and `route` answers once the body has been read. Errors take the shape
    that clients of `wire_format` expect.
    """
    start = time.perf_counter()
    exchange = reservation = error = None
    status = _CLIENT_LEFT
    try:
        exchange = accept()
        request = exchange.request
        if "websocket" in request.headers.get("Upgrade", "").lower():
            # On this status, and no other, Codex falls back to HTTP.
            raise ApiError(426, "unsupported_by_policy", "stegwarden does not carry websockets. Use HTTP.")
        account = owner(exchange.caller.account)
        ACCOUNT.set(account)  # Each request has a task, and so a context, of its own.
        reservation = Reservation(services.quotas, account)
        exchange.body = await reservation.read_body(request)
        response = await route(exchange)
        if not response.prepared and (response.content_length or 0) > _BUFFERED:
            with contextlib.suppress(ConnectionError):  # Until it is read, it counts against its account.
                await response.prepare(request)
                await response.write_eof()
        status = response.status
        error = exchange.error
        return response
    except Exception as failure:
        refusal = services.report(failure)
        status = refusal.status
        error = refusal.code
        if exchange:
            exchange.fail(refusal)
            refusal.headers["X-Stegwarden-Request"] = exchange.id
        else:
            services.log_refusal(refusal, ANONYMOUS, "")
        if refusal.retry is False:
            refusal.headers["X-Should-Retry"] = "false"
        body = encode(wire_format.error_body(refusal) if wire_format else refusal.body())
        return web.Response(
            body=body, status=status, headers=refusal.headers, content_type="application/json"
        )
    finally:
        if reservation:
            reservation.release()
        seconds = time.perf_counter() - start
        label = exchange.route if exchange else "other"
        services.metrics.requests(label, status).inc()
        services.metrics.duration(label).observe(seconds)
        services.log.info(
            "request",
            request=exchange and exchange.id,
            agent=exchange and exchange.caller.agent,
            route=label,
            status=status,
            error=error,
            seconds=round(seconds, 4),
            actions=exchange and exchange.actions,
            **logged,
        )
