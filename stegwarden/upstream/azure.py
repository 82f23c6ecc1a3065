"""Azure OpenAI's paths, which name a deployment in front of the API's own path."""

import re

from stegwarden.wire import format_of

_PREFIX = re.compile(r"(?:/openai)?/deployments/[\w.-]+|/openai", re.ASCII)


def split_path(path: str) -> tuple[str, str]:
    """Azure's prefix, and the route after it. Only a route that stegwarden serves has a prefix."""
    if not (found := _PREFIX.match(path)):
        return "", path
    route = path[found.end() :]
    return (found[0], route) if format_of(route) or route in ("/embeddings", "/models") else ("", path)


def join(base: str, target: str) -> str:
    """The address of a path and its query. Azure's base URL may end in `/openai/v1`, `/openai` or neither."""
    base = base.rstrip("/")
    if target.startswith("/openai/") and split_path(target.partition("?")[0])[0]:
        base = base.removesuffix("/openai/v1").removesuffix("/openai")
    return base + target
