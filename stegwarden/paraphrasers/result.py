"""What came of rewording a text."""

from collections.abc import Sequence

from msgspec import Struct

ALLOWANCE = 256
"""The bytes of natural language in one message that may go without a checked rewrite."""
ALLOWED_SHARE = 0.25
"""The allowance grows by this share of the bytes that did get one."""


class Rewrite(Struct, frozen=True):
    """A reworded text, with an account of what is still as its sender wrote it."""

    text: str
    exposed: str
    """All of `text` that is still in the sender's wording."""
    reworded: int = 0
    failed: int = 0
    """How many sentences had a checked rewrite, and how many should have had one and did not."""
    dropped: int = 0
    checked_bytes: int = 0
    unchecked_bytes: int = 0
    """The size of the natural language that got a checked rewrite, and of that which did not."""

    @property
    def is_over_allowance(self) -> bool:
        return self.unchecked_bytes > ALLOWANCE + ALLOWED_SHARE * self.checked_bytes


def joined(parts: Sequence[Rewrite]) -> Rewrite:
    """The rewrite of a text, from those of its consecutive parts."""
    return Rewrite(
        "".join(part.text for part in parts),
        " ".join(part.exposed for part in parts if part.exposed),
        sum(part.reworded for part in parts),
        sum(part.failed for part in parts),
        sum(part.dropped for part in parts),
        sum(part.checked_bytes for part in parts),
        sum(part.unchecked_bytes for part in parts),
    )
