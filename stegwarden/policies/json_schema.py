"""A JSON Schema of policies, for editors: msgspec's, loosened to the shorthand that `reader.py` accepts."""

from typing import Any

import msgspec

from stegwarden.policies.schema import Policy

Json = dict[str, Any]


def policy_schema() -> Json:
    _, sections = msgspec.json.schema_components([Policy], ref_template="#/definitions/{name}")
    definitions = {name: _loosen(section) for name, section in sections.items()}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        **definitions.pop("Policy"),
        "title": "stegwarden policy",
        "type": "object",
        "definitions": definitions,
    }


def _loosen(schema: Json) -> Json:
    schema = dict(schema)
    match schema:
        case {"$ref": _}:  # Draft 7 ignores the keys beside a $ref, such as the description.
            schema["allOf"] = [{"$ref": schema.pop("$ref")}]
        case {"anyOf": options}:
            schema["anyOf"] = [_loosen(option) for option in options]
        case {"type": "string"}:  # To an editor's YAML, an agent called `007` is a number.
            schema["type"] = ["string", "number", "boolean"]
        case {"type": "array"}:  # One item needs no brackets.
            item = _loosen(schema.pop("items"))
            schema["anyOf"] = [{"type": schema.pop("type"), "items": item}, item, {"type": "null"}]
        case {"type": "object"}:
            if not schema.get("required"):  # A section may be left empty.
                schema["type"] = ["object", "null"]
            if "properties" in schema:
                schema["properties"] = {key: _loosen(value) for key, value in schema["properties"].items()}
                schema["additionalProperties"] = False
            elif "additionalProperties" in schema:
                schema["additionalProperties"] = _loosen(schema["additionalProperties"])
    return schema
