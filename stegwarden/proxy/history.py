"""Inspecting requests. Each item of a conversation is inspected once, and its outcome remembered.

An outcome holds under one policy. Under the next, text that the model has already read meets the new rule's
action, but is not charged or logged again. Text that was withheld was never read, so it is new.

Replicas tell each other which items they have inspected, and what they withheld. The rest of an outcome
depends on the text and the policy alone, so each works that out for itself.
"""

import re
from typing import Any

from blake3 import blake3
from msgspec import Raw, Struct, json, structs

from stegwarden.messages import Message
from stegwarden.pipeline.draft import Draft
from stegwarden.pipeline.pipeline import Pipeline
from stegwarden.proxy.identity import Caller
from stegwarden.proxy.metrics import Metrics
from stegwarden.proxy.wire.call import Call, Refusal, decode, encode, hides_nothing
from stegwarden.proxy.wire.dialect import Dialect
from stegwarden.proxy.wire.items import Item
from stegwarden.proxy.wire.turn import Turn
from stegwarden.state.fingerprints import Receipt
from stegwarden.state.tables import Shared

RECENT = (3, 16)
"""How far back to look for a known item, before looking everywhere. Most requests add two items."""
GENERATION_BYTES = 12 * 2**20
ENTRY_BYTES = 250
_SPELLING = re.compile(r"[^A-Za-z0-9]+")


class Peer(Struct, frozen=True, gc=False):
    """Another agent's message that the caller has not yet answered."""

    index: int
    sender: str
    text: str


class _Edit(Struct, frozen=True, gc=False):
    index: int
    data: bytes | None
    """None drops the item."""
    withheld: tuple[int, ...]
    """Which of its messages."""


class _Place(Struct, frozen=True):
    """What is known of a conversation up to and including one of its items."""

    policy: str
    edit: _Edit | None = None
    peer: Peer | None = None
    orphaned: bool = False
    """A reasoning item was dropped, so the provider would refuse the ids of the items that go with it."""
    earlier: "_Place | None" = None
    """The last place before this one that has an edit."""


class Memory:
    """The places seen last, by a hash of all that leads up to them."""

    def __init__(self) -> None:
        self._young: dict[bytes, _Place] = {}
        self._old: dict[bytes, _Place] = {}
        self.size = 0

    def known(self, items: list[Raw], agent: str) -> tuple[_Place | None, list[bytes]]:
        """The end of the longest known beginning, its key, and a key for each item after it."""
        for start in dict.fromkeys(max(0, len(items) - back) for back in (*RECENT, len(items))):
            running = blake3(b"\0".join([agent.encode(), *items[:start], b""]))
            keys = []
            for item in items[start:]:
                keys.append(running.update(b"%b\0" % item).digest())
            for index in reversed(range(len(keys))):
                if place := self._young.get(keys[index]) or self._old.get(keys[index]):
                    return self._young.setdefault(keys[index], place), keys[index:]
        return None, keys

    def learn(self, key: bytes, place: _Place) -> None:
        self._young[key] = place
        self.size += ENTRY_BYTES
        if self.size > GENERATION_BYTES:
            self._young, self._old, self.size = {}, self._young, 0


class History:
    def __init__(self, pipeline: Pipeline, metrics: Metrics) -> None:
        self._pipeline = pipeline
        self._metrics = metrics
        self._start = _Place(pipeline.hash)
        self.memory = Memory()

    async def inspect(self, call: Call, dialect: Dialect, caller: Caller) -> Peer | None:
        """Bring the call's history into the form in which it may go upstream."""
        items = dialect.history(call)
        place, fresh = self.memory.known(items, caller.agent)
        learnt = []
        if place is None:
            place = self._start
        else:
            key = fresh.pop(0)
            if place.policy != self._start.policy:
                place = self._review(place, items[: len(items) - len(fresh)], call, caller)
                learnt.append((key, place))
        shared = self._pipeline.store.shared
        first = len(items) - len(fresh)
        elsewhere = _inspected(shared, fresh) if shared else {}
        for index, key in enumerate(fresh, first):
            place = self._advance(place, index, items[index], call, caller, elsewhere.get(key))
            learnt.append((key, place))
        if shared and fresh:  # Last, so that an item is not known to be inspected before it is logged.
            for index, (key, known) in enumerate(learnt[-len(fresh) :], first):
                if key not in elsewhere:
                    self._share(key, known, index, caller)
        await self._pipeline.store.durable(records=False)
        for key, known in learnt:
            self.memory.learn(key, known)

        peer = place.peer
        if edits := _edits(place):
            kept: list[Any] = list(items)
            for edit in edits:
                kept[edit.index] = edit.data and Raw(edit.data)
            dialect.set_history(call, [item for item in kept if item is not None])
            if peer:
                dropped = sum(edit.data is None and edit.index < peer.index for edit in edits)
                peer = Peer(peer.index - dropped, peer.sender, peer.text)
        return peer

    def _share(self, key: bytes, place: _Place, index: int, caller: Caller) -> None:
        withheld = place.edit.withheld if place.edit and place.edit.index == index else ()
        now = self._pipeline.clock()
        self._pipeline.store.keep_handle(now, _handle_of(key), caller.agent, json.encode(withheld).decode())

    def _review(self, former: _Place, items: list[Raw], call: Call, caller: Caller) -> _Place:
        """The place that the items lead to, given the one that they led to under another policy."""
        withheld = {edit.index: edit.withheld for edit in _edits(former)}
        place = self._start
        for index, raw in enumerate(items):
            place = self._advance(place, index, raw, call, caller, withheld.get(index, ()))
        return structs.replace(place, peer=former.peer)

    def _advance(
        self,
        place: _Place,
        index: int,
        raw: Raw,
        call: Call,
        caller: Caller,
        unread: tuple[int, ...] | None,
    ) -> _Place:
        """`unread` is given for an item that has been inspected before, and holds what was withheld then."""
        value = decode(raw)
        plain = hides_nothing(raw, encode(value))
        item = Item(value, caller.agent)
        peer = place.peer
        if item.is_reference:
            if self._pipeline.enforcing:
                raise kept_by_provider("item_reference")
            item.uninspected.append("provider_state")
        delivered: list[str | None] = []
        for message in item.messages():
            if unread is not None and len(delivered) not in unread and (outcome := self._recall(message)):
                text, receipts = outcome
            else:
                decision, receipts = self._pipeline.admit(message, caller.account, call.id)
                self._metrics.count(decision)
                text = decision.delivered
            delivered.append(text)
            for receipt in receipts:
                if receipt.own and item.is_reply:
                    peer = None
                elif receipt.sender and not receipt.own:
                    peer = Peer(index, receipt.sender, receipt.text.strip())
                    self.memory.size += len(peer.text)
        changed = item.put(delivered) or not plain
        changed |= self._unseal(item, call)
        for reason in item.uninspected if unread is None else ():
            self._metrics.uninspected(reason).inc()

        orphaned = (place.orphaned and item.is_reply and item.kind != "reasoning") or not item.top
        if orphaned and item.top:
            changed |= value.pop("id", None) is not None
        earlier = place if place.edit else place.earlier
        if not changed or not self._pipeline.enforcing:
            same = peer is place.peer and orphaned == place.orphaned
            return place if same else _Place(place.policy, None, peer, orphaned, earlier)
        data = encode(item.top[0]) if item.top else None
        self.memory.size += len(data or b"")
        withheld = tuple(number for number, text in enumerate(delivered) if text is None)
        return _Place(place.policy, _Edit(index, data, withheld), peer, orphaned, earlier)

    def _recall(self, message: Message) -> tuple[str | None, list[Receipt]] | None:
        """What becomes of a message that the model has read already, or None if a rule now blocks it."""
        pipeline = self._pipeline
        draft = Draft.begin(message, pipeline.policy.rule_for(message, "inbound"), None)
        if draft.action == "block":
            return None
        text = draft.text if pipeline.enforcing else message.text
        return text, pipeline.fingerprints.receive(text, message.agent, False, counted=True)[0]

    def _unseal(self, item: Item, call: Call) -> bool:
        """Give an author back what was only ever meant for it, and keep that from anyone else."""
        store = self._pipeline.store
        changed = False
        for holder, key in item.call_ids:
            owner, original = store.handle(holder[key]) or (None, "")
            if owner == call.agent:
                holder[key] = original
                changed = True
        for blob, container, member in item.sealed:
            owner, _ = next(filter(None, map(store.handle, _opaque_keys(blob))), None) or (None, "")
            if self._pipeline.enforcing and owner != call.agent and (owner or call.checked_only):
                item.drop(container, member)
                changed = True
            else:
                item.uninspected.append("opaque_reasoning")
        if item.is_hollow or item.is_emptied:
            item.top.clear()
        return changed or not item.top


def _handle_of(key: bytes) -> str:
    return f"place {key[:16].hex()}"


def _inspected(shared: Shared, keys: list[bytes]) -> dict[bytes, tuple[int, ...]]:
    """For each place that some replica has inspected, what it withheld there."""
    found = zip(keys, shared.handles(list(map(_handle_of, keys))), strict=True)
    return {key: json.decode(kept[1], type=tuple[int, ...]) for key, kept in found if kept}


def _edits(place: _Place | None) -> list[_Edit]:
    edits = []
    while place:
        if place.edit:
            edits.append(place.edit)
        place = place.earlier
    return edits


def _opaque_keys(blob: str) -> list[str]:
    """One for the blob, and one that its other spellings share.

    Base64 decoders forgive padding, line breaks, either alphabet, and spare bits in the last character.
    """
    return [blake3(text.encode()).hexdigest() for text in (blob, "~" + _SPELLING.sub("", blob)[:-1])]


def claim_opaque(pipeline: Pipeline, turn: Turn) -> None:
    """Record whose encrypted and signed reasoning this is."""
    for blob in turn.opaque:
        for key in _opaque_keys(blob):
            pipeline.store.keep_handle(pipeline.clock(), key, turn.agent)


def kept_by_provider(field: str) -> Refusal:
    return Refusal(
        400,
        "unsupported_by_policy",
        f"stegwarden refuses `{field}`, since it cannot inspect that. Send the whole conversation, as text.",
    )
