"""The loopback port to which mitmproxy hands every request, and the only way from there to the outside.

mitmproxy cannot wait in the middle of a stream, as a rewrite must. So the work is done here, by a server.
"""

import contextlib
from collections.abc import Mapping, Sequence
from functools import partial

from aiohttp import web
from yarl import URL

from stegwarden.intercept.destinations import Destination, Destinations, RequestedUrl
from stegwarden.intercept.enforce import PeerEnforcer
from stegwarden.intercept.identity import ProxyIdentities, challenge
from stegwarden.intercept.monitor import monitor_peer
from stegwarden.intercept.peer_call import PeerCall
from stegwarden.proxy.admission import admit
from stegwarden.proxy.enforcement.spent import refuse_if_spent
from stegwarden.proxy.exchange import Exchange
from stegwarden.proxy.gateway import api_path, not_found
from stegwarden.proxy.identity import Caller
from stegwarden.proxy.relay import relay
from stegwarden.proxy.reloading.active import ActivePolicy
from stegwarden.upstream.azure import split_path
from stegwarden.wire import format_of
from stegwarden.wire.errors import ApiError
from stegwarden.wire.jsonrpc.protocol import unsupported

ORIGIN = "X-Stegwarden-Origin"
"""Where the agent was going, before mitmproxy sent it here."""


class InterceptGateway:
    """Sends each request to the code for its destination: a model's API, an MCP or A2A server, or none."""

    def __init__(
        self, active: ActivePolicy, destinations: Destinations, headers: Sequence[str], needs_keys: bool
    ) -> None:
        self.active = active
        self.own_ports: set[int | None] = set()
        self._destinations = destinations
        self._needs_keys = needs_keys
        self._peer_enforcer = PeerEnforcer(headers)
        self._identities = ProxyIdentities(active.services.pipeline.policy)

    @property
    def identities(self) -> ProxyIdentities:
        if self._identities.policy is not (policy := self.active.services.pipeline.policy):
            self._identities = ProxyIdentities(policy)
        return self._identities

    def identify(self, headers: Mapping[str, str], lend_key: bool = False) -> Caller:
        if self._needs_keys and not self.identities.keyed:  # A reload took them away.
            raise challenge()
        return self.identities.identify_by_proxy_url(headers, lend_key)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        path, _, query = request.raw_path.partition("?")
        url = RequestedUrl(request.headers.get(ORIGIN, ""), path, query)
        destination = self._destinations.find(url)
        gateway = self.active.gateway
        with contextlib.ExitStack() as policy_held:
            policy_held.enter_context(gateway.services.in_use())
            if destination and destination.kind == "upstream":
                path = api_path(path[len(destination.path) :])
                accept = partial(self._accept, request, url, destination, path)
                return await admit(gateway.services, accept, gateway.route, format_of(path), to=url.origin)
            accept = partial(self._accept, request, url, None, path)
            route = partial(self._route, url, destination, policy_held)
            return await admit(gateway.services, accept, route, None, to=url.origin)

    def _accept(
        self, request: web.BaseRequest, url: RequestedUrl, provider: Destination | None, path: str
    ) -> Exchange:
        # The policy's upstream keys are one provider's, so only calls to that one are lent them.
        caller = self.identify(
            request.headers, provider is not None and provider == self._destinations.provider
        )
        if not url.origin or not url.path.startswith("/"):
            raise unsupported("all that is not an HTTP request")
        if not path:
            raise not_found()
        sent = self.identities.without_our_keys(request.headers)
        del sent[ORIGIN]
        services = self.active.services
        upstream = services.upstream.at(provider.url if provider else url.origin)
        headers = caller.upstream_headers(sent, path)
        prefix, path = split_path(path) if provider else ("", path)
        return Exchange(request, services, caller, upstream, path, headers, prefix)

    async def _route(
        self,
        url: RequestedUrl,
        destination: Destination | None,
        policy_held: contextlib.ExitStack,
        exchange: Exchange,
    ) -> web.StreamResponse:
        policy_held.close()  # These streams may outlast many policies. Each message holds the one it meets.
        services = self.active.services
        if destination and destination.kind != "allow":
            exchange.route = destination.kind
            server = self.identities.server(destination.agent, exchange.request.headers.get("X-Run-Id", ""))
            call = PeerCall(self.active, self._destinations, exchange, server, destination, url)
            with call.cleanup:
                return await (self._peer_enforcer.handle if services.pipeline.enforcing else monitor_peer)(
                    call
                )
        # By port alone, since a host has many names. Agents could signal through the admin port's counters.
        if not destination and (services.pipeline.enforcing or URL(url.origin).port in self.own_ports):
            raise ApiError(
                403,
                "unknown_destination",
                "stegwarden does not know this URL. Its operator can name it with --upstream, --mcp, --a2a "
                "or --allow.",
            )
        refuse_if_spent(exchange)
        services.metrics.uninspected("unknown_route").inc()
        # Unlike a provider's, an error or a redirect goes through as it is: a login depends on those.
        return await relay(exchange, await exchange.send(exchange.body))
