"""Asking for the messages between Codex's agents in the clear.

Codex marks the `message` of its subagent tools as `encrypted`. The provider then returns ciphertext that only
it can read, and decrypts that for the receiver. Tools in Codex's namespace must match schemas that the
provider reserves, so they go upstream without the mark and under another name. An empty
`encrypted_function_args` then tells Codex that a call is in the clear.
"""

from typing import Any

from stegwarden.wire.codec import Json, objects_in

NAMESPACE = "collaboration"
_UPSTREAM_NAMESPACE = "collaboration_plain"


def ask_in_clear(tools: list[Any]) -> bool:
    """Change the definitions in place. True if any was of the namespace."""
    found = [
        tool for tool in objects_in(tools) if (tool.get("type"), tool.get("name")) == ("namespace", NAMESPACE)
    ]
    for namespace in found:
        namespace["name"] = _UPSTREAM_NAMESPACE
        for tool in objects_in(namespace.get("tools")):
            for schema in objects_in(list(((tool.get("parameters") or {}).get("properties") or {}).values())):
                schema.pop("encrypted", None)
    return bool(found)


def rename_call(item: Json) -> bool:
    """Make a call in the history, or a `tool_choice`, match `ask_in_clear`. True if it changed."""
    if item.get("namespace") != NAMESPACE or item.get("encrypted_function_args"):
        return False
    item["namespace"] = _UPSTREAM_NAMESPACE
    item.pop("encrypted_function_args", None)
    return True


def restore_namespace(call: Json) -> Json:
    """A call from the upstream, as the client is to see it."""
    if call.get("namespace") != _UPSTREAM_NAMESPACE:
        return call
    return call | {
        "namespace": NAMESPACE,
        "encrypted_function_args": call.get("encrypted_function_args") or [],
    }
