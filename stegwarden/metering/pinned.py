"""A code for JSON that fits a schema which the policy pins.

A schema turns a value into a run of choices, each among a number of options that the earlier choices fix,
and a list of the parts that it leaves open. The value can be rebuilt from the two, so charging for both is a
prefix code. Keywords that are not used here only narrow a schema, so ignoring them overcharges.
"""

import json
import math
import re
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from stegwarden.canonical.json_form import JsonForm

_INTEGER = re.compile(r"-?\d{1,100}")
_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")


class _Misfit(Exception):
    pass


class _Code(msgspec.Struct):
    options: list[int] = []
    open: list[str] = []


_Coder = Callable[[Any, _Code], None]


class PinnedSchemas:
    """One of several named schemas. A ValueError says what is wrong with a schema."""

    def __init__(self, schemas: dict[str, Any]) -> None:
        self._schemas = schemas
        self._coders = {name: _compile(schema, schema, ()) for name, schema in schemas.items()}

    def applicable(self, name: str | None) -> list[Any]:
        """The schema with this name or, given none, all of them. They decide the canonical order of keys."""
        if name is None:
            return list(self._schemas.values())
        return [self._schemas[name]] if name in self._schemas else []

    def split(self, text: str, name: str | None = None) -> tuple[int, str | None] | None:
        """The bits that say which schema and which choices, and the open parts. None if the text fits none.

        Only the canonical spelling fits, since any other would carry more than the value does.
        """
        coders: Iterable[_Coder] = self._coders.values()
        if name is not None:
            if name not in self._coders:
                return None
            coders = [self._coders[name]]
        try:
            if JsonForm(text, self.applicable(name)).text != text:
                return None
            raw = msgspec.Raw
            value = json.loads(text, parse_int=raw, parse_float=raw, parse_constant=raw)
            code = _Code([len(self._coders)])
            _first(coders, value, code)
        except (ValueError, _Misfit):
            return None
        return _bits(code.options), ",".join(code.open) if code.open else None


def _bits(options: list[int]) -> int:
    """Exact, and rounded up once for each thousand choices, which keeps the products small."""
    return sum((math.prod(options[at : at + 1000]) - 1).bit_length() for at in range(0, len(options), 1000))


def _spell(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _first(coders: Iterable[_Coder], value: Any, code: _Code) -> None:
    options = len(code.options)
    parts = len(code.open)
    for coder in coders:
        try:
            return coder(value, code)
        except _Misfit:
            del code.options[options:], code.open[parts:]
    raise _Misfit


def _compile(schema: Any, root: Any, inside: tuple[str, ...]) -> _Coder:
    if isinstance(schema, bool):
        return _open(object)
    if not isinstance(schema, dict):
        raise ValueError(f"expected a JSON Schema such as {{type: boolean}}, not {schema!r}")
    if "$ref" in schema:
        ref = schema["$ref"]
        return _open(object) if ref in inside else _compile(_follow(ref, root), root, (*inside, ref))
    if "const" in schema or "enum" in schema:
        return _enum([schema["const"]] if "const" in schema else _listed(schema, "enum"))
    for key in ("anyOf", "oneOf"):
        if key in schema:
            return _either([_compile(branch, root, inside) for branch in _listed(schema, key)])
    kind = schema.get("type", "object" if "properties" in schema else "")
    if isinstance(kind, list):
        return _either([_compile(schema | {"type": one}, root, inside) for one in _listed(schema, "type")])
    kind = "null" if kind is None else kind  # YAML reads the bare word as no value.
    if kind and kind not in _TYPES:
        raise ValueError(f"{kind!r} is not a `type`. Expected one of: {', '.join(_TYPES)}")
    if kind in ("boolean", "null"):
        return _enum([False, True] if kind == "boolean" else [None])
    if kind == "integer" and type(schema.get("minimum")) is type(schema.get("maximum")) is int:
        return _range(schema["minimum"], schema["maximum"])
    if kind == "array" and "items" in schema:
        return _array(_compile(schema["items"], root, inside))
    if kind == "object" and "properties" in schema:
        members = schema["properties"]
        required = schema.get("required", [])
        if not isinstance(members, dict) or not isinstance(required, list):
            raise ValueError("`properties` takes a schema for each name, and `required` a list of names")
        return _object({key: _compile(member, root, inside) for key, member in members.items()}, required)
    return _open(str if kind == "string" else object)


def _listed(schema: dict[str, Any], key: str) -> list[Any]:
    items = schema[key]
    if not isinstance(items, list) or not items:
        raise ValueError(f"`{key}` takes a list that is not empty")
    return items


def _follow(ref: Any, root: Any) -> Any:
    try:
        start, *steps = ref.split("/")
        target = {"#": root}[start]
        for step in steps:
            target = target[step]
    except (AttributeError, LookupError, TypeError):
        raise ValueError(f"`$ref` {ref!r} is not a place in this schema, such as '#/$defs/Name'") from None
    return target


def _open(kind: type) -> _Coder:
    def coder(value: Any, code: _Code) -> None:
        if not isinstance(value, kind):
            raise _Misfit
        code.open.append(_spell(value))

    return coder


def _enum(values: list[Any]) -> _Coder:
    spellings = {JsonForm(json.dumps(value)).text for value in values}  # In Python, True == 1.

    def coder(value: Any, code: _Code) -> None:
        if _spell(value) not in spellings:
            raise _Misfit
        code.options.append(len(spellings))

    return coder


def _range(low: int, high: int) -> _Coder:
    def coder(value: Any, code: _Code) -> None:
        if not _INTEGER.fullmatch(spelling := _spell(value)) or not low <= int(spelling) <= high:
            raise _Misfit
        code.options.append(high - low + 1)

    return coder


def _either(branches: list[_Coder]) -> _Coder:
    def coder(value: Any, code: _Code) -> None:
        code.options.append(len(branches))
        _first(branches, value, code)

    return coder


def _array(item: _Coder) -> _Coder:
    def coder(value: Any, code: _Code) -> None:
        if not isinstance(value, list):
            raise _Misfit
        code.options += [2] * (len(value) + 1)  # Another item, or the end.
        for one in value:
            item(one, code)

    return coder


def _object(members: dict[str, _Coder], required: list[Any]) -> _Coder:
    def coder(value: Any, code: _Code) -> None:
        if not isinstance(value, dict) or not value.keys() <= members.keys():
            raise _Misfit
        for key, member in members.items():
            if key not in required:
                code.options.append(2)
            elif key not in value:
                raise _Misfit
            if key in value:
                member(value[key], code)

    return coder
