"""From YAML to the schema's types, with a place and a likely fix for every mistake.

The schema, not YAML, decides what a scalar is. So an agent may be called `no`, and `Block` is `block`.
"""

import difflib
import json
import re
import types
import typing
from collections.abc import Iterable
from typing import Annotated, Any, Literal, NoReturn

import msgspec
import yaml

from stegwarden.errors import PolicyError
from stegwarden.policies.validation import InvalidSetting

MAX_DEPTH = 100
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:\.\d{3})+")
_JSON_SCALAR = re.compile(r"true|false|null|-?(?:0|[1-9]\d{0,99})(?:\.\d+)?(?:[eE][-+]?\d{1,2})?")


def fail(node: yaml.Node, problem: str) -> NoReturn:
    mark = node.start_mark
    raise PolicyError(f"{mark.name}:{mark.line + 1}:{mark.column + 1}: {problem}")


def suggest(word: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(word.lower(), known, n=1)
    return f"Did you mean `{close[0]}`?" if close else f"Expected one of: {', '.join(known)}"


def read(node: yaml.Node, kind: Any, key: str) -> Any:
    """The value of `node` as the type `kind`. Errors name it by `key`."""
    if kind is Any:
        return _json(node, 0)
    origin = typing.get_origin(kind)
    args = typing.get_args(kind)
    if origin is Annotated and args[0] not in (int, float):  # Only numbers carry more than a description.
        return read(node, args[0], key)
    if origin in (types.UnionType, typing.Union):
        if _is_null(node) and type(None) in args:
            return None
        options = [arg for arg in args if arg is not type(None)]
        return read(node, options[-1] if isinstance(node, yaml.MappingNode) else options[0], key)
    if origin is tuple:  # One item needs no brackets.
        items = node.value if isinstance(node, yaml.SequenceNode) else [] if _is_null(node) else [node]
        if not items and key in ("agent", "channel", "tool"):
            fail(node, f"`{key}` is empty. To match every {key}, leave it out")
        if not items and key == "finding":
            fail(node, "`finding` is empty. Name a detector, or leave it out")
        return tuple(read(item, args[0], key) for item in items)
    if origin is dict:
        return {name.value: read(value, args[1], name.value) for name, value in entries(node, key).values()}
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        return build(node, kind, read_fields(node, kind, key))
    if not isinstance(node, yaml.ScalarNode) or _is_null(node):
        fail(node, f"`{key}` takes a single value")
    if origin is Literal:
        known = {str(arg): arg for arg in args}
        if node.value.lower() not in known:
            fail(node, f"{node.value!r} is not a known `{key}`. {suggest(node.value, known)}")
        return known[node.value.lower()]
    if kind is bool:
        if node.value.lower() not in _BOOLEANS:
            fail(node, f"`{key}` takes true or false, not {node.value!r}")
        return _BOOLEANS[node.value.lower()]
    if origin is not Annotated:
        return node.value
    if args[0] is int and _THOUSANDS.fullmatch(node.value):
        whole = node.value.replace(".", "")
        fail(
            node,
            f"`{key}` takes a whole number, and {node.value} could be read two ways. Did you mean {whole}?",
        )
    try:
        return msgspec.convert(node.value.replace("_", ""), kind, strict=False)
    except msgspec.ValidationError:
        base, meta = args
        low = f"above {meta.gt}" if meta.ge is None else f"from {meta.ge}"
        span = low if meta.le is None else f"{low} up to {meta.le}"
        fail(node, f"`{key}` takes a {'whole ' * (base is int)}number {span}, not {node.value!r}")


def _json(node: yaml.Node, depth: int) -> Any:
    """Only JSON's own words are special, so that `enum: [yes, no]` holds two strings."""
    if depth > MAX_DEPTH:
        fail(node, "this is nested too deeply, or holds itself. Use `$ref`")
    if isinstance(node, yaml.SequenceNode):
        return [_json(item, depth + 1) for item in node.value]
    if isinstance(node, yaml.MappingNode):
        for name, _ in node.value:
            if not isinstance(name, yaml.ScalarNode):
                fail(name, "a key must be a plain word")
        return {name.value: _json(value, depth + 1) for name, value in node.value}
    assert isinstance(node, yaml.ScalarNode)
    return json.loads(node.value) if not node.style and _JSON_SCALAR.fullmatch(node.value) else node.value


def entries(node: yaml.Node, key: str) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    if _is_null(node):
        return {}
    if not isinstance(node, yaml.MappingNode):
        fail(
            node, f"`{key}` takes `key: value` pairs. Check the indentation, and for a space after each colon"
        )
    found: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    for name, value in node.value:
        if not isinstance(name, yaml.ScalarNode):
            fail(name, "a key must be a plain word")
        if name.value.casefold() in found:
            fail(name, f"`{name.value}` is given twice. Merge the two, or delete one")
        found[name.value.casefold()] = name, value
    return found


def read_fields(node: yaml.Node, kind: type[msgspec.Struct], key: str) -> dict[str, Any]:
    """Only the fields that the file gives."""
    hints = typing.get_type_hints(kind, include_extras=True)
    values = {}
    for name, (name_node, value) in entries(node, key).items():
        if name not in hints:
            fail(name_node, f"`{name_node.value}` is not a key of `{key}`. {suggest(name, hints)}")
        values[name] = read(value, hints[name], name)
    return values


def build(node: yaml.Node, kind: type[msgspec.Struct], values: dict[str, Any]) -> Any:
    for field in msgspec.structs.fields(kind):
        if field.required and field.name not in values:
            fail(
                node,
                f"this {re.findall('[A-Z][a-z]+', kind.__name__)[-1].lower()} needs `{field.name}`. Add it",
            )
    try:
        return kind(**values)
    except InvalidSetting as mistake:
        fail(entries(node, "").get(mistake.key, (node, node))[1], f"`{mistake.key}`: {mistake}")


def _is_null(node: yaml.Node) -> bool:
    return bool(node.tag == "tag:yaml.org,2002:null")
