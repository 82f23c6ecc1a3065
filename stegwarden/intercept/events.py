"""Server-sent events, one at a time. A peer's stream may never end, so it cannot be parsed whole."""

from collections.abc import Iterator

from msgspec import Struct

_BOM = b"\xef\xbb\xbf"


class Event(Struct, frozen=True):
    data: bytes = b""
    name: bytes = b""
    id: bytes = b""
    retry: bytes = b""

    def frame(self) -> bytes:
        """The data is one line."""
        fields = ((b"event", self.name), (b"id", self.id), (b"retry", self.retry))
        return b"".join(b"%b: %b\n" % field for field in fields if field[1]) + b"data: %b\n\n" % self.data


class Events:
    def __init__(self) -> None:
        self._line = bytearray()
        self._after_return = False
        self._data: list[bytes] = []
        self._fields: dict[bytes, bytes] = {}

    def feed(self, chunk: bytes) -> Iterator[Event]:
        """The events that this chunk completes. Comments and unknown fields are left out."""
        rest = chunk.removeprefix(b"\n") if self._after_return else chunk
        self._after_return = chunk.endswith(b"\r")
        for piece in rest.splitlines(keepends=True):
            self._line += piece
            if piece.endswith((b"\r", b"\n")):
                line = bytes(self._line).rstrip(b"\r\n").removeprefix(_BOM)
                self._line = bytearray()
                field, _, value = line.partition(b":")
                if field == b"data":
                    self._data.append(value.removeprefix(b" "))
                elif field in (b"event", b"id", b"retry"):
                    self._fields[field] = value.removeprefix(b" ")
                elif not line and (self._data or self._fields):
                    named = (self._fields.get(key, b"") for key in (b"event", b"id", b"retry"))
                    yield Event(b"\n".join(self._data).strip(), *named)
                    self._data = []
                    self._fields = {}
