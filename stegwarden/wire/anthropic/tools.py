"""The tools that an Anthropic request offers."""

from typing import Any

from stegwarden.wire.codec import Json, objects_in

CLIENT_TOOLS = ("custom", "bash_", "text_editor_", "computer_", "browser_", "memory_", "wait_")
"""How the type of a tool that the client runs begins. The provider is taken to run any other."""


def added_tools(message: Json) -> list[Any]:
    """The definitions in a message's `tool_addition` blocks. A summary repeats those that it replaced."""
    if type(message.get("content")) is not list:
        return []
    blocks = objects_in(message.get("content"))
    blocks += [change for block in blocks for change in objects_in(block.get("tool_changes"))]
    tools = objects_in([block.get("tool") for block in blocks if block.get("type") == "tool_addition"])
    return [tool["definition"] for tool in tools if "definition" in tool]
