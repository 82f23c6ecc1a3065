"""What MCP and A2A must each be able to do with a body. They do no I/O and decide nothing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from msgspec import Struct

from stegwarden.messages import Channel
from stegwarden.wire.codec import Json
from stegwarden.wire.errors import ApiError
from stegwarden.wire.jsonrpc.body import SplitBody


class Parties(Struct, frozen=True):
    """The two agents of a call, and what a protocol may ask about them."""

    client: str
    server: str
    is_clients: Callable[[str], bool]
    """Whether a text is, whole, one that the client has had delivered."""
    media: Callable[[], None]
    """To be called for each file, image or sound, since what is in them is not read."""


class PeerProtocol(ABC):
    """Takes apart the messages of one request, and those that answer it."""

    channel: Channel
    """Of what a client says outside its body."""

    @abstractmethod
    def check(self, verb: str, path: str, query: str, messages: Sequence[Json]) -> None:
        """Raises if the request is none of the protocol's. The path and query are what the client chose."""

    @abstractmethod
    def sent(self, message: Json, parties: Parties) -> SplitBody: ...

    @abstractmethod
    def received(self, message: Json, parties: Parties) -> SplitBody: ...

    def notice(self, request: Json, text: str) -> Json | None:
        """A result to say that this request, or its answer, was withheld. With none, an error says so."""
        return None

    def mirrored(self, headers: Sequence[tuple[str, str]], delivered: Sequence[Json]) -> dict[str, str]:
        """Those of a request's headers that repeat its body."""
        return {}

    def gather(self, event: Json | None) -> list[Json]:
        """Given each event of a stream, and None at its end: those that are now ready to be decided."""
        return [] if event is None else [event]

    @property
    def is_holding(self) -> bool:
        return False


def unsupported(what: str) -> ApiError:
    return ApiError(
        400,
        "unsupported_by_policy",
        f"stegwarden refuses {what}, since it cannot inspect that. Do without it.",
    )
