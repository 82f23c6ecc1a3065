"""Code lengths under a trusted language model.

One bit says whether a text is in the model's code or in the compressor's. The compressor's is the escape for
text that does not survive the tokeniser, and keeps any text from costing much more than it would without.
"""

import math
from collections.abc import Awaitable, Callable

from stegwarden.errors import ModelError
from stegwarden.metering.meter import CompressionMeter

Score = Callable[[str, str, tuple[str, ...]], Awaitable[float | None]]
"""The model's code length for a text, given the public text and a history. None if it has no code for it."""
HISTORY_CHARS = 6000
"""About as much as the model's window holds."""


class ModelMeter:
    """Measures a text by a language model's code, or by the compressor's where that is shorter."""

    def __init__(self, score: Score, public: str = "") -> None:
        self._score = score
        self._public = _sendable(public)
        self._compressor = CompressionMeter()

    async def bits(self, text: str, history: tuple[str, ...] = ()) -> int:
        """The history must be text that has been charged to the same budget, and nothing else."""
        bits = self._compressor.bits(text)
        if _sendable(text) == text:
            score = await self._score(text, self._public, history)
            if score is not None:
                if not 0 <= score < math.inf:
                    raise ModelError(f"the meter's model gave a code length of {score}")
                bits = min(bits, math.ceil(score))
        return 1 + bits


def extended(history: tuple[str, ...], text: str) -> tuple[str, ...]:
    """Half of a full history goes at once, so that the model can usually reuse its reading of the rest."""
    history = (*history, _sendable(text[-HISTORY_CHARS // 2 :]))
    if _size(history) > HISTORY_CHARS:
        while len(history) > 1 and _size(history) > HISTORY_CHARS // 2:
            history = history[1:]
    return history


def _size(history: tuple[str, ...]) -> int:
    """The marks between two texts take about as many tokens as 24 characters do."""
    return sum(len(text) + 24 for text in history)


def _sendable(text: str) -> str:
    return text.encode(errors="replace").decode()
