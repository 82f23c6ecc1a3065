"""Enforcing, for MCP and A2A: each request, reply and event is written afresh from what was decided."""

import asyncio
import contextlib
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping, Sequence

from aiohttp import ClientResponse, web
from msgspec import structs
from multidict import CIMultiDict
from yarl import URL

from stegwarden.intercept.events import Event, Events
from stegwarden.intercept.parcel import objects, read
from stegwarden.intercept.places import Place
from stegwarden.intercept.talk import Talk
from stegwarden.proxy.enforce import HEARTBEAT_SECONDS
from stegwarden.proxy.identity import KEY_HEADERS
from stegwarden.proxy.upstream import BROKEN, MAX_REPLY, broken, read_all
from stegwarden.proxy.wire import sse
from stegwarden.proxy.wire.call import MALFORMED, Json, Refusal, encode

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


class Peers:
    def __init__(self, headers: Sequence[str]) -> None:
        """`headers` are forwarded as they are, like the usual ones for keys."""
        self._trusted = {*KEY_HEADERS, *map(str.lower, headers)}
        self._streams: dict[Place, web.StreamResponse] = {}
        """Under MCP's older transport: the stream that belongs to each endpoint."""

    async def handle(self, talk: Talk, sent: CIMultiDict[str], body: bytes) -> web.StreamResponse:
        headers = _only(_HEADERS[talk.place.kind], sent)
        headers.update(_FIXED | talk.extensions)
        headers.update({name: sent[name] for name in self._trusted if name in sent})
        try:
            try:
                messages = await talk.sent(talk.open(body))
                headers.update(talk.protocol.mirrored(list(sent.items()), messages))
            except MALFORMED as error:
                cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
                raise Refusal(
                    400, "invalid_request", f"stegwarden cannot read this request: {cause}"
                ) from None
            data = encode(messages if talk.is_batch else messages[0]) if messages else b""
            server = talk.desk().upstream(talk.target.origin)
            async with await server.request(
                talk.request.method, talk.target.relative, headers, data
            ) as reply:
                if reply.content_type == sse.CONTENT_TYPE and reply.status == 200:
                    return await self._stream(talk, reply)
                return await self._whole(talk, reply)
        except Exception as failure:
            refusal = talk.desk().services.as_refusal(failure)
            talk.error = refusal.code
            if not (answers := talk.answers(refusal)):
                return web.json_response(body=encode(_plain(refusal)), status=refusal.status)
            if stream := self._streams.get(talk.place):  # Its client hears answers nowhere else.
                with contextlib.suppress(ConnectionError):
                    await stream.write(b"".join(Event(encode(answer)).frame() for answer in answers))
                return web.Response(status=202)
            return web.json_response(body=encode(answers if talk.is_batch else answers[0]))

    async def _whole(self, talk: Talk, reply: ClientResponse) -> web.Response:
        body = await read_all(reply)
        headers = _answering(talk, reply)
        if "Location" in reply.headers and 300 <= reply.status < 400:
            moved = reply.url.join(URL(reply.headers["Location"]))
            if str(moved).rstrip("/") != talk.target.url.rstrip("/"):
                raise Refusal(502, "upstream_error", "The server has moved. Give stegwarden its new URL.")
            headers["Location"] = str(moved)
        if not body or (reply.status != 200 and not _JSON.fullmatch(reply.content_type)):
            return web.Response(status=reply.status, headers=headers)
        with _readable():
            value = read(body)
            decided = [await talk.received(message) for message in objects(value)]
        delivered = [message for message in decided if message is not None]
        body = encode(delivered if isinstance(value, list) else delivered[0]) if delivered else b""
        return web.json_response(body=body, status=reply.status, headers=headers)

    async def _stream(self, talk: Talk, reply: ClientResponse) -> web.StreamResponse:
        response = web.StreamResponse(headers=_answering(talk, reply))
        response.content_type = sse.CONTENT_TYPE

        async def forward() -> None:
            try:
                async with contextlib.aclosing(self._events(talk, reply, response)) as events:
                    async for event in events:
                        await response.write(event.frame())
            except ConnectionResetError:  # The client left.
                pass
            except Exception as failure:
                refusal = talk.desk().services.as_refusal(failure)
                talk.error = refusal.code
                last = [Event(encode(answer)) for answer in talk.answers(refusal)]
                for event in last or [Event(encode(_plain(refusal)), b"error")]:
                    await response.write(event.frame())

        with contextlib.suppress(ConnectionError):
            await response.prepare(talk.request)
            task = asyncio.create_task(forward())
            try:
                while not (await asyncio.wait([task], timeout=HEARTBEAT_SECONDS))[0]:
                    await response.write(b":\n\n")
                task.result()
            finally:
                task.cancel()
        return response

    async def _events(
        self, talk: Talk, reply: ClientResponse, response: web.StreamResponse
    ) -> AsyncGenerator[Event, None]:
        events = Events()
        undelivered = 0
        with _readable():
            async for chunk in _chunks(reply):
                if (undelivered := undelivered + len(chunk)) > MAX_REPLY:
                    raise Refusal(502, "reply_too_large", f"An event is over {MAX_REPLY >> 20} MB.")
                for event in events.feed(chunk):
                    if event.name == b"endpoint":
                        self._streams[endpoint := talk.post_to(event.data)] = response
                        talk.ending.callback(self._streams.pop, endpoint, None)
                        yield Event(event.data, event.name)
                    else:
                        for decided in await _in_place_of(event, talk):
                            yield decided
                    undelivered = undelivered if talk.protocol.is_holding else 0
            for message in talk.protocol.gather(None):
                yield Event(encode(await talk.received(message)))


async def _in_place_of(event: Event, talk: Talk) -> list[Event]:
    messages = objects(read(event.data)) if event.data else []
    decided = [await talk.received(ready) for one in messages for ready in talk.protocol.gather(one)]
    events = [Event(encode(message)) for message in decided if message is not None]
    if events and event.name == b"error":
        events[-1] = structs.replace(events[-1], name=event.name)
    if talk.place.kind == "mcp" and _HANDLE.fullmatch(event.id.decode()):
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
        raise Refusal(502, "upstream_unreadable", message, retry=None) from None


def _only(shapes: Mapping[str, re.Pattern[str]], headers: Mapping[str, str]) -> CIMultiDict[str]:
    return CIMultiDict(
        (name, headers[name]) for name in shapes if shapes[name].fullmatch(headers.get(name, ""))
    )


def _answering(talk: Talk, reply: ClientResponse) -> CIMultiDict[str]:
    headers = _only(_HEADERS[talk.place.kind] | (_REFUSING if reply.status >= 400 else {}), reply.headers)
    for name, asked in talk.extensions.items():  # The server says which of them it has taken up.
        taken = {one.strip() for one in ",".join(reply.headers.getall(name, ())).split(",")}
        if both := sorted(taken.intersection(map(str.strip, asked.split(",")))):
            headers[name] = ", ".join(both)
    return headers


def _plain(refusal: Refusal) -> Json:
    """An error as A2A's HTTP+JSON binding writes one."""
    return {"error": {"code": refusal.status, "status": refusal.code.upper(), "message": str(refusal)}}
