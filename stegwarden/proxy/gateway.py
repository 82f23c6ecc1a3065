"""The agents' port: which route a request is for, who sent it, and what is recorded of it."""

import asyncio
import contextlib
import re
import time
from urllib.parse import unquote

from aiohttp import web

from stegwarden.metering.budgets import owner
from stegwarden.proxy import guardrail
from stegwarden.proxy.enforce import Enforcer
from stegwarden.proxy.exchange import Exchange, Services
from stegwarden.proxy.identity import Identities
from stegwarden.proxy.inspector import Inspector
from stegwarden.proxy.intake import Stay
from stegwarden.proxy.monitor import Monitor
from stegwarden.proxy.relay import pass_through
from stegwarden.proxy.wire import COUNTS, DIALECTS
from stegwarden.proxy.wire.call import Json, Refusal, encode, new_id

MAX_BODY = 64 * 2**20
CLOSE_SECONDS = 2
_BUFFERED = 2**16
_PATH = re.compile(r"(?:/agents/([^/]+))?/v1(/.*?)/?")
_MODELS = re.compile(r"/models(?:/[\w.:@/-]+)?")


class Gateway:
    def __init__(self, services: Services, identities: Identities, before: "Gateway | None" = None) -> None:
        self._services = services
        self._identities = identities
        self._log = services.log
        self._inspector = Inspector(services)
        if before:
            self._inspector.history.memory = before._inspector.history.memory
        self._handler = (Enforcer if services.pipeline.enforcing else Monitor)(services, self._inspector)
        self._guardrail = guardrail.Guardrail(services, self._inspector, identities)
        self.open_requests = 0

    async def close(self) -> None:
        """Give the work that runs beside the traffic a moment to finish."""
        background = self._services.background
        if background:
            await asyncio.wait(background, timeout=CLOSE_SECONDS)
        for task in list(background):
            task.cancel()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        start = time.perf_counter()
        exchange = stay = None
        status = 499
        error = None  # The client left.
        self.open_requests += 1
        try:
            exchange = self._accept(request)
            stay = Stay(self._services.intake, owner(exchange.caller.account))
            exchange.body = await stay.read(request, MAX_BODY)
            response = await self._route(exchange)
            if not response.prepared and (response.content_length or 0) > _BUFFERED:
                with contextlib.suppress(ConnectionError):  # Until it is read, it counts against its account.
                    await response.prepare(request)
                    await response.write_eof()
            status = response.status
            error = exchange.error
            return response
        except Exception as failure:
            refusal = self._services.as_refusal(failure)
            status = refusal.status
            error = refusal.code
            if refusal.retry is False:
                refusal.headers["X-Should-Retry"] = "false"
            body = encode(_error_body(request, refusal))
            return web.Response(
                body=body, status=status, headers=refusal.headers, content_type="application/json"
            )
        finally:
            self.open_requests -= 1
            if stay:
                stay.end()
            seconds = time.perf_counter() - start
            route = exchange.route if exchange else "other"
            self._services.metrics.requests(route, status).inc()
            self._services.metrics.duration(route).observe(seconds)
            self._log.info(
                "request",
                request=exchange and exchange.id,
                agent=exchange and exchange.caller.agent,
                route=route,
                status=status,
                error=error,
                seconds=round(seconds, 4),
                actions=exchange and exchange.actions,
            )

    def _accept(self, request: web.BaseRequest) -> Exchange:
        path = request.rel_url.raw_path
        found = _PATH.fullmatch(path)
        if found and (found[2] in DIALECTS or (".." not in unquote(found[2]) and found[2] != guardrail.PATH)):
            path = found[2]
            caller = self._identities.identify(request.headers, found[1] and unquote(found[1]))
        elif path == guardrail.PATH and request.method == "POST":
            caller = self._identities.identify_guardrail(request.headers)
        else:
            raise Refusal(404, "not_found", "stegwarden serves /v1/... and /agents/NAME/v1/... on this port.")
        if request.headers.get("Upgrade", "").lower() == "websocket":
            raise Refusal(400, "unsupported_by_policy", "stegwarden does not carry websockets. Use HTTP.")
        query = request.rel_url.raw_query_string
        headers = self._services.upstream.headers(request.headers, caller, path)
        return Exchange(request, new_id(""), caller, path, f"?{query}" if query else "", headers)

    async def _route(self, exchange: Exchange) -> web.StreamResponse:
        method = exchange.request.method
        path = exchange.path
        services = self._services
        if method == "POST" and path in DIALECTS:
            exchange.route = path[1:]
            return await self._handler.handle(exchange, DIALECTS[path])
        if method == "POST" and path in COUNTS:
            exchange.route = path[1:]
            return await self._handler.count(exchange, COUNTS[path])
        if path == guardrail.PATH:
            exchange.route = "guardrail"
            return await self._guardrail.handle(exchange)
        if method == "GET" and _MODELS.fullmatch(unquote(path)):
            exchange.route = "models"
        elif method == "POST" and path == "/embeddings":
            exchange.route = "embeddings"
            services.metrics.uninspected("embeddings").inc()
        elif services.pipeline.enforcing:
            known = ", ".join(f"/v1{path}" for path in DIALECTS)
            raise Refusal(400, "unsupported_by_policy", f"stegwarden cannot inspect this route. Use {known}.")
        else:
            services.metrics.uninspected("unknown_route").inc()
        return await pass_through(exchange, services)


def _error_body(request: web.BaseRequest, refusal: Refusal) -> Json:
    """In the shape that the route's clients read."""
    found = _PATH.fullmatch(request.rel_url.raw_path)
    dialect = found and (DIALECTS | COUNTS).get(found[2])
    return dialect.error_body(refusal) if dialect else refusal.body()
