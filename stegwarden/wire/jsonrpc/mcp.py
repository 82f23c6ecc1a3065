"""MCP over HTTP. What a client sends is its agent's tool call, and what a server sends is a tool result."""

import base64
import re
from collections.abc import Iterator, MutableMapping, Sequence
from typing import Any

from stegwarden.messages import Message
from stegwarden.wire.codec import Json, is_token
from stegwarden.wire.jsonrpc.body import BodyPart, Path, SplitBody, check_envelope, name, spell
from stegwarden.wire.jsonrpc.protocol import Parties, PeerProtocol, unsupported

MAX_SCHEMA = 2**16
_METHOD = re.compile(
    r"initialize|ping|(?:server|tools|resources|prompts|completion|logging|subscriptions|tasks|notifications)"
    r"(?:/[a-z_]+)+|logging/setLevel"
)
_MIRROR = re.compile(r"mcp-(?:method|name|param-.+)", re.IGNORECASE)
_WRAPPED = re.compile(r"=\?base64\?(.*)\?=")


class Mcp(PeerProtocol):
    """One call from an agent to a server of tools."""

    channel = "tool_call"

    def __init__(self, schemas: MutableMapping[str, str]) -> None:
        """`schemas` outlives the call. It holds the input schema of each tool that the server has listed."""
        self._schemas = schemas

    def check(self, verb: str, path: str, query: str, messages: Sequence[Json]) -> None:
        if query:
            raise unsupported("a query that the server's URL in --mcp does not have")
        if verb not in (("POST",) if messages else ("GET", "DELETE")):
            raise unsupported("this route")
        for message in messages:
            check_envelope(message)
            if not _METHOD.fullmatch(message.get("method", "ping")):
                raise unsupported("this method")

    def sent(self, message: Json, parties: Parties) -> SplitBody:
        agent = parties.client
        label = message.get("method", "response")
        if is_call := label == "tools/call":
            # Some decoders match keys in any case, so the server might read another name than this.
            if any(key != key.casefold() in ("name", "arguments") for key in message["params"]):
                raise ValueError("expected `name` and `arguments` in lower case")
            label = name(message["params"]["name"])

        def pick(path: Path, value: Any) -> BodyPart | bool:
            if is_call and path == ("params", "arguments"):
                schemas = (self._schemas[label],) if label in self._schemas else ()
                return BodyPart(
                    Message(spell(value), "tool_call", agent, label=label, schemas=schemas), "reply"
                )
            if path[-1] == "text" and isinstance(value, str) and _is_sample(message, path):
                return BodyPart(Message(value, "message", agent), "reply")
            return _look_inside(path, value, parties)

        return SplitBody(message, BodyPart(Message("", "tool_call", agent, label=label), "reply"), pick)

    def received(self, message: Json, parties: Parties) -> SplitBody:
        agent = parties.client

        def pick(path: Path, value: Any) -> BodyPart | bool:
            if path == ("result", "tools") and isinstance(value, list):
                self._remember(value)
            if path[-1] == "structuredContent":
                return BodyPart(Message(spell(value), "tool_result", agent, form="json"), "inbound")
            if path[-1] == "text" and isinstance(value, str):
                return BodyPart(Message(value, "tool_result", agent), "inbound")
            return _look_inside(path, value, parties)

        return SplitBody(message, BodyPart(Message("", "tool_result", agent), "inbound"), pick)

    def _remember(self, tools: list[Any]) -> None:
        for tool in tools:
            if isinstance(tool, dict) and is_token(tool_name := str(tool.get("name"))):
                schema = spell(tool.get("inputSchema"))
                if len(schema) <= MAX_SCHEMA:
                    self._schemas[tool_name] = schema

    def notice(self, request: Json, text: str) -> Json | None:
        """A failed tool is something that a model reads and goes on from, where an error may end its run."""
        if request.get("method") != "tools/call":
            return None
        return {"content": [{"type": "text", "text": text}], "isError": True, "resultType": "complete"}

    def mirrored(self, headers: Sequence[tuple[str, str]], delivered: Sequence[Json]) -> dict[str, str]:
        """A server refuses a header that differs from its value in the body, so each follows that value."""
        values = set(_scalars(list(delivered)))
        kept = {}
        for header, value in headers:
            if _MIRROR.fullmatch(header):
                wrapped = _WRAPPED.fullmatch(value)
                text = base64.b64decode(wrapped[1]).decode() if wrapped else value
                if text in values:
                    bare = text.isascii() and text.isprintable() and text == text.strip()
                    wrap = not bare or _WRAPPED.fullmatch(text)
                    kept[header.lower()] = (
                        f"=?base64?{base64.b64encode(text.encode()).decode()}?=" if wrap else text
                    )
        return kept


def _is_sample(message: Json, path: Path) -> bool:
    """Whether this is in what the client's model wrote for the server. A form's answers have no role."""
    if "content" not in path:
        return False
    holder: Any = message
    for step in path[: path.index("content")]:
        holder = holder[step]
    return "role" in holder


def _look_inside(path: Path, value: Any, parties: Parties) -> bool:
    if path[-1] in ("blob", "data") and isinstance(value, str) and {"content", "contents"} & set(path):
        parties.media()
    return path[-1] not in ("_meta", "inputSchema", "outputSchema", "requestedSchema")


def _scalars(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _scalars(member)
    else:
        yield value if isinstance(value, str) else spell(value)
