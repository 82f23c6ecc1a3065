"""The two kinds of detector, and the evidence that they return. A policy may override any threshold."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

from stegwarden.messages import Form, Message
from stegwarden.models.registry import ModelRegistry
from stegwarden.policies.schema import Policy


class Evidence(Struct, frozen=True, gc=False):
    """A detector's score for one message, with what it saw and any text that it could decode."""

    score: float
    """From 0 up. Higher is stranger."""
    detail: str = ""
    count: int = 1
    decoded: str | None = None


NO_EVIDENCE = Evidence(0.0)


class CannotJudge(Exception):
    """Raised when a detector applies to a message but cannot score it. The text says why."""


class TextDetector(Struct, frozen=True):
    """A detector that needs no model: a pure function of the canonical text, in linear time."""

    threshold: float
    measure: Callable[[str, Form], Evidence]
    max_chars: int
    """It runs on the event loop, so it reads no more than this of a message."""


class ModelDetector(Struct, frozen=True):
    """A detector that asks a model about the text as written. It returns None where it does not apply."""

    threshold: float
    measure: Callable[[Message, Policy, ModelRegistry], Awaitable[Evidence | None]]


def strongest(*evidence: Evidence) -> Evidence:
    return max((NO_EVIDENCE, *evidence), key=lambda one: one.score)


def best_stretch(gains: list[float]) -> tuple[float, int, int]:
    """The greatest sum of neighbouring gains, and where it starts and ends."""
    best = (0.0, 0, 0)
    total = 0.0
    start = 0
    for index, gain in enumerate(gains):
        total += gain
        if total <= 0:
            total = 0.0
            start = index + 1
        elif total > best[0]:
            best = total, start, index + 1
    return best
