"""Calling the provider, or the one that the request's model is routed to."""

import asyncio
import copy
import functools
import re
import time
from collections.abc import AsyncGenerator, Sequence

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from stegwarden.policies.routes import Route
from stegwarden.upstream import azure, litellm
from stegwarden.upstream.errors import BROKEN, broken, redact
from stegwarden.upstream.headers import routed_headers
from stegwarden.upstream.response import UpstreamResponse, local_response
from stegwarden.wire import COUNT_ROUTES, FORMATS
from stegwarden.wire.codec import MALFORMED, Json, decode, decode_fields, encode, hides_nothing
from stegwarden.wire.errors import ApiError

MAX_REPLY = 128 * 2**20
STALL_SECONDS = 600
HOLD_SECONDS = 7200
"""For a reply that is read whole. An upstream that keeps a stream alive never stalls."""
WATCH_SECONDS = 1
_BUFFERED = 2**16
_ROUTED_PATHS = {*FORMATS, *COUNT_ROUTES, "/embeddings"}
_ROUTED_QUERY = ("api-version=", "beta=")
_parse_url = functools.lru_cache(maxsize=256)(functools.partial(URL, encoded=True))


class Upstream:
    """The HTTP client for the provider. Its copies share one pool of connections."""

    def __init__(self, url: str) -> None:
        """With an empty URL, only routed models are served."""
        self.url = url
        self._routes: Sequence[tuple[Route, str | None]] = ()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),  # One jar would be shared by all agents.
            timeout=aiohttp.ClientTimeout(sock_connect=30, sock_read=STALL_SECONDS),
        )

    def routed(self, routes: Sequence[tuple[Route, str | None]], url: str | None) -> "Upstream":
        """The same connections, with these routes and their keys. `url` is taken if there was none."""
        other = copy.copy(self)
        other.url = self.url or url or ""
        other._routes = routes
        return other

    def at(self, url: str) -> "Upstream":
        """The same connections, aimed at another server and with no routes."""
        other = self.routed((), None)
        other.url = url
        return other

    async def send(
        self, method: str, path: str, headers: CIMultiDict[str], body: bytes | bytearray
    ) -> UpstreamResponse:
        """The caller must release the reply."""
        routed = azure.split_path(path.partition("?")[0])[1] if self._routes and method == "POST" else ""
        if routed in _ROUTED_PATHS:
            fields, model = _read_model(body)
            for route, key in self._routes:
                try:
                    name = route.upstream_name(model)
                except ValueError:
                    raise ApiError(
                        400, "invalid_request", "`model` cannot be the name of a model. Correct it."
                    ) from None
                if name is None:
                    continue
                if route.provider:
                    return await litellm.send(route, name, key, routed, fields, STALL_SECONDS)
                renamed = encode(fields | {"model": name})
                same = name == model and hides_nothing(bytes(body), renamed)
                target = f"{routed}?{path.partition('?')[2]}"
                return await self._send_to(route.url or "", key, target, headers, body if same else renamed)
        if not self.url:
            raise ApiError(
                404,
                "model_not_found",
                "The policy has no route for this model, and no upstream. Ask for a model that it routes.",
            )
        return await self.request(method, path, headers, body)

    async def request(
        self, method: str, path: str, headers: CIMultiDict[str], body: bytes | bytearray
    ) -> aiohttp.ClientResponse:
        """To `url`, whatever the routes."""
        return await self._request(method, azure.join(self.url, path), headers, body)

    async def _send_to(
        self, base: str, key: str | None, path: str, sent: CIMultiDict[str], body: bytes | bytearray
    ) -> UpstreamResponse:
        path, _, query = path.partition("?")
        query = "&".join(part for part in re.split("[&;]", query) if part.startswith(_ROUTED_QUERY))
        headers = routed_headers(sent, path, key)
        reply = await self._request("POST", base.rstrip("/") + path + (query and f"?{query}"), headers, body)
        if reply.status < 300:
            return reply
        # Whoever reads the error does not know this key, and so could not take it out.
        return local_response(
            reply.status, reply.content_type, redact(await read_all(reply), headers), reply.headers
        )

    async def _request(
        self, method: str, address: str, headers: CIMultiDict[str], body: bytes | bytearray
    ) -> aiohttp.ClientResponse:
        try:
            url = _parse_url(address)
            data = aiohttp.BytesPayload(body) if body else None
            call = self._session.request(method, url, headers=headers, data=data, allow_redirects=False)
            # aiohttp's clock starts once the body is sent, and a long one waits for the upstream to read it.
            reply = await (asyncio.wait_for(call, STALL_SECONDS) if len(body) > _BUFFERED else call)
        except BROKEN as error:
            raise broken(error) from error
        _watch(reply)
        return reply

    async def close(self) -> None:
        await self._session.close()


def _watch(reply: aiohttp.ClientResponse) -> None:
    """At a malformed chunk, aiohttp closes the connection and stops its clock, but tells no reader."""
    if not reply.connection or reply.content.is_eof() or reply.content.exception():
        return
    if reply.connection.closed:
        reply.content.set_exception(aiohttp.ClientPayloadError("the connection closed inside the body"))
    else:
        asyncio.get_running_loop().call_later(WATCH_SECONDS, _watch, reply)


def _read_model(body: bytes | bytearray) -> tuple[Json, str]:
    """A body that cannot be read is refused, since it may be meant for anyone but the main upstream."""
    try:
        fields = decode_fields(bytes(body))
        model = decode(fields.get("model", b"null"))
    except MALFORMED:
        raise ApiError(
            400, "invalid_request", "stegwarden cannot read `model`. Send a JSON object."
        ) from None
    return fields, model if type(model) is str else ""


async def read_all(reply: UpstreamResponse) -> bytes:
    return b"".join([chunk async for chunk in read_chunks(reply)])


async def read_chunks(reply: UpstreamResponse) -> AsyncGenerator[bytes, None]:
    """The body as it comes, within the limits on a reply's size and time. Releases the reply."""
    size = 0
    deadline = time.monotonic() + HOLD_SECONDS
    try:
        while not reply.content.at_eof():
            size += len(chunk := await reply.content.readany())
            if size > MAX_REPLY:
                raise ApiError(
                    502,
                    "reply_too_large",
                    f"The upstream's reply is over {MAX_REPLY >> 20} MB. Ask for less.",
                )
            if time.monotonic() > deadline:
                raise TimeoutError
            yield chunk
    except BROKEN as error:
        raise broken(error) from error
    finally:
        reply.release()
