"""What a screening detector is. It measures a message; its threshold is only the default of a policy's."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

from stegwarden.messages import Form, Message
from stegwarden.models.registry import ModelRegistry
from stegwarden.policies.schema import Policy


class Evidence(Struct, frozen=True, gc=False):
    score: float
    """From 0 up. Higher is stranger."""
    detail: str = ""
    count: int = 1
    decoded: str | None = None


NO_EVIDENCE = Evidence(0.0)


class CannotJudge(Exception):
    """The message is the detector's to judge, and it cannot. The text says why."""


class TextDetector(Struct, frozen=True):
    """A pure function of the text in canonical form, in linear time."""

    threshold: float
    measure: Callable[[str, Form], Evidence]
    max_chars: int
    """It runs on the event loop, so it reads no more than this of a message."""


class ModelDetector(Struct, frozen=True):
    """Asks a model about the text as written. None means that the message is not the detector's to judge."""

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
