"""An upstream's response, whether it came from a socket or from litellm."""

from collections.abc import AsyncIterator, Mapping
from typing import Protocol

from multidict import CIMultiDict


class ResponseBody(Protocol):
    """The part of aiohttp's `StreamReader` that the proxy uses."""

    def is_eof(self) -> bool: ...

    def at_eof(self) -> bool: ...

    async def readany(self) -> bytes: ...

    def iter_any(self) -> AsyncIterator[bytes]: ...


class UpstreamResponse(Protocol):
    """The part of aiohttp's `ClientResponse` that the proxy uses."""

    @property
    def status(self) -> int: ...

    @property
    def content_type(self) -> str: ...

    @property
    def headers(self) -> Mapping[str, str]: ...

    @property
    def content(self) -> ResponseBody: ...

    def release(self) -> object: ...


class _LocalResponse:
    def __init__(
        self, status: int, kind: str, body: bytes | AsyncIterator[bytes], headers: Mapping[str, str]
    ):
        self.status = status
        self.content_type = kind
        self.content = self
        self.headers = CIMultiDict(headers)
        self.headers["Content-Type"] = kind
        self._whole = body if isinstance(body, bytes) else b""
        self._chunks: AsyncIterator[bytes] | None = None if isinstance(body, bytes) else body

    def is_eof(self) -> bool:
        return self._chunks is None

    def at_eof(self) -> bool:
        return self._chunks is None and not self._whole

    async def readany(self) -> bytes:
        chunk = self._whole if self._chunks is None else await anext(self._chunks, b"")
        if not chunk or self._chunks is None:
            self.release()
        return chunk

    async def iter_any(self) -> AsyncIterator[bytes]:
        while chunk := await self.readany():
            yield chunk

    def release(self) -> None:
        """The event loop closes a generator that nothing refers to."""
        self._whole = b""
        self._chunks = None


def local_response(
    status: int, kind: str, body: bytes | AsyncIterator[bytes], headers: Mapping[str, str] | None = None
) -> UpstreamResponse:
    """An empty chunk ends the body."""
    return _LocalResponse(status, kind, body, headers or {})
