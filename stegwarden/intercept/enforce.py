"""Enforce mode for MCP and A2A: each request, reply and event is written afresh from what was decided."""

import asyncio
import contextlib
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping, Sequence

from aiohttp import ClientResponse, web
from msgspec import structs
from multidict import CIMultiDict
from yarl import URL

from stegwarden.intercept.destinations import Destination
from stegwarden.intercept.peer_call import PeerCall
from stegwarden.proxy.enforcement.streaming import HEARTBEAT_SECONDS
from stegwarden.upstream.client import MAX_REPLY, read_all
from stegwarden.upstream.errors import BROKEN, broken
from stegwarden.upstream.headers import KEY_HEADERS
from stegwarden.wire import sse
from stegwarden.wire.codec import MALFORMED, Json, encode
from stegwarden.wire.errors import ApiError, unreadable_request
from stegwarden.wire.jsonrpc.body import objects, read
from stegwarden.wire.sse import Event, EventParser

_VERSION = re.compile(r"[0-9.-]{1,10}")
_HANDLE = re.compile(r"[!-~]{1,512}")
_HEADERS = {
    "mcp": {"mcp-protocol-version": _VERSION, "mcp-session-id": _HANDLE, "last-event-id": _HANDLE},
    "a2a": {"a2a-version": _VERSION},
}
"""What passes each way with no charge, since the protocol cannot do without it."""
_REFUSING = {"www-authenticate": re.compile(r"[ -~]{1,512}"), "retry-after": re.compile(r"[0-9]{1,6}")}
_FIXED = {
    "Accept": "application/json, text/event-stream",
    "Accept-Encoding": "identity",
    "Content-Type": "application/json",
}
_JSON = re.compile(r"application/(?:[\w.-]+\+)?json")


class PeerEnforcer:
    """Forwards the decided messages of a call, with only the headers that the protocol needs."""

    def __init__(self, headers: Sequence[str]) -> None:
        """`headers` are forwarded as they are, like the usual ones for keys."""
        self._trusted = set(map(str.lower, headers)).difference(KEY_HEADERS)
        self._streams: dict[Destination, web.StreamResponse] = {}
        """Under MCP's older transport: the stream that belongs to each endpoint."""

    async def handle(self, call: PeerCall) -> web.StreamResponse:
        sent = call.exchange.headers
        headers = _only(_HEADERS[call.destination.kind], sent)
        headers.update(_FIXED | call.extensions)
        for names, source in ((KEY_HEADERS, sent), (self._trusted, call.request.headers)):
            headers.update({name: source[name] for name in names if name in source})
        try:
            try:
                messages = await call.sent(call.open())
                headers.update(call.protocol.mirrored(list(sent.items()), messages))
            except MALFORMED as error:
                raise unreadable_request(error) from None
            data = encode(messages if call.is_batch else messages[0]) if messages else b""
            server = call.exchange.upstream
            async with await server.request(call.request.method, call.url.relative, headers, data) as reply:
                if reply.content_type == sse.CONTENT_TYPE and reply.status == 200:
                    return await self._stream(call, reply)
                return await self._whole(call, reply)
        except Exception as failure:
            refusal = call.services.report(failure)
            call.exchange.fail(refusal)
            if not (answers := call.answers(refusal)):
                return web.json_response(body=encode(_plain(refusal)), status=refusal.status)
            if stream := self._streams.get(call.destination):  # Its client hears answers nowhere else.
                with contextlib.suppress(ConnectionError):
                    await stream.write(b"".join(Event(encode(answer)).frame() for answer in answers))
                return web.Response(status=202)
            return web.json_response(body=encode(answers if call.is_batch else answers[0]))

    async def _whole(self, call: PeerCall, reply: ClientResponse) -> web.Response:
        body = await read_all(reply)
        headers = _answering(call, reply)
        if "Location" in reply.headers and 300 <= reply.status < 400:
            moved = reply.url.join(URL(reply.headers["Location"]))
            if str(moved).rstrip("/") != call.url.absolute.rstrip("/"):
                raise ApiError(502, "upstream_error", "The server has moved. Give stegwarden its new URL.")
            headers["Location"] = str(moved)
        if not body or (reply.status != 200 and not _JSON.fullmatch(reply.content_type)):
            return web.Response(status=reply.status, headers=headers)
        with _readable():
            value = read(body)
            decided = [await call.received(message) for message in objects(value)]
        delivered = [message for message in decided if message is not None]
        body = encode(delivered if isinstance(value, list) else delivered[0]) if delivered else b""
        return web.json_response(body=body, status=reply.status, headers=headers)

    async def _stream(self, call: PeerCall, reply: ClientResponse) -> web.StreamResponse:
        response = web.StreamResponse(headers=_answering(call, reply))
        response.content_type = sse.CONTENT_TYPE

        async def forward() -> None:
            try:
                async with contextlib.aclosing(self._events(call, reply, response)) as events:
                    async for event in events:
                        await response.write(event.frame())
            except ConnectionResetError:  # The client left.
                pass
            except Exception as failure:
                refusal = call.services.report(failure)
                call.exchange.fail(refusal)
                last = [Event(encode(answer)) for answer in call.answers(refusal)]
                for event in last or [Event(encode(_plain(refusal)), b"error")]:
                    await response.write(event.frame())

        with contextlib.suppress(ConnectionError):
            await response.prepare(call.request)
            task = asyncio.create_task(forward())
            try:
                while not (await asyncio.wait([task], timeout=HEARTBEAT_SECONDS))[0]:
                    await response.write(b":\n\n")
                task.result()
            finally:
                task.cancel()
        return response

    async def _events(
        self, call: PeerCall, reply: ClientResponse, response: web.StreamResponse
    ) -> AsyncGenerator[Event, None]:
        events = EventParser()
        undelivered = 0
        with _readable():
            async for chunk in _chunks(reply):
                if (undelivered := undelivered + len(chunk)) > MAX_REPLY:
                    raise ApiError(
                        502, "reply_too_large", f"An event is over {MAX_REPLY >> 20} MB. Ask for less."
                    )
                for event in events.feed(chunk):
                    if event.name == b"endpoint":
                        self._streams[endpoint := call.post_to(event.data)] = response
                        call.cleanup.callback(self._streams.pop, endpoint, None)
                        yield Event(event.data, event.name)
                    else:
                        for decided in await _in_place_of(event, call):
                            yield decided
                    undelivered = undelivered if call.protocol.is_holding else 0
            for message in call.protocol.gather(None):
                yield Event(encode(await call.received(message)))


async def _in_place_of(event: Event, call: PeerCall) -> list[Event]:
    messages = objects(read(event.data)) if event.data else []
    decided = [await call.received(ready) for one in messages for ready in call.protocol.gather(one)]
    events = [Event(encode(message)) for message in decided if message is not None]
    if events and event.name == b"error":
        events[-1] = structs.replace(events[-1], name=event.name)
    if call.destination.kind == "mcp" and _HANDLE.fullmatch(event.id.decode()):
        # On the last, since a client that resumes from an id skips all before it.
        retry = event.retry if event.retry.isdigit() and len(event.retry) < 9 else b""
        events.append(structs.replace(events.pop() if events else Event(), id=event.id, retry=retry))
    return events


async def _chunks(reply: ClientResponse) -> AsyncIterator[bytes]:
    try:
        async for chunk in reply.content.iter_any():
            yield chunk
    except BROKEN as error:
        raise broken(error) from error


@contextlib.contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except MALFORMED:  # The cause is left out: it may quote the server.
        message = "The server's reply was cut short or malformed, so nothing of it is delivered."
        raise ApiError(502, "upstream_unreadable", message, retry=None) from None


def _only(shapes: Mapping[str, re.Pattern[str]], headers: Mapping[str, str]) -> CIMultiDict[str]:
    return CIMultiDict(
        (name, headers[name]) for name in shapes if shapes[name].fullmatch(headers.get(name, ""))
    )


def _answering(call: PeerCall, reply: ClientResponse) -> CIMultiDict[str]:
    headers = _only(
        _HEADERS[call.destination.kind] | (_REFUSING if reply.status >= 400 else {}), reply.headers
    )
    for name, asked in call.extensions.items():  # The server says which of them it has taken up.
        taken = {one.strip() for one in ",".join(reply.headers.getall(name, ())).split(",")}
        if both := sorted(taken.intersection(map(str.strip, asked.split(",")))):
            headers[name] = ", ".join(both)
    return headers


def _plain(refusal: ApiError) -> Json:
    """An error as A2A's HTTP+JSON binding writes one."""
    return {"error": {"code": refusal.status, "status": refusal.code.upper(), "message": str(refusal)}}
