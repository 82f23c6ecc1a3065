"""`previous_response_id` when enforcing. The provider would go on from the original, so the proxy keeps what
it delivered, and sends the whole conversation.

A record holds only what its request added to an earlier one. That goes for clients that send their whole
history each time too, whose records would otherwise grow with the square of its length.
"""

import math
from collections.abc import Callable
from functools import partial

from blake3 import blake3
from cachetools import FIFOCache
from msgspec import Raw, Struct

from stegwarden.pipeline.pipeline import Pipeline
from stegwarden.proxy.inspection.references import keep_items, make_ids_unique
from stegwarden.state.records import RecordType
from stegwarden.state.store import NewRecord
from stegwarden.wire.call import ModelCall
from stegwarden.wire.codec import Json, encode
from stegwarden.wire.errors import ApiError
from stegwarden.wire.format import Continuation, WireFormat

MAX_BYTES = 64 * 2**20
LOOK_BACK = 32
"""How many items a request may add, and still be seen to extend an earlier one."""
CLOCK_SKEW = 60
REMEMBERED = 10_000
SHARE_SECONDS = 3600
"""A record is lost with the oldest one that it rests on, so none that is older is shared."""


class _StoredReply(Struct):
    at: float
    parent: str | None
    follows_output: bool
    """False where it takes only the parent's input."""
    input: list[Raw]
    output: list[Raw]


_RECORDS = RecordType("response\n", _StoredReply)


class Remembering(Struct, frozen=True):
    """What is done with a reply so that a later request can continue from it."""

    name_items: Callable[[Json], None]
    """Gives the items of a reply, or of its beginning, the ids under which they will be kept."""
    records: Callable[[Json], list[NewRecord]]
    """Given the whole reply as it is delivered, returns what is to be stored."""


class ConversationStore:
    """Keeps delivered conversations, for requests that name an earlier reply in place of their history."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._store = pipeline.store
        self._clock = pipeline.clock
        self._share_seconds = min(SHARE_SECONDS, pipeline.policy.retention.days * 86_400 / 10)
        self._inputs: FIFOCache[bytes, tuple[str, float]] = FIFOCache(REMEMBERED)
        """By the hash of a whole input: its record, and when the oldest that it rests on was written."""

    def resume(self, call: ModelCall, wire_format: WireFormat, owner: str) -> Remembering | None:
        """Put the conversation so far into the call. None in a format that has no stored conversations."""
        if not (continuation := wire_format.continuation(call)):
            return None
        if continuation.previous:
            continuation.resume(self._conversation(owner, continuation.previous))
        name_items = partial(self._name_items, owner, continuation, call.id)
        return Remembering(name_items, partial(self._remember, owner, continuation))

    def _name_items(self, owner: str, continuation: Continuation, request: str, reply: Json) -> None:
        if continuation.stored:
            make_ids_unique(self._store, continuation.output(reply), owner, request)

    def _conversation(self, owner: str, id_: str) -> list[Raw]:
        parts: list[list[Raw]] = []
        place: str | None = id_
        with_output = True
        size = 0
        until = math.inf
        while place:
            found = _RECORDS.get(self._store, _key(owner, place))
            record = found.value if found else None
            # A parent that is newer than its child is another response, which reused a lost one's id.
            if not record or record.at > until:
                message = (
                    "stegwarden has no such response for this agent and API key. Send the whole conversation."
                )
                raise ApiError(400, "previous_response_not_found", message)
            if (size := size + sum(map(len, record.input + record.output))) > MAX_BYTES:
                raise ApiError(
                    413,
                    "request_too_large",
                    f"The conversation is over {MAX_BYTES >> 20} MB. Start a new one.",
                )
            parts.append(record.input + record.output * with_output)
            place = record.parent
            with_output = record.follows_output
            until = record.at + CLOCK_SKEW
        return [item for part in reversed(parts) for item in part]

    def _remember(self, owner: str, continuation: Continuation, reply: Json) -> list[NewRecord]:
        id_ = continuation.link(reply)
        if not continuation.stored:
            return []
        if not id_ or _RECORDS.exists(self._store, _key(owner, id_)):  # Servers repeat ids.
            id_ = continuation.rename(reply)
        referable = keep_items(continuation.output(reply), owner)
        output = [Raw(encode(item)) for item in continuation.output(reply)]
        parent = continuation.previous
        items = continuation.items
        if not parent:
            parent, items = self._share(owner, id_, items)
        record = _StoredReply(self._clock(), parent, bool(continuation.previous), items, output)
        return [_RECORDS.new(_key(owner, id_), record, owner), *referable]

    def _share(self, owner: str, id_: str, items: list[Raw]) -> tuple[str | None, list[Raw]]:
        """A recent record whose whole input begins this one, and the items after that."""
        start = max(0, len(items) - LOOK_BACK)
        running = blake3(b"\0".join([owner.encode(), *items[:start], b""]))
        keys = [running.update(b"%b\0" % item).digest() for item in items[start:]]
        now = self._clock()
        parent = None
        since = now
        rest = items
        for count, key in reversed(list(enumerate(keys, start + 1))):
            if known := self._inputs.get(key):
                if now - known[1] < self._share_seconds and _RECORDS.exists(
                    self._store, _key(owner, known[0])
                ):
                    (parent, since) = known
                    rest = items[count:]
                break
        if keys:
            self._inputs[keys[-1]] = id_, since
        return parent, rest


def _key(owner: str, id_: str) -> str:
    return f"{owner}\n{id_}"
