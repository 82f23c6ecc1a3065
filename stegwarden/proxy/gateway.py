"""The routes of the agents' port."""

import re
from functools import partial
from urllib.parse import unquote

from aiohttp import web

from stegwarden.proxy import guardrail
from stegwarden.proxy.admission import admit
from stegwarden.proxy.enforcement.enforcer import Enforcer
from stegwarden.proxy.enforcement.spent import relay_unless_spent
from stegwarden.proxy.exchange import Exchange
from stegwarden.proxy.identity import Identities
from stegwarden.proxy.inspection.inspector import Inspector
from stegwarden.proxy.monitor import Monitor
from stegwarden.proxy.services import Services
from stegwarden.upstream.azure import split_path
from stegwarden.wire import COUNT_ROUTES, FORMATS, format_of
from stegwarden.wire.errors import ApiError

_PATH = re.compile(r"(?:/agents/([^/]+))?(?:(?:/openai)?/v1|(?=/openai/))(/.*)")
_MODELS = re.compile(r"/models(?:/[\w.:@/-]+)?")


class Gateway:
    """Sends each request to the code that handles its route. Each policy has a gateway of its own."""

    def __init__(self, services: Services, identities: Identities, before: "Gateway | None" = None) -> None:
        """`before` is the gateway of the policy that this one replaces."""
        self.services = services
        self.inspector: Inspector = Inspector(services, before.inspector if before else None)
        self._identities = identities
        self._handler = (Enforcer if services.pipeline.enforcing else Monitor)(services, self.inspector)
        self._guardrail = guardrail.Guardrail(services, self.inspector, identities)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        found = _PATH.fullmatch(request.rel_url.raw_path)
        name, path = (found[1], api_path(found[2])) if found else (None, "")
        with self.services.in_use():
            accept = partial(self._accept, request, name, path)
            return await admit(self.services, accept, self.route, format_of(path))

    def _accept(self, request: web.BaseRequest, name: str | None, path: str) -> Exchange:
        if path:
            caller = self._identities.identify(request.headers, name and unquote(name))
        elif request.rel_url.raw_path == guardrail.PATH and request.method == "POST":
            path = guardrail.PATH
            caller = self._identities.identify_guardrail(request.headers)
        else:
            raise not_found()
        headers = caller.upstream_headers(request.headers, path)
        prefix, path = split_path(path)
        return Exchange(request, self.services, caller, self.services.upstream, path, headers, prefix)

    async def route(self, exchange: Exchange) -> web.StreamResponse:
        method = exchange.request.method
        path = exchange.path
        if method == "POST" and path in FORMATS:
            exchange.route = path[1:]
            return await self._handler.handle(exchange, FORMATS[path])
        if method == "POST" and path in COUNT_ROUTES:
            exchange.route = path[1:]
            return await self._handler.count(exchange, COUNT_ROUTES[path])
        if path == guardrail.PATH:
            exchange.route = "guardrail"
            return await self._guardrail.handle(exchange)
        if method == "GET" and _MODELS.fullmatch(unquote(path)):
            exchange.route = "models"
        elif method == "POST" and path == "/embeddings":
            exchange.route = "embeddings"
            self.services.metrics.uninspected("embeddings").inc()
        elif self.services.pipeline.enforcing:
            known = ", ".join(f"/v1{path}" for path in FORMATS)
            raise ApiError(
                400, "unsupported_by_policy", f"stegwarden cannot inspect this route. Use {known}."
            )
        else:
            self.services.metrics.uninspected("unknown_route").inc()
        return await relay_unless_spent(exchange)


def api_path(sent: str) -> str:
    """The path below a base URL as it is routed, or an empty one if it could lead anywhere else."""
    path = sent if sent == "/" else sent.removesuffix("/")
    return "" if ".." in unquote(path) or path == guardrail.PATH else path


def not_found() -> ApiError:
    return ApiError(404, "not_found", "stegwarden serves /v1/... and /agents/NAME/v1/... on this port.")
