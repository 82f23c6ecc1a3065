"""Inspecting requests. Each item of a conversation is inspected once, and its outcome remembered.

An outcome holds under one policy. Under the next, text that the model has already read meets the new rule's
action, but is not charged or logged again. Text that was withheld was never read, so it is new.

Clients spell old items anew, as when they move a `cache_control` mark. Such an item is edited again, but its
text is known to have been read at that place in the conversation, so it is not charged or logged again.

Replicas tell each other which items they have inspected, and what they withheld. The rest of an outcome
depends on the text and the policy alone, so each works that out for itself.
"""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any

from blake3 import blake3
from cachetools import FIFOCache, LRUCache
from msgspec import Raw, Struct, structs

from stegwarden.gap.live.sample import PeerMessage
from stegwarden.messages import Message
from stegwarden.pipeline.draft import Draft
from stegwarden.pipeline.pipeline import DecideInbound, Pipeline
from stegwarden.proxy.identity import Caller
from stegwarden.proxy.inspection.ownership import restore_own
from stegwarden.proxy.inspection.references import find_item
from stegwarden.state.fingerprints import Receipt
from stegwarden.state.records import RecordType
from stegwarden.state.store import NewRecord
from stegwarden.telemetry.metrics import Metrics
from stegwarden.wire.call import ModelCall
from stegwarden.wire.codec import decode, encode, hides_nothing
from stegwarden.wire.errors import TooLarge
from stegwarden.wire.format import WireFormat
from stegwarden.wire.history import HistoryItem

RECENT = (3, 16)
"""How far back to look for a known item, before looking everywhere. Most requests add two items."""
CACHE_BYTES = 24 * 2**20
ENTRY_BYTES = 350
RECENT_ITEMS = 30_000
MAX_TOOL_ITEMS = 1000
_CACHE_KEYS = frozenset(("cache_control", "prompt_cache_breakpoint"))
_CACHE_MARK = re.compile(rb',?"(?:%b)":\{[^{}]*\}' % "|".join(_CACHE_KEYS).encode())
_INSPECTED = RecordType("place ", tuple[int, ...])
"""Tells other replicas that an item has been inspected, and which of its messages were withheld."""


class _Edit(Struct, frozen=True, gc=False):
    """What goes upstream in place of one item."""

    index: int
    data: bytes | None
    """None drops the item."""
    withheld: tuple[int, ...]
    """Which of its messages."""


class _Checkpoint(Struct, frozen=True):
    """What is known of a conversation up to and including one of its items."""

    policy: str
    edit: _Edit | None = None
    peer: PeerMessage | None = None
    lost_reasoning: bool = False
    """Reasoning was dropped, and the items that come next may depend on it."""
    earlier: "_Checkpoint | None" = None
    """The last checkpoint before this one that has an edit."""
    size: int = 0
    """The bytes of text that this one adds to the cache."""
    tools: tuple[bytes, ...] = ()
    """Those that the items so far have added, as a JSON array for each such item."""


class _Request(Struct, frozen=True):
    call: ModelCall
    wire_format: WireFormat
    caller: Caller
    decide: DecideInbound


_Known = tuple[_Checkpoint, str]
"""A checkpoint and, if it was needed, its text key: a hash of the texts up to it, however they were spelt."""


class _Parsed(Struct, gc=False):
    item: HistoryItem
    is_plain: bool
    """Its bytes say no more than its fields do, so they can go upstream if nothing in it changes."""
    is_marked: bool = False
    """It has a mark for the provider's cache, which the client will move to a later item."""


class HistoryCache:
    """The checkpoints that were used last, each under a hash of all the items that lead up to it."""

    def __init__(self) -> None:
        self.checkpoints: LRUCache[str, _Known] = LRUCache(
            CACHE_BYTES, lambda known: min(CACHE_BYTES, ENTRY_BYTES + known[0].size)
        )
        self.withheld: FIFOCache[str, tuple[int, ...]] = FIFOCache(RECENT_ITEMS)
        """By the text key of each item that was read lately: which of its messages were withheld."""

    def longest_known(self, items: list[Raw], owner: str) -> tuple[_Known | None, list[str]]:
        """The end of the longest known beginning, its key, and a key for each item after it."""
        for start in dict.fromkeys(max(0, len(items) - back) for back in (*RECENT, len(items))):
            running = blake3(b"\0".join([owner.encode(), *items[:start], b""]))
            keys = [running.update(b"%b\0" % item).hexdigest(16) for item in items[start:]]
            for index in reversed(range(len(keys))):
                if keys[index] in self.checkpoints:
                    return self.checkpoints[keys[index]], keys[index:]
        return None, keys


class HistoryInspector:
    """Decides the items of a request that are new, and repeats its edits of those that are not."""

    def __init__(self, pipeline: Pipeline, metrics: Metrics, cache: HistoryCache) -> None:
        self._pipeline = pipeline
        self._metrics = metrics
        self._cache = cache
        self._start = _Checkpoint(pipeline.hash)

    async def inspect(self, call: ModelCall, wire_format: WireFormat, caller: Caller) -> PeerMessage | None:
        """Bring the call's history into the form in which it may go upstream."""
        items = wire_format.history(call)
        async with self._pipeline.inbound(wait_for_log=False) as decide:
            last, learnt, read = self._catch_up(items, _Request(call, wire_format, caller, decide))
        for key, entry in learnt.items():
            self._cache.checkpoints[key] = entry
        for key, numbers in read.items():
            self._cache.withheld[key] = numbers

        call.added_tools = last.tools
        peer = last.peer
        if edits := _edits(last):
            kept: list[Any] = list(items)
            for edit in edits:
                kept[edit.index] = edit.data and Raw(edit.data)
            wire_format.set_history(call, [item for item in kept if item is not None])
            if peer:
                dropped = sum(edit.data is None and edit.index < peer.index for edit in edits)
                peer = PeerMessage(peer.index - dropped, peer.sender, peer.text)
        return peer

    def _catch_up(
        self, items: list[Raw], request: _Request
    ) -> tuple[_Checkpoint, dict[str, _Known], dict[str, tuple[int, ...]]]:
        """The checkpoint after the last item, and the new entries of the two caches."""
        store = self._pipeline.store
        owner = request.caller.owner
        known, fresh = self._cache.longest_known(items, owner)
        known_key = fresh.pop(0) if known else ""
        first = len(items) - len(fresh)
        last, text_key = known or (self._start, "")
        parsed = [self._parse(raw, request) for raw in items[first:]]
        text_keys: list[str] = []
        if any(one.is_marked for one in parsed):  # Other clients are spared the cost of these keys.
            earlier = (self._parse(raw, request) for raw in items[:first])
            text_key = text_key or functools.reduce(_text_key, earlier, owner)
            _, *text_keys = itertools.accumulate(parsed, _text_key, initial=text_key)
        if last.policy != self._start.policy:
            last = self._review(last, items[:first], request)
        learnt = {known_key: (last, text_key)} if known and (known[0] is not last or text_keys) else {}
        elsewhere = _INSPECTED.from_replicas(store, fresh + text_keys)
        read = {}
        for number, key in enumerate(fresh):
            text_key = text_keys[number] if text_keys else ""
            unread = elsewhere.get(key)
            if text_key and unread is None:
                unread = self._cache.withheld.get(text_key, elsewhere.get(text_key))
            last = self._advance(last, first + number, parsed[number], request, unread)
            learnt[key] = last, text_key
            if text_key:
                read[text_key] = _withheld_at(last, first + number)

        def inspected() -> Iterator[NewRecord]:
            told = read | {key: _withheld_at(learnt[key][0], index) for index, key in enumerate(fresh, first)}
            yield from (_INSPECTED.new(key, told[key], owner) for key in told if key not in elsewhere)

        # This comes last, so that an item is not known to be inspected before it is logged.
        store.tell_replicas(self._pipeline.clock(), inspected())
        return last, learnt, read

    def _review(self, former: _Checkpoint, items: list[Raw], request: _Request) -> _Checkpoint:
        """The checkpoint that the items lead to, given the one that they led to under another policy."""
        withheld = {edit.index: edit.withheld for edit in _edits(former)}
        last = self._start
        for index, raw in enumerate(items):
            last = self._advance(last, index, self._parse(raw, request), request, withheld.get(index, ()))
        return structs.replace(last, peer=former.peer)

    def _parse(self, raw: Raw, request: _Request) -> _Parsed:
        value = decode(raw)
        is_plain = hides_nothing(raw, encode(value))
        item = request.wire_format.item(value, request.caller.agent)
        if item.is_reference and self._pipeline.enforcing:
            kept = find_item(self._pipeline.store, value, request.caller.owner)
            return _Parsed(request.wire_format.read_item(kept, request.caller.agent), is_plain=False)
        if item.is_reference:
            item.uninspected.append("provider_state")
        return _Parsed(item, is_plain, _has_cache_mark(value))

    def _advance(
        self,
        last: _Checkpoint,
        index: int,
        parsed: _Parsed,
        request: _Request,
        unread: tuple[int, ...] | None,
    ) -> _Checkpoint:
        """`unread` is given for an item that has been inspected before, and holds what was withheld then."""
        item = parsed.item
        value = item.top[0]
        peer = last.peer
        delivered: list[str | None] = []
        for message in item.messages():
            if unread is not None and len(delivered) not in unread and (outcome := self._recall(message)):
                text, receipts = outcome
            else:
                decision, receipts = request.decide(message, request.caller.account, request.call.id)
                text = decision.delivered
            delivered.append(text)
            for receipt in receipts:
                if receipt.own and item.is_reply:
                    peer = None
                elif receipt.sender and not receipt.own:
                    peer = PeerMessage(index, receipt.sender, receipt.text.strip())
        changed = item.put(delivered) or not parsed.is_plain
        changed |= restore_own(self._pipeline, item, request.call, request.caller.owner)
        changed |= type(value) is dict and request.wire_format.reveal_item(value)
        for reason in item.uninspected if unread is None else ():
            self._metrics.uninspected(reason).inc()

        lost_reasoning = not item.top or (last.lost_reasoning and item.detach_from_reasoning())
        edit = None
        if (changed or lost_reasoning) and self._pipeline.enforcing:
            withheld = tuple(number for number, text in enumerate(delivered) if text is None)
            edit = _Edit(index, encode(item.top[0]) if item.top else None, withheld)
        size = len((edit and edit.data) or b"") + (len(peer.text) if peer and peer is not last.peer else 0)
        tools = last.tools
        if type(value) is dict and (added := request.wire_format.tools_added_by(value)):
            if len(tools) == MAX_TOOL_ITEMS:
                raise TooLarge(f"over {MAX_TOOL_ITEMS:,} of its items add tools")
            tools += (encode(added),)
            size += len(tools[-1]) + 8 * len(tools)
        if not (edit or size or last.size) and peer is last.peer and lost_reasoning == last.lost_reasoning:
            return last
        earlier = last if last.edit else last.earlier
        return _Checkpoint(last.policy, edit, peer, lost_reasoning, earlier, size, tools)

    def _recall(self, message: Message) -> tuple[str | None, list[Receipt]] | None:
        """What becomes of a message that the model has read already, or None if a rule now blocks it."""
        pipeline = self._pipeline
        draft = Draft.begin(message, pipeline.policy.rule_for(message, "inbound"), None)
        if draft.action == "block":
            return None
        text = draft.text if pipeline.enforcing else message.text
        return text, pipeline.fingerprints.receive(text, message.agent, False, counted=True)[0]


def _has_cache_mark(item: Any) -> bool:
    if type(item) is not dict:
        return False
    parts = item.get("content") or item.get("output")
    return not _CACHE_KEYS.isdisjoint(item) or (type(parts) is list and any(map(_has_cache_mark, parts)))


def _text_key(before: str, parsed: _Parsed) -> str:
    """What cannot be read as text counts too, so that another image is another item."""
    item = parsed.item
    said = encode((before, item.role, item.messages(), [blob for blob, _, _ in item.sealed]))
    if item.uninspected:
        said += _CACHE_MARK.sub(b"", encode(item.top))
    return blake3(said).hexdigest(16)


def _withheld_at(checkpoint: _Checkpoint, index: int) -> tuple[int, ...]:
    return checkpoint.edit.withheld if checkpoint.edit and checkpoint.edit.index == index else ()


def _edits(checkpoint: _Checkpoint | None) -> list[_Edit]:
    edits = []
    while checkpoint:
        if checkpoint.edit:
            edits.append(checkpoint.edit)
        checkpoint = checkpoint.earlier
    return edits
