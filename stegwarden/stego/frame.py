"""A message as self-delimiting, checked, uniform-looking bits: tag, then length and message under a mask.

The tag is a keyed hash of the message and also chooses the mask, so one key and context can carry many
messages with no nonce, and a misread frame passes for a message once in 2^32 tries.
"""

import hmac
from collections.abc import Iterator
from itertools import chain

from stegwarden.stego.bits import derive, keystream, to_bits, to_bytes, xor

TAG_BITS = 32
_LONGEST_HEADER = TAG_BITS + 64


def _tag(seed: bytes, message: bytes) -> str:
    return to_bits(derive(seed, "tag", message, size=TAG_BITS // 8))


def seal(seed: bytes, message: bytes) -> str:
    # Elias gamma: as many zeros as the number has digits after its first. Short messages stay short.
    digits = f"{len(message) + 1:b}"
    body = "0" * (len(digits) - 1) + digits + to_bits(message)
    tag = _tag(seed, message)
    return tag + xor(body, keystream(seed, "mask", tag))


def padded(seed: bytes, frame: str) -> Iterator[str]:
    """The frame and then endless pseudo-random bits, so that its point never lies on an interval's edge."""
    return chain(frame, keystream(seed, "padding", frame))


def _body(seed: bytes, bits: str) -> str:
    return xor(bits[TAG_BITS:], keystream(seed, "mask", bits[:TAG_BITS]))


def _span(seed: bytes, bits: str) -> tuple[int, int] | None:
    """Where the message lies in the body, once enough of the frame is known to tell."""
    body = _body(seed, bits[:_LONGEST_HEADER])
    start = 2 * body.find("1") + 1
    if not 0 < start <= len(body):
        return None
    return start, start + 8 * (int(body[:start], 2) - 1)


def unseal(seed: bytes, bits: str) -> bytes | None:
    """The message, if `bits` begin with a whole frame that passes its check."""
    span = _span(seed, bits)
    if span is None or len(bits) < TAG_BITS + span[1]:
        return None
    message = to_bytes(_body(seed, bits)[slice(*span)])
    return message if hmac.compare_digest(_tag(seed, message), bits[:TAG_BITS]) else None
