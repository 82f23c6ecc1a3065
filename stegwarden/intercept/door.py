"""The loopback port to which mitmproxy hands every request, and the only way from there to the outside.

mitmproxy cannot wait in the middle of a stream, as a rewrite must. So the work is done here, by a server.
"""

import time
from collections.abc import Mapping, Sequence

from aiohttp import web
from msgspec import structs
from multidict import CIMultiDict
from yarl import URL

from stegwarden.intercept.callers import challenge
from stegwarden.intercept.desk import Desk
from stegwarden.intercept.peers import Peers
from stegwarden.intercept.places import Place, Places, Target
from stegwarden.intercept.protocol import unsupported
from stegwarden.intercept.talk import Talk
from stegwarden.intercept.watch import Watch, relay
from stegwarden.proxy.gateway import MAX_BODY
from stegwarden.proxy.identity import Caller
from stegwarden.proxy.live import Live
from stegwarden.proxy.wire.call import Refusal, encode

ORIGIN = "X-Stegwarden-Origin"
"""Where the agent was going, before mitmproxy sent it here."""


class Door:
    def __init__(self, live: Live, places: Places, headers: Sequence[str], needs_keys: bool) -> None:
        self._live = live
        self._places = places
        self._needs_keys = needs_keys
        self._peers = Peers(headers)
        self._desk = Desk(live.services, places, None)
        self.own_ports: set[int | None] = set()

    def desk(self) -> Desk:
        if self._desk.services is not self._live.services:
            self._desk = Desk(self._live.services, self._places, self._desk)
        return self._desk

    def identify(self, headers: Mapping[str, str]) -> Caller:
        callers = self.desk().callers
        if self._needs_keys and not callers.keyed:  # A reload took them away.
            raise challenge()
        return callers.identify(headers)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        start = time.perf_counter()
        desk = self.desk()
        services = desk.services
        origin = request.headers.get(ORIGIN, "")
        caller = None
        talk = None
        status = 499
        error = None
        recorded = False
        try:
            caller = self.identify(request.headers)
            path, _, query = request.raw_path.partition("?")
            if (
                not origin
                or not path.startswith("/")
                or "websocket" in request.headers.get("Upgrade", "").lower()
            ):
                raise unsupported("websockets, and all else that is not an HTTP request")
            target = Target(origin, path, query)
            headers = desk.callers.without_our_keys(request.headers)
            del headers[ORIGIN]
            place = self._places.find(target)
            if place and place.kind == "upstream":
                recorded = True
                url = structs.replace(target, origin="/v1", path=path[len(place.path) :]).url
                with desk.in_use():
                    return await desk.gateways[place].handle(
                        request.clone(rel_url=URL(url, encoded=True), headers=headers)
                    )
            if place and place.kind != "allow":
                talk = Talk(self.desk, self._places, request, caller, place, target)
                with talk.ending:
                    response = await self._talk(talk, headers)
            else:
                self._check_unread(place, target)
                response = await self._pass(request, caller, target, headers, await _body(request))
            status = response.status
            error = talk.error if talk else None
            return response
        except Exception as failure:
            refusal = services.as_refusal(failure)
            status = refusal.status
            error = refusal.code
            retry = {"X-Should-Retry": "false"} if refusal.retry is False else {}
            return web.json_response(
                body=encode(refusal.body()), status=status, headers=refusal.headers | retry
            )
        finally:
            if not recorded:  # A gateway records its own.
                route = talk.place.kind if talk else "other"
                seconds = time.perf_counter() - start
                services.metrics.requests(route, status).inc()
                services.metrics.duration(route).observe(seconds)
                who = {"request": talk and talk.id, "agent": caller and caller.agent, "to": origin}
                services.log.info(
                    "request", **who, route=route, status=status, error=error, seconds=round(seconds, 4)
                )

    def _check_unread(self, place: Place | None, target: Target) -> None:
        services = self.desk().services
        # By port alone, since a host has many names. Agents could signal through the admin port's counters.
        if not place and (services.pipeline.enforcing or URL(target.origin).port in self.own_ports):
            raise Refusal(
                403,
                "unknown_destination",
                "stegwarden does not know this URL. Its operator can name it with --upstream, --mcp, --a2a "
                "or --allow.",
            )
        services.metrics.uninspected("unknown_route").inc()

    async def _talk(self, talk: Talk, headers: CIMultiDict[str]) -> web.StreamResponse:
        body = await _body(talk.request)
        if self.desk().services.pipeline.enforcing:
            return await self._peers.handle(talk, headers, body)
        return await self._pass(talk.request, talk.client, talk.target, headers, body, Watch(talk, body))

    async def _pass(
        self,
        request: web.BaseRequest,
        caller: Caller,
        target: Target,
        headers: CIMultiDict[str],
        body: bytes,
        watch: Watch | None = None,
    ) -> web.StreamResponse:
        server = self.desk().upstream(target.origin)
        onward = server.headers(headers, caller)
        async with await server.request(request.method, target.relative, onward, body) as reply:
            return await relay(request, reply, watch)


async def _body(request: web.BaseRequest) -> bytes:
    try:
        return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise Refusal(413, "request_too_large", f"The request is over {MAX_BODY >> 20} MB.") from None
    except web.RequestPayloadError:
        raise Refusal(400, "invalid_request", "The request's body cannot be decoded.") from None
