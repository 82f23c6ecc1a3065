"""Traffic that flows untouched: all of it when monitoring, and what the operator allows when enforcing."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from aiohttp import ClientResponse, web
from multidict import CIMultiDict

from stegwarden.intercept.events import Events
from stegwarden.intercept.parcel import objects, read
from stegwarden.intercept.talk import Talk
from stegwarden.proxy.monitor import MAX_PENDING
from stegwarden.proxy.upstream import BROKEN, HOP_BY_HOP, MAX_REPLY
from stegwarden.proxy.wire import sse
from stegwarden.proxy.wire.call import MALFORMED, Refusal


class Watch:
    """Decides a copy of a talk beside the traffic, and counts what it cannot read."""

    def __init__(self, talk: Talk, body: bytes) -> None:
        self._talk = talk
        self._events = Events()
        self._body = bytearray()
        self._unread = 0
        with self._counted():
            self._spawn(partial(talk.sent, talk.open(body)))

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
                    self._talk.post_to(event.data)
                elif event.data:
                    for message in objects(read(event.data)):
                        for ready in self._talk.protocol.gather(message):
                            self._spawn(partial(self._talk.received, ready))
            self._unread = self._unread if self._talk.protocol.is_holding else 0

    def end(self, status: int) -> None:
        if self._unread > MAX_REPLY:
            self._count("too_large")
            return
        with self._counted():
            whole = objects(read(bytes(self._body))) if self._body and status != 202 else []
            for message in (*whole, *self._talk.protocol.gather(None)):
                self._spawn(partial(self._talk.received, message))

    def _spawn(self, decide: Callable[[], Awaitable[object]]) -> None:
        async def work() -> None:
            with self._counted():
                await decide()

        if not self._talk.desk().services.spawn(work(), MAX_PENDING):
            self._count("busy")

    @contextlib.contextmanager
    def _counted(self) -> Iterator[None]:
        try:
            yield
        except Refusal:
            self._count("unknown_route")
        except MALFORMED:
            self._count("unreadable")
        except Exception as failure:
            self._talk.desk().services.as_refusal(failure)
            self._count("internal_error")

    def _count(self, reason: str) -> None:
        self._talk.desk().services.metrics.uninspected(reason).inc()


async def relay(request: web.BaseRequest, reply: ClientResponse, watch: Watch | None) -> web.StreamResponse:
    """Unlike a provider's, an error or a redirect goes through as it is: a login depends on those."""
    headers = CIMultiDict(pair for pair in reply.headers.items() if pair[0].lower() not in HOP_BY_HOP)
    response = web.StreamResponse(status=reply.status, headers=headers)
    try:
        await response.prepare(request)
        async for chunk in reply.content.iter_any():
            if watch:
                watch.feed(chunk, reply.content_type)
            await response.write(chunk)
    except (*BROKEN, ConnectionError):
        if request.transport:
            request.transport.close()  # A part must not pass for the whole.
    finally:
        if watch:
            watch.end(reply.status)
    return response
