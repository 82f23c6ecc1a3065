"""Calling the provider, or the one that the request's model is routed to."""

import asyncio
import copy
import functools
import re
import time
from collections.abc import Mapping, Sequence

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from stegwarden.policies.routes import Route
from stegwarden.proxy import translate
from stegwarden.proxy.identity import KEY_HEADERS, Caller, sent_keys
from stegwarden.proxy.made_reply import Reply, made_reply
from stegwarden.proxy.wire import COUNTS, DIALECTS
from stegwarden.proxy.wire.call import MALFORMED, Json, Refusal, decode, decode_fields, encode, hides_nothing

MAX_REPLY = 128 * 2**20
STALL_SECONDS = 600
HOLD_SECONDS = 7200
"""For a reply that is read whole. An upstream that keeps a stream alive never stalls."""
WATCH_SECONDS = 1
_BUFFERED = 2**16
HOP_BY_HOP = (
    *("connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer"),
    *("transfer-encoding", "upgrade", "content-length", "content-encoding"),
)
_NOT_FORWARDED = {*HOP_BY_HOP, "host", "accept-encoding", "expect", "x-agent-id", "x-run-id"}
_NOT_FORWARDED_NOR_KEYS = {*_NOT_FORWARDED, *KEY_HEADERS}
_ROUTED_PATHS = {*DIALECTS, *COUNTS, "/embeddings"}
# Any other header or parameter was meant for the main upstream, and may hold a key or pick an account.
_ROUTED_HEADERS = {
    *("accept", "accept-encoding", "content-type", "user-agent", "idempotency-key"),
    *("anthropic-version", "anthropic-beta", "openai-beta"),
}
_ROUTED_QUERY = ("api-version=", "beta=")
_parse_url = functools.lru_cache(maxsize=256)(functools.partial(URL, encoded=True))
# Frameworks act on these, some by the code and some by the words.
_KNOWN_ERRORS = {
    "prompt_too_long": (r"prompt is too long", "prompt is too long"),
    "context_length_exceeded": (
        r"context.(length|window|size)|too many tokens",
        "maximum context length exceeded",
    ),
    "insufficient_quota": (r"insufficient_quota", "the quota is used up"),
    "rate_limit_exceeded": (r"rate.limit.(exceeded|reached|error)", "rate limit reached"),
    "invalid_api_key": (r"invalid_api_key", "the API key was not accepted"),
    "model_not_found": (r"model_not_found", "the model was not found"),
    "content_filter": (r"content_(filter|policy)", "the provider's content filter refused it"),
}
BROKEN = (aiohttp.ClientError, TimeoutError)


class Upstream:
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

    @staticmethod
    def headers(sent: Mapping[str, str], caller: Caller, path: str = "") -> CIMultiDict[str]:
        dropped = _NOT_FORWARDED if caller.brings_own_key else _NOT_FORWARDED_NOR_KEYS
        headers = CIMultiDict([pair for pair in sent.items() if pair[0].lower() not in dropped])
        headers["Accept-Encoding"] = "identity"
        headers.setdefault("Content-Type", "application/json")
        if caller.upstream_key:
            headers.update(_key_header(caller.upstream_key, path, sent))
        return headers

    async def send(self, method: str, path: str, headers: CIMultiDict[str], body: bytes | bytearray) -> Reply:
        """The caller must release the reply."""
        if self._routes and method == "POST" and path.partition("?")[0] in _ROUTED_PATHS:
            fields, model = _read_model(body)
            for route, key in self._routes:
                try:
                    name = route.upstream_name(model)
                except ValueError:
                    raise Refusal(400, "invalid_request", "That cannot be a model's name.") from None
                if name is None:
                    continue
                if route.provider:
                    return await translate.send(
                        route, name, key, path.partition("?")[0], fields, STALL_SECONDS
                    )
                renamed = encode(fields | {"model": name})
                same = name == model and hides_nothing(bytes(body), renamed)
                return await self._send_to(route.url or "", key, path, headers, body if same else renamed)
        if not self.url:
            raise Refusal(404, "model_not_found", "The policy has no route for this, and no upstream.")
        return await self.request(method, path, headers, body)

    async def request(
        self, method: str, path: str, headers: CIMultiDict[str], body: bytes | bytearray
    ) -> aiohttp.ClientResponse:
        """To `url`, whatever the routes."""
        return await self._request(method, self.url.rstrip("/") + path, headers, body)

    async def _send_to(
        self, base: str, key: str | None, path: str, sent: CIMultiDict[str], body: bytes | bytearray
    ) -> Reply:
        path, _, query = path.partition("?")
        query = "&".join(part for part in re.split("[&;]", query) if part.startswith(_ROUTED_QUERY))
        headers = CIMultiDict([pair for pair in sent.items() if pair[0].lower() in _ROUTED_HEADERS])
        headers.update(_key_header(key, path, sent) if key else {})
        reply = await self._request("POST", base.rstrip("/") + path + (query and f"?{query}"), headers, body)
        if reply.status < 300:
            return reply
        # Whoever reads the error does not know this key, and so could not take it out.
        return made_reply(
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


def _key_header(key: str, path: str, sent: Mapping[str, str]) -> dict[str, str]:
    """Servers that speak Anthropic's format differ on the header, so it is the one that the client chose."""
    anthropic = path.startswith("/messages") or "anthropic-version" in sent
    if anthropic and ("x-api-key" in sent or "authorization" not in sent):
        return {"x-api-key": key}
    return {"Authorization": f"Bearer {key}"}


def _read_model(body: bytes | bytearray) -> tuple[Json, str]:
    """A body that cannot be read is refused, since it may be meant for anyone but the main upstream."""
    try:
        fields = decode_fields(bytes(body))
        model = decode(fields.get("model", b"null"))
    except MALFORMED:
        raise Refusal(400, "invalid_request", "stegwarden cannot tell which model this is for.") from None
    return fields, model if type(model) is str else ""


async def read_all(reply: Reply) -> bytes:
    body = bytearray()
    deadline = time.monotonic() + HOLD_SECONDS
    try:
        while not reply.content.at_eof():
            body += await reply.content.readany()
            if len(body) > MAX_REPLY:
                raise Refusal(502, "reply_too_large", f"The upstream's reply is over {MAX_REPLY >> 20} MB.")
            if time.monotonic() > deadline:
                raise TimeoutError
    except BROKEN as error:
        raise broken(error) from error
    finally:
        reply.release()
    return bytes(body)


def broken(error: BaseException) -> Refusal:
    if isinstance(error, TimeoutError):
        return Refusal(504, "upstream_timeout", "The upstream did not answer in time.", retry=None)
    return Refusal(502, "upstream_unreachable", "The connection to the upstream failed.", retry=None)


def restate(status: int, text: str, headers: Mapping[str, str]) -> Refusal:
    """An upstream's error in fixed words, since its own may quote the model."""
    code = "upstream_error"
    reason = "`stegwarden log` shows its message"
    for known, (pattern, words) in _KNOWN_ERRORS.items():
        if re.search(pattern, text, re.IGNORECASE):
            code = known
            reason = words
            break
    status = status if 400 <= status < 600 else 502
    refusal = Refusal(status, code, f"The upstream answered {status}: {reason}.", retry=None)
    for name in ("Retry-After", "Retry-After-Ms", "X-Should-Retry"):
        if re.fullmatch(r"[0-9.]{1,10}|true|false", headers.get(name, "")):
            refusal.headers[name] = headers[name]
    return refusal


def redact(body: bytes, headers: Mapping[str, str]) -> bytes:
    for key in sent_keys(headers):
        body = body.replace(key.encode(errors="surrogateescape"), b"[key]") if len(key) > 3 else body
    return body
