"""Monitor mode for MCP and A2A: the traffic flows untouched."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from aiohttp import web

from stegwarden.intercept.peer_call import PeerCall
from stegwarden.proxy.monitor import MAX_PENDING
from stegwarden.proxy.relay import relay
from stegwarden.upstream.client import MAX_REPLY
from stegwarden.wire import sse
from stegwarden.wire.codec import MALFORMED
from stegwarden.wire.errors import ApiError
from stegwarden.wire.jsonrpc.body import objects, read
from stegwarden.wire.sse import EventParser


class PeerMonitor:
    """Decides a copy of a call beside the traffic, and counts what it cannot read."""

    def __init__(self, call: PeerCall) -> None:
        self._call = call
        self._events = EventParser()
        self._body = bytearray()
        self._unread = 0
        with self._counted():
            self._spawn(partial(call.sent, call.open()))

    def feed(self, chunk: bytes, kind: str) -> None:
        self._unread += len(chunk)
        if self._unread > MAX_REPLY:
            return
        if kind != sse.CONTENT_TYPE:
            self._body += chunk
            return
        for event in self._events.feed(chunk):
            with self._counted():
                if event.name == b"endpoint":
                    self._call.post_to(event.data)
                elif event.data:
                    for message in objects(read(event.data)):
                        for ready in self._call.protocol.gather(message):
                            self._spawn(partial(self._call.received, ready))
            self._unread = self._unread if self._call.protocol.is_holding else 0

    def end(self, status: int) -> None:
        if self._unread > MAX_REPLY:
            self._count("too_large")
            return
        with self._counted():
            whole = objects(read(bytes(self._body))) if self._body and status != 202 else []
            for message in (*whole, *self._call.protocol.gather(None)):
                self._spawn(partial(self._call.received, message))

    def _spawn(self, decide: Callable[[], Awaitable[object]]) -> None:
        async def work() -> None:
            with self._counted():
                await decide()

        if not self._call.services.spawn(work(), MAX_PENDING):
            self._count("busy")

    @contextlib.contextmanager
    def _counted(self) -> Iterator[None]:
        try:
            yield
        except ApiError:
            self._count("unknown_route")
        except MALFORMED:
            self._count("unreadable")
        except Exception as failure:
            self._call.services.report(failure)
            self._count("internal_error")

    def _count(self, reason: str) -> None:
        self._call.services.metrics.uninspected(reason).inc()


async def monitor_peer(call: PeerCall) -> web.StreamResponse:
    monitor = PeerMonitor(call)
    reply = await call.exchange.send(call.exchange.body)
    try:
        return await relay(call.exchange, reply, partial(monitor.feed, kind=reply.content_type))
    finally:
        monitor.end(reply.status)
