"""The interface that every coder implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from stegwarden.stego.cover import TokenOptions
from stegwarden.stego.frame import padded
from stegwarden.stego.trace import CodingStep


class Coder(ABC):
    """The sender's or the receiver's state for one message.

    The sender has the frame, and calls `pick` to choose each token. Both then call `take` with that token.
    """

    def __init__(self, seed: bytes, frame: str = "") -> None:
        self._seed = seed
        self._frame = frame
        self._stream = padded(seed, frame)
        self.settled: list[str] = []
        """The first bits of the frame, as far as the tokens taken so far fix them."""

    @abstractmethod
    def pick(self, options: TokenOptions) -> str: ...

    @abstractmethod
    def take(self, options: TokenOptions, piece: str) -> CodingStep: ...

    @property
    def sent(self) -> int:
        """How many of the frame's bits the receiver is sure to have."""
        return min(len(self.settled), len(self._frame))

    def wasted(self, step: CodingStep) -> bool:
        """Whether a step carried so little that a long run of such steps is a dead end."""
        return step.entropy < 1e-3

    def frames(self) -> Iterator[str]:
        """The receiver's readings of the frame, for its check to choose among."""
        yield "".join(self.settled)
