"""What JSON Schemas ask of one place in a value.

Every branch that could apply is taken to apply. A string that gets the same answer as another from each of
them is valid wherever the other is, so no validator is needed.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import regex
from msgspec import Struct

PATTERN_SECONDS = 0.05
_BRANCHES = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_Schema = dict[str, Any]


class Constraints(Struct, frozen=True):
    """The schemas that apply to one place in a JSON value."""

    schemas: list[tuple[_Schema, Any]]
    """Each with the root that its references start from."""
    unique: bool = False
    """The place is inside a list whose items must differ."""

    @classmethod
    def of(cls, roots: Iterable[Any]) -> Self:
        return cls(_expand((root, root) for root in roots))

    def of_member(self, key: str) -> "Constraints":
        inner = ((one, root) for schema, root in self.schemas for one in _members(schema, key))
        return Constraints(_expand(inner), self.unique)

    def of_items(self) -> "Constraints":
        keys = ("items", "prefixItems", "contains")
        inner = ((one, root) for s, root in self.schemas for key in keys for one in _many(s.get(key)))
        return Constraints(_expand(inner), self.unique or any(s.get("uniqueItems") for s, _ in self.schemas))

    def lists(self, value: Any) -> bool:
        """Whether the value is one that a schema spells out, and so a literal."""
        return any(value in (*_many(schema.get("enum")), schema.get("const")) for schema, _ in self.schemas)

    def expects(self, key: str) -> bool:
        """False only if the schemas name an object's members, and this is not one of them."""
        named = [own for schema, _ in self.schemas if isinstance(own := schema.get("properties"), dict)]
        return not named or any(key in own for own in named)

    def treat_alike(self, one: str, other: str) -> bool:
        try:
            return all(_answers(schema, one) == _answers(schema, other) for schema, _ in self.schemas)
        except (TypeError, TimeoutError, regex.error):
            return False


def _answers(schema: _Schema, text: str) -> tuple[bool, bool, bool]:
    matches = regex.search(schema.get("pattern", ""), text, timeout=PATTERN_SECONDS)
    return (
        len(text) >= schema.get("minLength", 0),
        len(text) <= schema.get("maxLength", len(text)),
        not matches,
    )


def _members(schema: _Schema, key: str) -> Iterator[Any]:
    named = schema.get("properties")
    patterned = schema.get("patternProperties")
    yield named[key] if isinstance(named, dict) and key in named else schema.get("additionalProperties")
    yield from patterned.values() if isinstance(patterned, dict) else ()


def _expand(start: Iterable[tuple[Any, Any]]) -> list[tuple[_Schema, Any]]:
    found: dict[int, tuple[_Schema, Any]] = {}
    pending = list(start)
    for schema, root in pending:
        if isinstance(schema, dict) and id(schema) not in found:
            found[id(schema)] = schema, root
            pending += ((one, root) for key in _BRANCHES for one in _many(schema.get(key)))
            pending.append((_follow(schema.get("$ref"), root), root))
    return list(found.values())


def _follow(ref: Any, root: Any) -> Any:
    if not isinstance(ref, str):
        return None
    for step in ref.split("/")[1:]:
        root = root.get(step) if isinstance(root, dict) else None
    return root


def _many(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
