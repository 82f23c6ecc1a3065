"""A JSON Schema of policies, for editors. It follows `reader.py`, and takes its words from `schema.py`."""

import ast
import inspect
import itertools
import types
import typing
from typing import Annotated, Any, Literal

import msgspec

from stegwarden.policies.schema import Policy

Json = dict[str, Any]
_NULL: Json = {"type": "null"}
_SCALARS: dict[Any, Any] = {
    str: ["string", "number", "boolean"],  # To an editor's YAML, an agent called `007` is a number.
    bool: "boolean",
    int: "integer",
    float: "number",
}
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum"}


def policy_schema() -> Json:
    sections: dict[str, Json] = {}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "stegwarden policy",
        **_section(Policy, sections),
        "type": "object",
        "definitions": sections,
    }


def _of(kind: Any, sections: dict[str, Json]) -> Json:
    origin = typing.get_origin(kind)
    args = typing.get_args(kind)
    if kind is Any:
        return {}
    if origin in (types.UnionType, typing.Union):
        return {"anyOf": [_NULL if arg is type(None) else _of(arg, sections) for arg in args]}
    if origin is tuple:  # One item needs no brackets.
        item = _of(args[0], sections)
        return {"anyOf": [{"type": "array", "items": item}, item, _NULL]}
    if origin is dict:
        return {"type": ["object", "null"], "additionalProperties": _of(args[1], sections)}
    if origin is Literal:
        return {"enum": list(args)}
    if origin is Annotated:
        bounds = {word: getattr(args[1], name) for name, word in _BOUNDS.items()}
        return _of(args[0], sections) | {word: bound for word, bound in bounds.items() if bound is not None}
    if issubclass(kind, msgspec.Struct):
        sections[kind.__name__] = _section(kind, sections)
        return {"allOf": [{"$ref": f"#/definitions/{kind.__name__}"}]}  # Keys beside a $ref would be ignored.
    return {"type": _SCALARS[kind]}


def _section(kind: type[msgspec.Struct], sections: dict[str, Json]) -> Json:
    fields = msgspec.structs.fields(kind)
    descriptions = _descriptions(kind)
    properties = {}
    for field in fields:
        properties[field.name] = {"description": descriptions.get(field.name, "")} | _of(field.type, sections)
        if isinstance(field.default, str | int | float) and field.default != "":
            properties[field.name]["default"] = field.default
    required = [field.name for field in fields if field.required]
    shape = {"type": "object", "required": required} if required else {"type": ["object", "null"]}
    return shape | {"properties": properties, "additionalProperties": False}


def _descriptions(kind: type) -> dict[str, str]:
    """The string under each field, which Python does not keep."""
    found = {}
    for definition in ast.walk(ast.parse(inspect.getsource(kind))):
        for pair in itertools.pairwise(definition.body if isinstance(definition, ast.ClassDef) else ()):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[name] = " ".join(text.split())
    return found
