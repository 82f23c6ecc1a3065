"""Where agents may go. The operator names each destination, and says what is spoken there."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Literal
from urllib.parse import unquote

from cachetools import LRUCache
from msgspec import Struct, structs
from yarl import URL

from stegwarden.errors import StegwardenError
from stegwarden.wire.jsonrpc.a2a import CARDS

SCHEMA_BYTES = 2**22
Kind = Literal["upstream", "mcp", "a2a", "allow"]


class Destination(Struct, frozen=True):
    """A base URL that agents may call."""

    kind: Kind
    origin: str
    path: str
    """It covers all that is below this. There is no final slash."""
    query: str = ""
    agent: str = ""
    """Who answers at an A2A server."""

    @classmethod
    def at(cls, kind: Kind, text: str, agent: str = "") -> "Destination":
        try:
            url = URL(text)
            if url.scheme not in ("http", "https") or not url.host or "@" in url.raw_authority:
                raise ValueError
            if url.raw_query_string and kind in ("upstream", "allow"):
                raise StegwardenError(f"--{kind}: expected a URL with no query")
            return cls(kind, str(url.origin()), url.raw_path.rstrip("/"), url.raw_query_string, agent)
        except ValueError:  # The text is left out: it may hold a key.
            raise StegwardenError(f"--{kind}: expected an http or https URL with no password") from None

    @property
    def url(self) -> str:
        return self.origin + self.path

    def covers(self, origin: str, path: str) -> bool:
        return origin == self.origin and f"{path}/".startswith(f"{self.path}/")


class RequestedUrl(Struct, frozen=True):
    """What an agent asked for, spelt as it was sent."""

    origin: str
    path: str
    query: str

    @property
    def relative(self) -> str:
        return f"{self.path}?{self.query}" if self.query else self.path

    @property
    def absolute(self) -> str:
        return self.origin + self.relative


class Destinations:
    """Finds the destination that a requested URL belongs to."""

    def __init__(self, named: Sequence[Destination]) -> None:
        if len({(one.url, one.query) for one in named}) < len(named):
            raise StegwardenError(
                "a URL is named twice: give each to one of --upstream, --mcp, --a2a, --allow"
            )
        for allowed in (one for one in named if one.kind == "allow"):
            # A server takes many spellings of one path, and the others would fit only the wider destination.
            if any(one.kind != "allow" and allowed.covers(one.origin, one.path) for one in named):
                raise StegwardenError("--allow covers a URL that is to be inspected: allow a narrower path")
        self.named = named
        self.provider = next((one for one in named if one.kind == "upstream"), None)
        """The first model API, which is the one that the policy's keys are for."""
        # An A2A client looks for the card at the root, wherever the agent itself answers.
        cards = (structs.replace(p, path=card, query="") for p in named if p.kind == "a2a" for card in CARDS)
        self._all = [*named, *cards]
        self._schemas: dict[str, LRUCache[str, str]] = {}

    def tool_schemas(self, destination: Destination) -> LRUCache[str, str]:
        """The schemas that an MCP server has listed. An endpoint for posts shares those of its server."""
        servers = [one for one in self.named if one.kind == "mcp" and one.origin == destination.origin]
        server = destination if destination in servers else servers[0]
        return self._schemas.setdefault(server.url, LRUCache(SCHEMA_BYTES, getsizeof=len))

    def find(self, target: RequestedUrl) -> Destination | None:
        """The closest fit. A path that a server might resolve to somewhere else fits nothing."""
        plain = unquote(target.path)
        if ".." in plain or "\\" in plain or "#" in target.absolute:
            return None
        fitting = (one for one in self._all if one.covers(target.origin, target.path))
        return max(fitting, key=lambda one: (len(one.path), one.query == target.query), default=None)

    @contextlib.contextmanager
    def including(self, destination: Destination) -> Iterator[None]:
        self._all.append(destination)
        try:
            yield
        finally:
            self._all.remove(destination)
