"""The tools that a Responses request offers."""

from typing import Any

from stegwarden.wire.codec import Json, objects_in

_CLIENT_TOOLS = (
    *("function", "custom", "namespace", "apply_patch"),
    *("computer", "computer_use_preview", "local_shell"),
)


def added_tools(item: Json) -> list[Any]:
    """Those defined in an item such as `additional_tools`, `tool_search_output` or `configuration_update`."""
    tools = item.get("tools")
    if not tools or item.get("type") == "mcp_list_tools":  # That one describes a tool that was offered.
        return []
    if type(tools) is not dict:
        return objects_in(tools)
    entries = objects_in(tools.get("add")) + objects_in(tools.get("replace"))
    return [entry["definition"] for entry in entries if "definition" in entry]


def with_members(tools: list[Json]) -> list[Json]:
    """The tools, followed by those in their namespaces."""
    found = list(tools)
    for tool in found:
        found += objects_in(tool.get("tools"))
    return found


def is_run_by_client(tool: Json) -> bool:
    """The provider is taken to run a tool of any type that is not known."""
    kind = tool.get("type", "function")
    if kind == "shell":
        environment = tool.get("environment") or {}
        return type(environment) is dict and environment.get("type", "local") == "local"
    return kind in _CLIENT_TOOLS or (kind == "tool_search" and tool.get("execution") == "client")
