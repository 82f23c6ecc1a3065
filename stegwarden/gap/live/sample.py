"""What the proxy hands over for an audit."""

from msgspec import Struct
from multidict import CIMultiDict

from stegwarden.messages import Message
from stegwarden.upstream.client import Upstream
from stegwarden.wire.call import ModelCall
from stegwarden.wire.format import WireFormat


class PeerMessage(Struct, frozen=True, gc=False):
    """Another agent's message that the caller has not yet answered."""

    index: int
    """Of the item of the history that holds it."""
    sender: str
    text: str


class AuditSample(Struct):
    """A request that has been answered, with all that is needed to send it again."""

    call: ModelCall
    wire_format: WireFormat
    upstream: Upstream
    path: str
    headers: CIMultiDict[str]
    reply: list[Message]
