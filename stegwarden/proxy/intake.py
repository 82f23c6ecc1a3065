"""Letting a request in, and reading its body, within its account's share of what the proxy will hold."""

import asyncio

from aiohttp import StreamReader, web

from stegwarden.models.fairness import FairQuota
from stegwarden.proxy.wire.call import Refusal

OPEN_REQUESTS = 4096
OPEN_BYTES = 2**30
"""Of their bodies."""
CLIENT_SECONDS = 120
"""How long a client may send nothing of its request, or take nothing of its reply."""


class Intake:
    def __init__(self) -> None:
        self.requests = FairQuota(OPEN_REQUESTS)
        self.bytes = FairQuota(OPEN_BYTES)


class Stay:
    """What one request holds, until `end`."""

    def __init__(self, intake: Intake, account: str) -> None:
        if not intake.requests.take(account, 1):
            raise _busy()
        self._intake = intake
        self._account = account
        self._size = 0

    def end(self) -> None:
        self._intake.requests.give_back(self._account, 1)
        self._intake.bytes.give_back(self._account, self._size)

    async def read(self, request: web.BaseRequest, most: int) -> bytes:
        """aiohttp inflates a compressed body a chunk at a time, as it is read."""
        if (request.content_length or 0) > most:
            raise _too_large(most)
        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0  # The response proper has not begun.
        body = bytearray()
        try:
            while chunk := await _next_chunk(request.content):
                if self._size + len(chunk) > most:
                    raise _too_large(most)
                if not self._intake.bytes.take(self._account, len(chunk)):
                    raise _busy()
                self._size += len(chunk)
                if not body and request.content.at_eof():
                    return chunk
                body += chunk
        except web.RequestPayloadError:
            raise Refusal(400, "invalid_request", "The request's body cannot be decoded.") from None
        except TimeoutError:
            raise Refusal(408, "request_timeout", "The request's body stopped coming.", retry=None) from None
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


def _too_large(most: int) -> Refusal:
    return Refusal(413, "request_too_large", f"The request is over {most >> 20} MB.")


def _busy() -> Refusal:
    """Not a 429, on which some frameworks back off for many minutes."""
    refusal = Refusal(503, "overloaded", "This account has too many requests open. Try again.", retry=None)
    refusal.headers["Retry-After"] = "1"
    return refusal
