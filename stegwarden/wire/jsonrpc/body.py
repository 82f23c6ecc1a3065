"""Taking a JSON body apart into messages, and putting it back.

A protocol picks out what has rules of its own, such as prose and arguments. All the rest, with ids, metadata
and fields that nobody has heard of, is one more message. So no part of a body goes undecided.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Raw, Struct, structs

from stegwarden.canonical.form import canonicalize
from stegwarden.canonical.json_form import MAX_DEPTH
from stegwarden.messages import Direction, Message
from stegwarden.wire.codec import Json, encode

Path = tuple[str | int, ...]
_ENVELOPE = {"jsonrpc", "id", "method", "params", "result", "error"}


class BodyPart(Struct, frozen=True):
    """A message in a body, and whether its author is charged for it or its reader receives it."""

    message: Message
    direction: Direction


Pick = Callable[[Path, Any], BodyPart | bool]
"""Given a member of an object: the piece that it is, or else whether to look inside it."""


class SplitBody:
    """A JSON-RPC message as the parts that are decided one by one."""

    def __init__(self, body: Json, rest: BodyPart, pick: Pick) -> None:
        """`rest` says how to decide all that is not picked. Its text is filled in here."""
        self.pieces: list[BodyPart] = []
        self._paths: list[Path] = []
        self._pick = pick
        envelope = self._without_pieces(body, ())
        # The order of a protocol's own fields means nothing, so a sender is not left the choice.
        left = structs.replace(
            rest.message,
            text=spell(_sorted(envelope) if rest.direction == "reply" else envelope),
            form="json",
        )
        self.pieces.append(BodyPart(left, rest.direction))

    def _without_pieces(self, value: Any, path: Path) -> Any:
        if len(path) > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
        if isinstance(value, list):
            return [self._without_pieces(item, (*path, index)) for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        left: Json = {}
        for key, member in value.items():
            picked = self._pick(inner := (*path, name(key)), member)
            if isinstance(picked, BodyPart):
                self.pieces.append(picked)
                self._paths.append(inner)
                left[key] = None
            else:
                left[key] = self._without_pieces(member, inner) if picked else member
        return left

    def put(self, texts: Sequence[str]) -> Json:
        """The body, with a text for each piece."""
        body: Json = read(texts[-1])
        for path, piece, text in zip(self._paths, self.pieces, texts, strict=False):
            holder: Any = body
            for step in path[:-1]:
                holder = holder[step]
            holder[path[-1]] = read(text) if piece.message.read_as == "json" else text
        return body


def _sorted(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    if isinstance(value, dict):
        return {key: _sorted(value[key], depth + 1) for key in sorted(value)}
    return [_sorted(item, depth + 1) for item in value] if isinstance(value, list) else value


def read(data: bytes | str) -> Any:
    """Numbers keep their digits, which a float would round."""
    return json.loads(data, parse_int=Raw, parse_float=Raw, parse_constant=Raw)


def spell(value: Any) -> str:
    return encode(value).decode()


def name(text: str) -> str:
    """A word that says what something is, which must not pass for another."""
    if not (text.isascii() and text.isprintable()) and canonicalize(text, "literal").findings:
        raise ValueError("a name holds invisible or look-alike characters")
    return text


def objects(body: Any) -> list[Json]:
    """The messages of a body, which may be a batch."""
    found = body if isinstance(body, list) else [body]
    if not found or not all(isinstance(one, dict) for one in found):
        raise ValueError("expected a JSON object, or a batch of them")
    return found


def check_envelope(message: Json) -> None:
    if message.get("jsonrpc") != "2.0" or not message.keys() <= _ENVELOPE:
        raise ValueError("expected JSON-RPC 2.0")
    if not isinstance(message.get("params") or {}, dict):
        raise ValueError("expected `params` to be an object")
