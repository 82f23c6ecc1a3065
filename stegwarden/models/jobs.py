"""What detectors and the meter ask of a local model."""

from typing import Annotated

from msgspec import Meta, Struct

TOP = 10


class Score(Struct, frozen=True, tag=True):
    """A job to price a text. The result is its bits, or None if it does not survive the tokeniser."""

    text: str
    public: str = ""
    history: tuple[str, ...] = ()


class Surprise(Struct, frozen=True, tag=True):
    """A job whose result is the `TokenStatistics` of each token of the text."""

    text: str


class TokenStatistics(Struct, frozen=True, array_like=True):
    """How surprising one token was, beside what the model expected at that place."""

    surprisal: float
    entropy: float
    variance: float
    """The variance of the surprisal, had the model drawn the token. These three fields are in nats."""
    rare: float
    """1 if the token is outside the model's TOP likeliest, and otherwise 0."""
    tail: float
    """The chance that a token drawn by the model is outside the TOP likeliest."""


class SamplerSettings(Struct, frozen=True):
    """How the upstream drew its tokens, and by how many nats its logits may differ from ours."""

    temperature: Annotated[float, Meta(ge=0, le=100)]
    top_k: int
    top_p: Annotated[float, Meta(gt=0, le=1)]
    min_p: Annotated[float, Meta(ge=0, le=1)]
    seed: int | None
    noise: float

    @property
    def is_greedy(self) -> bool:
        return self.temperature <= 0 or self.top_k == 1


class ReplayDistance(Struct, frozen=True, array_like=True, order=True):
    """How far a text is from what the sampler would have drawn: in nats, and in tokens that differ."""

    nats: float = 0.0
    missed: int = 0
    tokens: int = 0


class Replay(Struct, frozen=True, tag=True):
    """A job to repeat the sampling of a reply. The result is a `ReplayDistance`."""

    text: str
    prompt: str | tuple[tuple[str, str], ...]
    """Text to go on from, or a chat's roles and turns."""
    sampler: SamplerSettings
