"""Reading and writing a streamed reply, with no I/O.

The client's stream is a function of the decided reply alone, so neither the upstream's chunk boundaries nor
its repeated events can reach the client. A writer lists the events of a whole reply as steps. Given only the
beginning of a reply, it lists the first of those same steps. So when a piece is sent makes no difference to
what is sent.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from msgspec import Struct

from stegwarden.canonical.pieces import BOUNDARY
from stegwarden.wire.codec import Json, decode
from stegwarden.wire.errors import ApiError
from stegwarden.wire.reasoning import TAG
from stegwarden.wire.sse import EventParser

GROWTH = 128
"""A piece is at least this fraction of the text before it, which keeps the work on a long reply linear."""
PENDING_SIGNATURE = "stegwarden.pending"
"""Stands for the signature of reasoning that is still being written, and may turn out to be signed."""
_PIECE_END = re.compile(rf"{BOUNDARY.pattern}|\S(?=(?i:{TAG.pattern}))")
"""Cleaning may remove the space or the line break before a reasoning tag, so a piece ends there too."""
_MAY_END_PIECE = re.compile(r"\n|[.!?] |[。！？].").search


class Beginning(Struct, frozen=True):
    """The reasoning and text that a stream has opened with so far, in the shape of a whole reply."""

    reply: Json
    is_open: bool
    """Its last text may go on. It is false once a tool call has begun."""


class StreamReader(ABC):
    """Assembles the reply that an upstream's stream amounts to, wherever its bytes are cut."""

    def __init__(self) -> None:
        self._parser = EventParser()
        self.is_done = False
        """The stream has said that it is complete, so whatever follows is ignored."""
        self._last_character = ""
        self._size = 0
        self._size_shown = 0
        self._has_news = False

    def feed(self, chunk: bytes) -> None:
        """Raises UpstreamFailed if the stream reports an error."""
        for event in self._parser.feed(chunk):
            self.is_done |= event.data == b"[DONE]"
            if event.data and not self.is_done:
                self._read(_decode_event(event.data))

    def beginning(self) -> Beginning | None:
        """None unless another sentence or line may be complete since this was last called."""
        if not self._has_news or (self._size - self._size_shown) * GROWTH < self._size_shown:
            return None
        self._has_news = False
        self._size_shown = self._size
        return self._beginning()

    def finish(self) -> Json:
        """The whole reply. Raises ValueError if the stream was cut short."""
        self.feed(b"\n\n")  # Some servers leave out the blank line after the last event.
        return self._reply()

    def _note_text(self, text: Any) -> None:
        if type(text) is str and text:
            self._has_news = self._has_news or bool(_MAY_END_PIECE(self._last_character + text))
            self._last_character = text[-1]
            self._size += len(text)

    def _note_end_of_text(self) -> None:
        if self._last_character:
            self._has_news = True
            self._size_shown = 0
            self._last_character = ""

    @abstractmethod
    def _read(self, event: Json) -> None: ...

    @abstractmethod
    def _beginning(self) -> Beginning | None:
        """Its last part must have some text. None if later events could still rearrange it."""

    @abstractmethod
    def _reply(self) -> Json: ...


class Step(Struct, frozen=True):
    """One event of a stream or, with `text`, one event for each piece of that text."""

    key: Hashable
    """Names the step, whichever beginning of the reply it is listed for."""
    event: Json | Callable[[str], Json]
    text: str = ""
    is_open: bool = False
    """The text ends at the end of a sentence or a line, and may go on."""


class Diverged(Exception):
    """A reply does not go on from what the client has been sent of it."""


class StreamWriter(ABC):
    """Writes the client's stream: `start`, any `advance` and `keep_alive`, and then `finish` or `fail`."""

    keeps_order = True
    """Whether it is an error for a step to grow, or to appear, after a later one has been sent."""

    def __init__(self) -> None:
        self._sent: dict[Hashable, str] = {}

    @property
    def has_sent_reply(self) -> bool:
        """Whether the client has any part of the reply."""
        return bool(self._sent)

    @abstractmethod
    def start(self) -> bytes: ...

    @abstractmethod
    def keep_alive(self) -> bytes:
        """An event that says nothing. Clients that time out between events do not count SSE comments."""

    def advance(self, beginning: Beginning) -> bytes:
        """The events for what is new in a beginning that has been decided. Raises Diverged."""
        return self._write(self._content(beginning.reply, beginning.is_open))

    def finish(self, reply: Json) -> bytes:
        """All the remaining events. Raises Diverged."""
        return self._write([*self._content(reply, is_open=False), *self._ending(reply)])

    @abstractmethod
    def fail(self, error: ApiError) -> bytes: ...

    @abstractmethod
    def _content(self, reply: Json, is_open: bool) -> Iterator[Step]:
        """With `is_open`, the steps stop inside the reply's last text."""

    @abstractmethod
    def _ending(self, reply: Json) -> Iterator[Step]: ...

    @abstractmethod
    def _frame(self, event: Json) -> bytes: ...

    def _write(self, steps: Iterable[Step]) -> bytes:
        events: list[Json] = []
        sent: dict[Hashable, str] = {}
        for step in steps:
            before = self._sent.get(step.key)
            if before is not None and (not step.text.startswith(before) or (events and self.keeps_order)):
                raise Diverged
            if not callable(step.event):
                events += [step.event] if before is None else []
                sent[step.key] = ""
                continue
            start = len(before or "")
            for end in _piece_ends(step.text, start, step.is_open) if before != step.text else ():
                events.append(step.event(step.text[start:end]))
                start = end
            if start or not step.is_open:
                sent[step.key] = step.text[:start]
        if self._sent.keys() - sent.keys():
            raise Diverged
        self._sent = sent
        return b"".join(map(self._frame, events))


def _piece_ends(text: str, start: int, is_open: bool) -> Iterator[int]:
    """Where the pieces after `start` end. That does not depend on how much of the text is known."""
    for found in _PIECE_END.finditer(text + "\n" if is_open else text, start):
        if (found.end() - start) * GROWTH >= start:
            yield (start := found.end())
    if not is_open and (start < len(text) or not text):
        yield len(text)


def _decode_event(data: bytes) -> Any:
    try:
        return decode(data)
    except ValueError:  # An event may end between the halves of a surrogate pair.
        return json.loads(data.decode())
