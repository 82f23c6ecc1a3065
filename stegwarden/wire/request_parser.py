"""Parsing long requests without reading again the history that an earlier one began with.

If a body starts with the same bytes as an earlier one, up to the end of some item, then those bytes hold the
same items. A mark stands in for them while the rest is parsed. The result is that of parsing the whole.
"""

import contextlib
import os
import re
from typing import Any

from cachetools import FIFOCache
from msgspec import Raw, Struct

from stegwarden.wire.codec import decode_fields, decode_list
from stegwarden.wire.errors import TooLarge

MIN_BYTES = 8192
MAX_BYTES = 12 * 2**20
"""Of beginnings. Their items take as much again."""
PER_SLOT = 16
MAX_VALUES = 500_000
"""A value takes a few bytes to send, and hundreds to hold and inspect."""
_CROWDED = re.compile(rb'(?:(?:[^",\[{]++|"[^"\\]*+(?:\\.[^"\\]*+)*+")*+[,\[{]){%d}+' % MAX_VALUES)
_MARK = b'"%b"' % os.urandom(16).hex().encode()


class _Prefix(Struct, frozen=True):
    data: bytes
    opens: int
    """Where the first item starts."""
    items: list[Raw]


_NOTHING = _Prefix(b"", 0, [])


class RequestParser:
    """Parses request bodies, and remembers the beginnings of the long ones."""

    def __init__(self) -> None:
        self._slots: FIFOCache[tuple[str, bytes], list[_Prefix]] = FIFOCache(MAX_BYTES, _size)

    def parse(self, body: bytes, key: str) -> dict[str, Any]:
        """Each field as Raw, except that the history under `key` may be a list of Raw."""
        if len(body) < 2 * MIN_BYTES:
            return decode_fields(body)
        slot = key, body[MIN_BYTES - 64 : MIN_BYTES]
        for known in self._slots.get(slot, ()):
            if body.startswith(known.data):
                short = b"".join((known.data[: known.opens], _MARK, body[len(known.data) :]))
                with contextlib.suppress(ValueError, LookupError):  # The whole body will say what is wrong.
                    fields = _decode(short)
                    mark, *fresh = decode_list(fields[key])
                    if bytes(mark) == _MARK:
                        self._learn(slot, known, body, short, fields[key], fresh)
                        return fields | {key: known.items + fresh}
        fields = _decode(body)
        with contextlib.suppress(ValueError, LookupError):
            array = fields[key]
            fields[key] = decode_list(fields[key])
            self._learn(slot, _NOTHING, body, body, array, fields[key])
        return fields

    def _learn(
        self,
        slot: tuple[str, bytes],
        known: _Prefix,
        body: bytes,
        parsed: bytes,
        array: Raw,
        fresh: list[Raw],
    ) -> None:
        """Remember all but the last item, which is the one that a retry or a branch replaces."""
        if len(fresh) < 2:
            return
        text = bytes(array)
        start = parsed.find(text[:256])
        if parsed.find(text[:256], start + 1) >= 0:  # A Raw does not say where it is, so be sure.
            return
        kept = text[:-1].rstrip()[: -len(fresh[-1])].rstrip()[:-1].rstrip()
        end = len(body) - len(parsed) + start + len(kept)
        others = self._slots.pop(slot, [])
        items = known.items + [item.copy() for item in fresh[:-1]]
        beginnings = [_Prefix(body[:end], start + 1, items), *(b for b in others if b is not known)]
        with contextlib.suppress(ValueError):  # It is larger than the whole cache.
            self._slots[slot] = beginnings[:PER_SLOT]


def _decode(body: bytes) -> dict[str, Any]:
    """Each value follows a comma or a bracket. Those in strings are told apart only if there are too many."""
    if len(body) > MAX_VALUES and sum(map(body.count, b",[{")) >= MAX_VALUES and _CROWDED.match(body):
        raise TooLarge(f"it has over {MAX_VALUES:,} JSON values")
    return decode_fields(body)


def _size(beginnings: list[_Prefix]) -> int:
    return sum(len(beginning.data) + 40 * len(beginning.items) for beginning in beginnings)
