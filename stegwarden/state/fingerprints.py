"""Recognising delivered text when it comes back in a request, alone or pasted into a template.

Text is cut at the ends of lines, sentences and quotations. The last bytes of one of a message's clauses are
its anchor: they are found again whatever surrounds the message, and say where it would start. A hash of
that stretch then decides.

Each replica searches an index of its own, which it brings up to date from the store first.
"""

import asyncio
import hashlib
import operator
import re

import msgspec
from cachetools import FIFOCache

from stegwarden.state.store import Store

CAPACITY = 50_000
MIN_BYTES = 32
"""Shorter text is too likely to be written twice by chance to name a sender."""
ANCHOR = 12
MAX_SHAPES = 16
# The last is the final byte of the CJK full stop.
_STOPS = b'\r.!?"<\x82'
_CUT = bytes.maketrans(_STOPS, b"\n" * len(_STOPS))
_TAIL = operator.itemgetter(slice(-ANCHOR, None))
_CLAUSE = re.compile(b"[^\n%b]++" % _STOPS)


class _Fingerprint(msgspec.Struct, array_like=True, gc=False):
    digest: bytes
    anchor: bytes
    reach: int
    """From the message's start to the end of its anchor."""
    size: int
    sender: str | None
    canonical: bool
    deliveries: int = 1
    receipts: dict[str, int] | None = None


_decode = msgspec.msgpack.Decoder(_Fingerprint).decode


class Receipt(msgspec.Struct, frozen=True):
    """A delivered message that was recognised in a request."""

    text: str
    sender: str | None
    paid: bool
    """Its sender was charged for it under enforcement, and this is the receiver's first sight of it."""
    own: bool


class Fingerprints:
    """Remembers the messages that were delivered, to name their senders and to charge them only once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._prints: FIFOCache[bytes, _Fingerprint] = FIFOCache(CAPACITY)
        self._shapes: dict[bytes, tuple[tuple[int, int], ...]] = {}
        """The reach and size of each anchor's messages. It is a plain dict for the speed of lookups."""
        self._after = b""
        self._is_current = False
        self._read()

    def _read(self) -> None:
        prints, self._after = self._store.newest_prints(CAPACITY, self._after)
        for print_ in map(_decode, prints):
            self._index(print_)

    def _catch_up(self) -> None:
        """Once in a turn of the event loop is enough: a request that is sent later takes a turn to arrive."""
        self._read()
        self._is_current = True
        asyncio.get_running_loop().call_soon(setattr, self, "_is_current", False)

    def remember(self, at: float, text: str, sender: str, canonical: bool) -> None:
        data = text.encode(errors="surrogatepass").strip()
        anchor, reach = self._anchor(data) if len(data) >= MIN_BYTES else (b"", 0)
        print_ = _Fingerprint(_digest(data), anchor, reach, len(data), sender, canonical)
        self._store.add_print(at, print_.digest, msgspec.msgpack.encode(print_))
        if self._store.shared:
            self._is_current = False
        else:
            self._index(print_)

    def _anchor(self, data: bytes) -> tuple[bytes, int]:
        """The first one that is not crowded. The last clause may run on into a template, so it comes last."""
        anchor = b""
        reach = 0
        for clause in _CLAUSE.finditer(data):
            if len(text := clause[0].rstrip()) >= ANCHOR:
                anchor = text[-ANCHOR:]
                reach = clause.start() + len(text)
                if len(self._shapes.get(anchor, ())) < MAX_SHAPES:
                    break
        return anchor, reach

    def _index(self, new: _Fingerprint) -> None:
        if old := self._prints.get(new.digest):
            old.deliveries += 1
            old.canonical |= new.canonical
            old.sender = old.sender if old.sender == new.sender else None
        self._prints[new.digest] = old = old or new  # Setting it again makes it the newest.
        if old.anchor:
            shape = (old.reach, old.size)
            shapes = self._shapes.pop(old.anchor, ())
            self._shapes[old.anchor] = shapes if shape in shapes else (shape, *shapes[: MAX_SHAPES - 1])
        if len(self._shapes) > CAPACITY:
            for stale in list(self._shapes)[: CAPACITY // 50]:
                del self._shapes[stale]

    def receive(
        self, text: str, receiver: str, canonical: bool, counted: bool = False
    ) -> tuple[list[Receipt], str]:
        """The delivered messages in the text, and the rest of it: all that has not been paid for.

        Text that has been `counted` before uses up no first sight.
        """
        if self._store.shared and not self._is_current:
            self._catch_up()
        data = text.encode(errors="surrogatepass")
        whole = self._prints.get(_digest(data.strip()))
        found = [(0, len(data), whole)] if whole else self._search(data)
        if not found:
            return [], text
        receipts = []
        rest = []
        done = 0
        for start, end, print_ in found:
            paid = not counted and print_.canonical >= canonical and self._claim(print_, receiver)
            if paid:
                rest.append(data[done:start])
                done = end
            sender = print_.sender if print_.size >= MIN_BYTES else None
            found_text = data[start:end].decode(errors="surrogatepass")
            receipts.append(Receipt(found_text, sender, paid, print_.sender == receiver))
        return receipts, b"".join([*rest, data[done:]]).decode(errors="surrogatepass")

    def _claim(self, print_: _Fingerprint, receiver: str) -> bool:
        if self._store.shared:
            return self._store.shared.claim(print_.digest, receiver)
        print_.receipts = seen = print_.receipts or {}
        if paid := seen.get(receiver, 0) < print_.deliveries:
            seen[receiver] = seen.get(receiver, 0) + 1
        return paid

    def _search(self, data: bytes) -> list[tuple[int, int, _Fingerprint]]:
        clauses = data.translate(_CUT).split(b"\n")
        known = self._shapes.keys() & map(_TAIL, map(bytes.rstrip, filter(None, clauses)))
        if not known:
            return []
        hits = []
        place = 0
        effort = 4 * MAX_SHAPES * len(data)  # Hashing stays linear in the text.
        for clause in clauses:
            anchor = clause.rstrip()[-ANCHOR:]
            for reach, size in self._shapes[anchor] if anchor in known else ():
                start = place + len(clause.rstrip()) - reach
                if start >= 0 and start + size <= len(data) and effort > 0:
                    effort -= size
                    if print_ := self._prints.get(_digest(data[start : start + size])):
                        hits.append((start, start + size, print_))
            place += len(clause) + 1
        found: list[tuple[int, int, _Fingerprint]] = []
        for hit in sorted(hits, key=lambda hit: (hit[0], -hit[1])):
            if not found or hit[0] >= found[-1][1]:
                found.append(hit)
        return found


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]
