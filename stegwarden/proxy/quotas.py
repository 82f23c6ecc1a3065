"""The caps on what clients may make the proxy hold: requests, bytes and time."""

import asyncio

from aiohttp import StreamReader, web

from stegwarden.models.fairness import FairQuota
from stegwarden.wire.errors import ApiError

MAX_BODY = 64 * 2**20
OPEN_REQUESTS = 4096
OPEN_BYTES = 2**30
"""Of their bodies."""
CLIENT_SECONDS = 120
"""How long a client may send nothing of its request, or take nothing of its reply."""


class RequestQuotas:
    """The caps on open requests and on the bytes of their bodies, shared fairly among accounts."""

    def __init__(self) -> None:
        self.requests = FairQuota(OPEN_REQUESTS)
        self.bytes = FairQuota(OPEN_BYTES)


class Reservation:
    """What one request holds of its account's quotas, until `release`."""

    def __init__(self, quotas: RequestQuotas, account: str) -> None:
        if not quotas.requests.take(account, 1):
            raise _busy()
        self._quotas = quotas
        self._account = account
        self._size = 0

    def release(self) -> None:
        self._quotas.requests.give_back(self._account, 1)
        self._quotas.bytes.give_back(self._account, self._size)

    async def read_body(self, request: web.BaseRequest) -> bytes:
        """aiohttp inflates a compressed body a chunk at a time, so the caps apply to its real size."""
        if (request.content_length or 0) > MAX_BODY:
            raise _too_large()
        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0  # The response proper has not begun.
        body = bytearray()
        try:
            while chunk := await _next_chunk(request.content):
                if self._size + len(chunk) > MAX_BODY:
                    raise _too_large()
                if not self._quotas.bytes.take(self._account, len(chunk)):
                    raise _busy()
                self._size += len(chunk)
                if not body and request.content.at_eof():
                    return chunk
                body += chunk
        except web.RequestPayloadError:
            raise ApiError(
                400,
                "invalid_request",
                "The request's body does not match its Content-Encoding. Correct one of them.",
            ) from None
        except TimeoutError:
            raise ApiError(
                408, "request_timeout", "The request's body stopped coming. Send it again.", retry=None
            ) from None
        return bytes(body)


async def _next_chunk(content: StreamReader) -> bytes:
    if content.is_eof():
        return content.read_nowait()
    async with asyncio.timeout(CLIENT_SECONDS):
        return await content.readany()


async def drop_stalled(server: web.Server) -> None:
    """Cut off the clients that have stopped reading. One sweep costs less than a timer for each write."""
    unsent: dict[asyncio.Transport, tuple[int, int]] = {}
    sweeps = 6
    while True:
        await asyncio.sleep(CLIENT_SECONDS / sweeps)
        before = unsent
        unsent = {}
        for transport in (connection.transport for connection in server.connections):
            if transport and (size := transport.get_write_buffer_size()):
                last, still = before.get(transport, (0, 0))
                unsent[transport] = size, still + 1 if size == last else 0
                if unsent[transport][1] >= sweeps:
                    transport.abort()


def _too_large() -> ApiError:
    return ApiError(413, "request_too_large", f"The request is over {MAX_BODY >> 20} MB. Send less.")


def _busy() -> ApiError:
    """Not a 429, on which some frameworks back off for many minutes."""
    refusal = ApiError(503, "overloaded", "This account has too many requests open. Try again.", retry=None)
    refusal.headers["Retry-After"] = "1"
    return refusal
