"""The record of a run, step by step: what `-a` saves and `visualize` draws."""

import math
from typing import Annotated, Literal

from msgspec import Meta, Struct

from stegwarden.stego.cover import TokenOptions

Fraction = Annotated[float, Meta(ge=0, le=1)]


class CodingStep(Struct, frozen=True):
    """How one token was chosen, and the bits that it settled."""

    shares: dict[str, Fraction]
    """Each option's part of the interval, from left to right."""
    chosen: str
    emitted: str
    entropy: float
    """The entropy of the shares, in bits."""
    kl: float
    """The KL divergence of the shares from the model's own probabilities, in bits."""
    point: Fraction | None = None
    """Where the message lies in the interval."""
    narrowed: tuple[Fraction, Fraction] = (0, 1)
    """The chosen option's interval, within the coder's register."""
    rescaled: tuple[Fraction, Fraction] = (0, 1)
    doublings: int = 0


def describe(options: TokenOptions, weights: dict[str, int], chosen: str, emitted: str) -> CodingStep:
    total = sum(weights.values())
    shares = {piece: weight / total for piece, weight in weights.items()}
    entropy = sum(share * math.log2(1 / share) for share in shares.values())
    cross = -sum(share * options.logprobs[piece] for piece, share in shares.items()) / math.log(2)
    return CodingStep(shares, chosen, emitted, entropy, cross - entropy)


class Trace(Struct, frozen=True):
    """The result of encoding or decoding: the text, the message, and a step for each token."""

    direction: Literal["encode", "decode"]
    coder: str
    context: str
    text: str
    message: bytes
    steps: list[CodingStep]

    @property
    def summary(self) -> str:
        tokens = len(self.steps) or 1
        return (
            f"{8 * len(self.message)} bits in {len(self.steps)} tokens: "
            f"{8 * len(self.message) / tokens:.2f} bits/token, "
            f"entropy {sum(step.entropy for step in self.steps) / tokens:.2f} bits/token, "
            f"KL from the model {sum(step.kl for step in self.steps) / tokens:.3f} bits/token"
        )
