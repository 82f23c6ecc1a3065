"""Server-sent events."""

from msgspec import Struct

from stegwarden.wire.codec import Json, encode

CONTENT_TYPE = "text/event-stream"
_BOM = b"\xef\xbb\xbf"
_FIELDS = (b"event", b"id", b"retry")


class Event(Struct, frozen=True, gc=False):
    """One event. A field that was not sent is empty."""

    data: bytes = b""
    name: bytes = b""
    id: bytes = b""
    retry: bytes = b""

    def frame(self) -> bytes:
        """The event as it is sent. Its data must be one line."""
        fields = zip(_FIELDS, (self.name, self.id, self.retry), strict=True)
        return b"".join(b"%b: %b\n" % field for field in fields if field[1]) + b"data: %b\n\n" % self.data


class EventParser:
    """Parses a stream as its chunks arrive. Where the chunks are cut makes no difference."""

    def __init__(self) -> None:
        self._partial_line = bytearray()
        self._after_return = False
        self._data: list[bytes] = []
        self._fields: dict[bytes, bytes] = {}

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that this chunk completes. Comments and unknown fields are left out."""
        events = []
        for line in self._lines(chunk):
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif line:
                field, _, value = line.removeprefix(_BOM).partition(b":")
                if field == b"data":
                    self._data.append(value.removeprefix(b" "))
                elif field in _FIELDS:
                    self._fields[field] = value.removeprefix(b" ")
            elif self._data or self._fields:
                data = b"\n".join(self._data).strip()
                fields = [self._fields.pop(key, b"") for key in _FIELDS] if self._fields else ()
                events.append(Event(data, *fields))
                self._data.clear()
        return events

    def _lines(self, chunk: bytes) -> list[bytes]:
        rest = chunk.removeprefix(b"\n") if self._after_return else chunk
        self._after_return = chunk.endswith(b"\r") if chunk else self._after_return
        lines = rest.splitlines()
        unfinished = lines.pop() if lines and not rest.endswith((b"\r", b"\n")) else b""
        if lines and self._partial_line:
            lines[0] = bytes(self._partial_line + lines[0])
            self._partial_line.clear()
        self._partial_line += unfinished
        return lines


def named(event: Json) -> bytes:
    """An event that is named by its `type`, as it is sent."""
    return b"event: %b\ndata: %b\n\n" % (event["type"].encode(), encode(event))
