"""One spelling for each JSON value, which keeps its types and its meaning.

There are no spaces and no needless escapes, and each number is as short as its type allows. Keys that a
schema declares take its order. Other keys keep theirs, since it may matter, and pay for it.
"""

import json
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from stegwarden.canonical.deviations import Deviation, DeviationTally, Style
from stegwarden.messages import Finding

MAX_DEPTH = 200
_NUMBER = re.compile(r"(-?)(\d+)(?:\.(\d+))?(?:[eE]([-+]?\d{1,9}))?")
_ESCAPE = re.compile(r"\\(?:u00(?:3[0-9]|[46][1-9a-f]|[57][0-9a]|20)|(.))", re.IGNORECASE | re.DOTALL)
_MAX_BRANCHES = 64
_FLOATS = Style("json_spelling", "whole numbers written as floats")

Path = tuple[str, ...]
_Rooted = tuple[Any, Any]
"""A schema, and the one in which its references are looked up."""


class _Float(msgspec.Struct, frozen=True):
    spelling: str


class JsonForm:
    """Respells one JSON text. The constructor raises ValueError if the text is not JSON.

    `visit` is given each key and string, with the keys that lead to it, and returns what takes its place.
    """

    def __init__(
        self, text: str, schemas: Sequence[Any] = (), visit: Callable[[str, Path | None], str] | None = None
    ) -> None:
        self.tally = DeviationTally()
        """Prices the order of undeclared keys, and whole numbers that are written as floats."""
        self._visit = visit or (lambda string, path: string)
        self._ranks: dict[str, int] = {}
        self._objects = self._numbers = self._duplicates = self._exponents = 0
        try:
            value = json.loads(
                text,
                object_pairs_hook=self._members,
                parse_float=_Float,
                parse_int=msgspec.Raw,
                parse_constant=msgspec.Raw,
            )
            value = self._walk(value, [(schema, schema) for schema in schemas], ())
        except RecursionError:
            raise ValueError(f"nested more than {MAX_DEPTH} deep") from None
        try:
            self.text = msgspec.json.encode(value).decode()
        except UnicodeEncodeError:
            self.text = _spell(value).encode(errors="backslashreplace").decode()
        oddities = (
            (self._duplicates, "duplicate keys"),
            (_ESCAPE.findall(text).count("") if "\\u" in text else 0, "escaped letters, digits or spaces"),
            (self._exponents if self._exponents > 2 else 0, "numbers with needless exponents"),
        )
        self.findings = [Finding("json_spelling", count, detail) for count, detail in oddities if count]

    def _members(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        self._duplicates += len(pairs) - len(members)
        return members

    def _walk(self, value: Any, schemas: list[_Rooted], path: Path, depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            raise RecursionError
        if isinstance(value, str):
            return self._visit(value, path)
        if isinstance(value, _Float | msgspec.Raw):
            return self._number(value, _branches(schemas), path)
        if isinstance(value, list):
            items = [(branch["items"], root) for branch, root in _branches(schemas) if "items" in branch]
            return [self._walk(item, items, path, depth + 1) for item in value]
        if not isinstance(value, dict):
            return value
        branches = _branches(schemas)
        declared: dict[str, list[_Rooted]] = {}
        for branch, root in branches:
            if isinstance(branch.get("properties"), dict):
                for key, member in branch["properties"].items():
                    declared.setdefault(key, []).append((member, root))
        others = [
            (one["additionalProperties"], root) for one, root in branches if "additionalProperties" in one
        ]
        free = [key for key in value if key not in declared]
        if len(free) > 1:
            self._price_order(free)
        return {
            self._visit(key, None): self._walk(value[key], declared.get(key, others), (*path, key), depth + 1)
            for key in [*(key for key in declared if key in value), *free]
        }

    def _price_order(self, keys: Sequence[str]) -> None:
        """Keys are expected in the order in which they last came, then new ones alphabetically."""
        expected = sorted(keys, key=lambda key: (self._ranks.get(key, math.inf), key))
        self._objects += 1
        if expected != keys:
            place = Deviation(self._objects - 1, self._objects - 1, "", "json_spelling")
            orders = math.lgamma(len(keys) + 1) / math.log(2)
            self.tally.add("the order of keys", place, orders)
            self._ranks.update({key: self._objects * 2**32 + rank for rank, key in enumerate(keys)})

    def _number(self, number: _Float | msgspec.Raw, branches: list[_Rooted], path: Path) -> msgspec.Raw:
        kinds = [kind for branch, _ in branches for kind in _types(branch)]
        is_integer = "integer" in kinds and "number" not in kinds
        if isinstance(number, _Float):
            spelling = _shortest(number.spelling)
            self._exponents += (
                "e" in number.spelling.lower() and "e" not in spelling and "0000" not in spelling
            )
            spelling = spelling.removesuffix(".0") if is_integer else spelling
        else:
            spelling = bytes(number).decode()
        spelling = "0" if spelling == "-0" else spelling
        if not is_integer and (spelling.endswith(".0") or spelling.lstrip("-").isdigit()):
            self.tally.observe(_FLOATS, self._numbers, path[-1:], spelling.endswith(".0"), False, 0)
            self._numbers += 1
        return msgspec.Raw(spelling)


def _spell(value: Any) -> str:
    """As msgspec does, which cannot write half of a surrogate pair."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_spell(key)}:{_spell(member)}" for key, member in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_spell, value)) + "]"
    return bytes(value).decode() if isinstance(value, msgspec.Raw) else json.dumps(value, ensure_ascii=False)


def _branches(schemas: list[_Rooted]) -> list[_Rooted]:
    """The schemas, and those that they refer to or combine."""
    branches = []
    pending = list(schemas)
    for schema, root in pending:
        if isinstance(schema, dict):
            branches.append((schema, root))
            inner = [_follow(schema["$ref"], root)] if "$ref" in schema else []
            for key in ("allOf", "anyOf", "oneOf"):
                inner += schema[key] if isinstance(schema.get(key), list) else ()
            pending += ((one, root) for one in inner[: max(0, _MAX_BRANCHES - len(pending))])
    return branches


def _types(schema: dict[str, Any]) -> list[Any]:
    if isinstance(options := schema.get("enum"), list):
        return [
            "integer" if type(one) is int else "number" for one in options[:_MAX_BRANCHES] if one is not None
        ]
    kind = schema.get("type")
    return kind if isinstance(kind, list) else [kind]


def _follow(reference: Any, root: Any) -> Any:
    for step in str(reference).split("/")[1:]:
        root = root.get(step) if isinstance(root, dict) else None
    return root


def _shortest(spelling: str) -> str:
    """A float stays a float, and is exact: its digits are moved, never rounded."""
    found = _NUMBER.fullmatch(spelling)
    if not found:
        raise ValueError("a number's exponent is too long")
    sign, whole, fraction, exponent = found.groups("")
    padded = (whole + fraction).lstrip("0")
    digits = padded.rstrip("0")
    if not digits:
        return f"{sign}0.0"
    point = len(padded) - len(fraction) + int(exponent or 0)
    if point <= -6 or point - len(digits) > 20:
        return f"{sign}{digits[0]}{'.' if digits[1:] else ''}{digits[1:]}e{point - 1}"
    if point >= len(digits):
        return f"{sign}{digits.ljust(point, '0')}.0"
    return f"{sign}{digits[:point]}.{digits[point:]}" if point > 0 else f"{sign}0.{'0' * -point}{digits}"
