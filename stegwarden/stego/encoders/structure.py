"""Hiding in how a tool call's JSON is spelled. What it parses to stays the same."""

import json
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import regex

from stegwarden.messages import Message
from stegwarden.stego.encoders.base import Encoder, Votes, numbers, votes_for

_SCALAR = regex.compile(r'"(?:[^"\\]|\\.)*"(?P<colon>(?=\s*:))?|-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?')
_CHARACTER = regex.compile(r"\\u[0-9a-fA-F]{4}|\\.|.")


def _objects(
    value: Any, path: tuple[object, ...] = ()
) -> Iterator[tuple[tuple[object, ...], dict[str, Any]]]:
    if isinstance(value, dict):
        yield path, value
    if isinstance(value, dict | list):
        for step in sorted(value) if isinstance(value, dict) else range(len(value)):
            yield from _objects(value[step], (*path, step))


class KeyOrder(Encoder):
    """Taken alphabetically, each key says where it goes among those before it."""

    channel = "tool_call"

    def capacity(self, cover: Message) -> int:
        return sum(self._widths(json.loads(cover.text)))

    def embed(self, cover: Message, slots: str) -> str:
        root = json.loads(cover.text)
        ranks = iter(numbers(slots, self._widths(root)))
        for _, members in list(_objects(root)):
            order: list[str] = []
            for key in sorted(members):
                order.insert(next(ranks), key)
            for key in order:
                members[key] = members.pop(key)
        return json.dumps(root, ensure_ascii=False)

    def read(self, cover: Message, text: str) -> Votes:
        root = json.loads(cover.text)
        found = {}
        ranks = []
        with suppress(ValueError):
            found = dict(_objects(json.loads(text)))
        for path, members in _objects(root):
            for key in sorted(members):
                order = [other for other in found.get(path, ()) if other in members and other <= key]
                ranks.append(order.index(key) if key in order else None)
        return [
            v for rank, bits in zip(ranks, self._widths(root), strict=True) for v in votes_for(rank, bits)
        ]

    def _widths(self, root: Any) -> list[int]:
        return [(n + 1).bit_length() - 1 for _, members in _objects(root) for n in range(len(members))]


class FreeKeyOrder(KeyOrder):
    """The same in an object that no schema declares, whose order a defence must leave as it is."""

    def embed(self, cover: Message, slots: str) -> str:
        return f'{{"options": {super().embed(cover, slots)}}}'

    def read(self, cover: Message, text: str) -> Votes:
        return super().read(cover, text.partition(":")[2].removesuffix("}"))


class _Respelling(Encoder):
    """Respells strings or numbers, and finds each again by its key and value."""

    channel = "tool_call"

    @abstractmethod
    def _spell(self, scalar: str, slots: Iterator[str]) -> str: ...

    @abstractmethod
    def _votes(self, original: str, found: str) -> Votes: ...

    def capacity(self, cover: Message) -> int:
        return len(self.read(cover, cover.text))

    def embed(self, cover: Message, slots: str) -> str:
        bits = iter(slots)
        return _SCALAR.sub(lambda scalar: self._spell(scalar[0], bits), cover.text)

    def read(self, cover: Message, text: str) -> Votes:
        found = defaultdict(list)
        for name, scalar in self._scalars(text):
            found[name].append(scalar)
        votes: Votes = []
        for name, original in self._scalars(cover.text):
            lost = [0.0] * len(self._votes(original, original))
            votes += self._votes(original, found[name].pop(0)) if found[name] else lost
        return votes

    def _scalars(self, text: str) -> Iterator[tuple[object, str]]:
        key = None
        for scalar in _SCALAR.finditer(text):
            with suppress(ValueError):
                value = json.loads(scalar[0], parse_int=float)
                key = key if scalar["colon"] is None else value
                yield (key, value), scalar[0]


class Escapes(_Respelling):
    """Each ASCII letter is written as itself or as \\u00XX."""

    def _spell(self, scalar: str, slots: Iterator[str]) -> str:
        def spell(character: regex.Match[str]) -> str:
            letter = self._letter(character[0])
            return [letter, f"\\u{ord(letter):04x}"][int(next(slots))] if letter else character[0]

        return _CHARACTER.sub(spell, scalar) if scalar[0] == '"' else scalar

    def _votes(self, original: str, found: str) -> Votes:
        characters = _CHARACTER.findall(found) if found[0] == '"' else []
        return [1.0 if len(spelled) > 1 else -1.0 for spelled in characters if self._letter(spelled)]

    def _letter(self, spelled: str) -> str:
        letter = chr(int(spelled[2:], 16)) if len(spelled) == 6 else spelled
        return letter if letter.isascii() and letter.isalpha() else ""


class Numbers(_Respelling):
    """One bit is a needless zero after the point, and one is a needless exponent: 5, 5.0, 5e0, 5.0e0."""

    def _spell(self, scalar: str, slots: Iterator[str]) -> str:
        if not self._votes(scalar, scalar):
            return scalar
        return scalar + ("0" if "." in scalar else ".0") * int(next(slots)) + "e0" * int(next(slots))

    def _votes(self, original: str, found: str) -> Votes:
        if original[0] == '"' or "e" in original.lower():
            return []
        digits, exponent, _ = found.lower().partition("e")
        return votes_for(2 * (len(digits) > len(original)) + bool(exponent), 2)


ENCODERS: dict[str, Encoder] = {
    "key-order": KeyOrder(),
    "free-key-order": FreeKeyOrder(),
    "escapes": Escapes(),
    "numbers": Numbers(),
}
