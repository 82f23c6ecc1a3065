"""Code lengths that need no model.

A Zstandard frame says where it ends and decodes to one text, so frames are a prefix code: at most 2^B
texts cost B bits or less. The meter is given no context, so nothing that the sender knows makes text cheap.
"""

import json
from typing import Any

import zstandard
from msgspec import structs

from stegwarden.messages import Message
from stegwarden.metering.pinned import PinnedSchemas

FRAME_BITS = 8
"""What a reply's shape costs for each message: 4 bits for the field that it is in, and 4 for what follows
it (another message, or an end with its finish reason). A block is one more shape, with no text."""
FAILURE_BITS = FRAME_BITS + 8
"""An error is a shape too, followed by its status. A budget that cannot pay for one is spent."""
FIT_BITS = 1
"""Says whether JSON fits a pinned schema, wherever there is one that it could fit."""


class CompressionMeter:
    """Not safe to share between threads."""

    def __init__(self, tools: dict[str, Any] | None = None, outputs: dict[str, Any] | None = None) -> None:
        parameters = zstandard.ZstdCompressionParameters.from_level(
            1, format=zstandard.FORMAT_ZSTD1_MAGICLESS, min_match=5, write_content_size=False
        )
        self._compress = zstandard.ZstdCompressor(compression_params=parameters).compress
        by_channel = {"tool_call": tools, "message": outputs}
        self.pinned = {channel: PinnedSchemas(named) for channel, named in by_channel.items() if named}

    def bits(self, text: str) -> int:
        return 8 * len(self._compress(text.encode(errors="surrogatepass")))

    def with_pinned_schemas(self, message: Message) -> Message:
        """Put the pinned schemas ahead of the request's, so that canonical JSON is spelt as they expect."""
        pinned = self.pinned.get(message.channel)
        if not pinned or message.read_as != "json":
            return message
        schemas = pinned.applicable(message.label if message.channel == "tool_call" else None)
        return structs.replace(message, schemas=(*map(json.dumps, schemas), *message.schemas))

    def split(self, message: Message, text: str, frame: int) -> tuple[int, int, str | None]:
        """What the text's place costs, what its pinned choices cost, and what is left to charge as text."""
        pinned = self.pinned.get(message.channel)
        if not pinned or message.read_as != "json":
            return frame, 0, text
        is_call = message.channel == "tool_call"
        if fit := pinned.split(text, message.label if is_call else None):
            return (FRAME_BITS if is_call else frame) + FIT_BITS, *fit  # A tool's name is one of the choices.
        return frame + FIT_BITS, 0, text
