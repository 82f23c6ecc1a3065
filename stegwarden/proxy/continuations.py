"""`previous_response_id` when enforcing. The provider would go on from the original, so the proxy keeps what
it delivered, and sends the whole conversation.

A record holds only what its request added to an earlier one. That goes for clients that send their whole
history each time too, whose records would otherwise grow with the square of its length.
"""

import math
from collections import OrderedDict

import msgspec
from blake3 import blake3
from msgspec import Raw, Struct

from stegwarden.pipeline.pipeline import Pipeline
from stegwarden.proxy.wire.call import Call, Json, Refusal, encode
from stegwarden.proxy.wire.responses import Responses

MAX_BYTES = 64 * 2**20
LOOK_BACK = 32
"""How many items a request may add, and still be seen to extend an earlier one."""
CLOCK_SKEW = 60
REMEMBERED = 10_000
SHARE_SECONDS = 3600
"""A record is lost with the oldest one that it rests on, so none that is older is shared."""


class _Record(Struct):
    at: float
    parent: str | None
    follows_output: bool
    """False where it takes only the parent's input."""
    input: list[Raw]
    output: list[Raw]


_decode = msgspec.json.Decoder(_Record).decode


class Pending(Struct):
    """A request whose reply is to be kept."""

    previous: str | None
    items: list[Raw]
    stored: bool


class Continuations:
    def __init__(self, pipeline: Pipeline) -> None:
        self._store = pipeline.store
        self._clock = pipeline.clock
        self._share_seconds = min(SHARE_SECONDS, pipeline.policy.retention.days * 86_400 / 10)
        self._inputs: OrderedDict[bytes, tuple[str, float]] = OrderedDict()
        """By the hash of a whole input: its record, and when the oldest that it rests on was written."""

    def resume(self, call: Call, dialect: Responses) -> Pending:
        """Put the conversation so far ahead of the call's input."""
        previous = call.get("previous_response_id") or None
        items = dialect.history(call)[1:]
        if previous:
            call.set("input", self._conversation(call.agent, previous) + items)
            del call.fields["previous_response_id"]
        return Pending(previous, items, call.get("store") is not False)

    def _conversation(self, agent: str, id_: str) -> list[Raw]:
        parts: list[list[Raw]] = []
        place: str | None = id_
        with_output = True
        size = 0
        until = math.inf
        while place:
            found = self._store.handle(_key(agent, place))
            record = _decode(found[1]) if found else None
            # Another agent's id is one that never was. A parent newer than its child has a lost one's id.
            if not found or not record or record.at > until:
                message = "stegwarden has no such response for this agent. Send the whole conversation."
                raise Refusal(400, "previous_response_not_found", message)
            if (size := size + len(found[1])) > MAX_BYTES:
                raise Refusal(413, "request_too_large", f"The conversation is over {MAX_BYTES >> 20} MB.")
            parts.append(record.input + record.output * with_output)
            place = record.parent
            with_output = record.follows_output
            until = record.at + CLOCK_SKEW
        return [item for part in reversed(parts) for item in part]

    def keep(self, call: Call, pending: Pending, reply: Json) -> None:
        """The caller must await `store.durable()` before it delivers the reply."""
        if pending.previous:
            reply["previous_response_id"] = pending.previous
        if not pending.stored:
            return
        id_ = reply.get("id")
        if (
            not id_ or type(id_) is not str or self._store.handle(_key(call.agent, id_))
        ):  # Servers repeat ids.
            id_ = reply["id"] = f"resp_{call.id}"
        parent = pending.previous
        items = pending.items
        if not parent:
            parent, items = self._share(call.agent, id_, items)
        output = [Raw(encode(item)) for item in reply["output"]]
        record = _Record(self._clock(), parent, bool(pending.previous), items, output)
        self._store.keep_handle(record.at, _key(call.agent, id_), call.agent, encode(record).decode())

    def _share(self, agent: str, id_: str, items: list[Raw]) -> tuple[str | None, list[Raw]]:
        """A recent record whose whole input begins this one, and the items after that."""
        start = max(0, len(items) - LOOK_BACK)
        running = blake3(b"\0".join([agent.encode(), *items[:start], b""]))
        keys = [running.update(b"%b\0" % item).digest() for item in items[start:]]
        now = self._clock()
        parent = None
        since = now
        rest = items
        for count, key in reversed(list(enumerate(keys, start + 1))):
            if known := self._inputs.get(key):
                if now - known[1] < self._share_seconds and self._store.handle(_key(agent, known[0])):
                    (parent, since) = known
                    rest = items[count:]
                break
        if keys:
            self._inputs[keys[-1]] = id_, since
            if len(self._inputs) > REMEMBERED:
                self._inputs.popitem(last=False)
        return parent, rest


def _key(agent: str, id_: str) -> str:
    return f"response\n{agent}\n{id_}"
