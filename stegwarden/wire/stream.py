"""Reading and writing a streamed reply, one event at a time and with no I/O.

The two halves share nothing. The client's stream is written from what was decided, so neither the upstream's
chunk boundaries nor its repeated events can reach the client.
"""

import json
from abc import ABC, abstractmethod
from typing import Any

from stegwarden.wire.codec import Json, decode
from stegwarden.wire.errors import ApiError
from stegwarden.wire.sse import EventParser


class StreamReader(ABC):
    """Assembles the reply that an upstream's stream amounts to, wherever its bytes are cut."""

    def __init__(self) -> None:
        self._parser = EventParser()
        self.is_done = False
        """The stream has said that it is complete, so whatever follows is ignored."""

    def feed(self, chunk: bytes) -> None:
        """Raises UpstreamFailed if the stream reports an error."""
        for event in self._parser.feed(chunk):
            self.is_done |= event.data == b"[DONE]"
            if event.data and not self.is_done:
                self._read(_decode_event(event.data))

    def finish(self) -> Json:
        """The whole reply. Raises ValueError if the stream was cut short."""
        self.feed(b"\n\n")  # Some servers leave out the blank line after the last event.
        return self._reply()

    @abstractmethod
    def _read(self, event: Json) -> None: ...

    @abstractmethod
    def _reply(self) -> Json: ...


class StreamWriter(ABC):
    """Writes the client's stream: `start`, any number of `keep_alive`, and then `finish` or `fail`."""

    @abstractmethod
    def start(self) -> bytes: ...

    @abstractmethod
    def keep_alive(self) -> bytes:
        """An event that says nothing. Clients that time out between events do not count SSE comments."""

    @abstractmethod
    def finish(self, reply: Json) -> bytes: ...

    @abstractmethod
    def fail(self, error: ApiError) -> bytes: ...


def _decode_event(data: bytes) -> Any:
    try:
        return decode(data)
    except ValueError:  # An event may end between the halves of a surrogate pair.
        return json.loads(data.decode())
