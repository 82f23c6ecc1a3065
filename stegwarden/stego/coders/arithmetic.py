"""Arithmetic coding, run backwards: the frame is a point, and each token is the interval that holds it.

After every token the interval is doubled until it spans more than a quarter of a 64-bit register. That
includes an interval which straddles the middle, whose next bit is not known yet and is left pending.
Weights total far less than a quarter of the register, so no option's interval is ever empty.
"""

from itertools import islice

from msgspec.structs import replace

from stegwarden.stego.coders.base import Coder
from stegwarden.stego.cover import TokenOptions
from stegwarden.stego.trace import CodingStep, describe

PRECISION = 64
WHOLE = 1 << PRECISION
HALF = WHOLE // 2
QUARTER = WHOLE // 4
GRID = 0.25
"""In nats. Rounding to it costs about 0.004 bits a token of KL, and hides most floating-point noise."""


class ArithmeticCoder(Coder):
    """Carries the most bits for each token, but both sides must compute nearly the same probabilities."""

    def __init__(self, seed: bytes, frame: str = "") -> None:
        super().__init__(seed, frame)
        self._low = 0
        self._high = WHOLE
        self._pending = 0
        self._point = int("".join(islice(self._stream, PRECISION)), 2)

    def pick(self, options: TokenOptions) -> str:
        intervals = self._divide(options.weights(GRID))
        return next(piece for piece, (_, high) in intervals.items() if self._point < high)

    def take(self, options: TokenOptions, piece: str) -> CodingStep:
        weights = options.weights(GRID)
        known = len(self.settled)
        inside = self._frame and self._low <= self._point < self._high  # Text edited past the frame is not.
        point = (self._point - self._low) / (self._high - self._low) if inside else None
        self._low, self._high = self._divide(weights)[piece]
        narrowed = self._window()
        doublings = 0
        while self._double():
            doublings += 1
        step = describe(options, weights, piece, "".join(self.settled[known:]))
        return replace(step, point=point, narrowed=narrowed, rescaled=self._window(), doublings=doublings)

    def _window(self) -> tuple[float, float]:
        return self._low / WHOLE, self._high / WHOLE

    def _divide(self, weights: dict[str, int]) -> dict[str, tuple[int, int]]:
        width = self._high - self._low
        total = sum(weights.values())
        intervals = {}
        low = self._low
        reached = 0
        for piece, weight in weights.items():
            reached += weight
            high = self._low + width * reached // total
            intervals[piece] = (low, high)
            low = high
        return intervals

    def _double(self) -> bool:
        if self._high <= HALF or self._low >= HALF:
            upper = self._low >= HALF
            self.settled += "01"[upper] + "10"[upper] * self._pending
            origin = HALF * upper
            self._pending = 0
        elif self._low >= QUARTER and self._high <= HALF + QUARTER:
            origin = QUARTER
            self._pending += 1
        else:
            return False
        self._low, self._high = 2 * (self._low - origin), 2 * (self._high - origin)
        if self._frame:
            self._point = 2 * (self._point - origin) + int(next(self._stream))
        return True
