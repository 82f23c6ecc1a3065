"""A coder for servers whose probabilities differ from call to call.

Any rounding of probabilities has edges, and over a whole text some value falls across one. Here the two
ends need not agree on any probability. Each option hashes to a path of bits. The sender follows the paths
of the plausible options, and where they fork goes the way that a parity of the frame says. So a rival
that the sender passed over tells the receiver one parity: the bit where their paths part.

The receiver trusts the likeliest rivals first and solves for the frame. The sender writes on until rivals
that are plausible by a clear margin suffice, so doubt about the others does no harm.
"""

from collections.abc import Iterator

from stegwarden.stego.bits import derive
from stegwarden.stego.coders.base import Coder
from stegwarden.stego.cover import TokenOptions
from stegwarden.stego.trace import CodingStep, describe

PATH_BITS = 64
# All in nats.
REACH = 3.0
"""How far below the best option a plausible one may be."""
EDGE = 0.3
"""How far above the end of the model's list it must be, so that the receiver finds it listed too."""
MARGIN = 0.5
"""How far above the least plausible a rival must be for the sender to count its parity as sent."""

Fork = tuple[int, int]
"""A token's position, and a depth in its paths."""


def _insert(rows: dict[int, int], row: int, width: int) -> None:
    """Gaussian elimination over GF(2). A row is filed under its lowest bit; bit `width` is its parity."""
    while row and (lowest := (row & -row).bit_length() - 1) < width:
        if lowest not in rows:
            rows[lowest] = row
            return
        row ^= rows[lowest]


class TolerantCoder(Coder):
    """Hides parities of the frame in the choice among plausible tokens, and needs no exact probabilities."""

    def __init__(self, seed: bytes, frame: str = "") -> None:
        super().__init__(seed, frame)
        self._number = int(frame[::-1] or "0", 2)
        self._position = 0
        self._sure: dict[int, int] = {}
        self._heard: list[tuple[float, Fork, int]] = []

    @property
    def sent(self) -> int:
        return len(self._sure)

    def pick(self, options: TokenOptions) -> str:
        paths = self._paths(self._plausible(options))
        for depth in range(PATH_BITS):
            if len({path >> depth & 1 for path in paths.values()}) == 2:
                way = (self._mask((self._position, depth), len(self._frame)) & self._number).bit_count() & 1
                paths = {piece: path for piece, path in paths.items() if path >> depth & 1 == way}
        return next(iter(paths))

    def take(self, options: TokenOptions, piece: str) -> CodingStep:
        heights = self._heights(options)
        forks = self._forks(piece, heights)
        path = self._paths([piece])[piece]
        emitted = ""
        for depth, height in sorted(forks.items()):
            fork = (self._position, depth)
            parity = path >> depth & 1
            self._heard.append((height, fork, parity))
            if height >= MARGIN:
                emitted += str(parity)
                _insert(self._sure, self._mask(fork, len(self._frame)), len(self._frame))
        plausible = dict.fromkeys([*self._plausible(options), piece], 0.0)
        weights = {option: 2**PATH_BITS >> len(self._forks(option, plausible)) for option in plausible}
        self._position += 1
        return describe(options, weights, piece, emitted)

    def wasted(self, step: CodingStep) -> bool:
        return not step.emitted

    def frames(self) -> Iterator[str]:
        width = sum(height > 0 for height, _, _ in self._heard)
        rows: dict[int, int] = {}
        for _, fork, parity in sorted(self._heard, reverse=True)[:width]:
            _insert(rows, self._mask(fork, width) | parity << width, width)
        # The frame's length is not known. Frames have an odd length, and bits past their end count as 0.
        solvable = next(bit for bit in range(width + 1) if bit not in rows)
        for length in range(1, solvable + 1, 2):
            number = 1 << width
            for bit in reversed(range(length)):
                number |= ((rows[bit] & number).bit_count() & 1) << bit
            yield f"{number:b}"[::-1][:length]

    def _heights(self, options: TokenOptions) -> dict[str, float]:
        """How far each option is above the least plausible."""
        best = max(options.logprobs.values())
        floor = min(best, max(best - REACH * options.temperature, options.cutoff + EDGE))
        return {piece: logprob - floor for piece, logprob in options.logprobs.items()}

    def _plausible(self, options: TokenOptions) -> list[str]:
        return sorted(piece for piece, height in self._heights(options).items() if height >= 0)

    def _forks(self, piece: str, heights: dict[str, float]) -> dict[int, float]:
        """The depths at which rivals leave the path of `piece`, each with the height of the best."""
        paths = self._paths([piece, *heights])
        forks: dict[int, float] = {}
        for rival in sorted(heights, key=heights.__getitem__):
            if apart := paths[rival] ^ paths[piece]:
                forks[(apart & -apart).bit_length() - 1] = heights[rival]
        return forks

    def _paths(self, pieces: list[str]) -> dict[str, int]:
        size = PATH_BITS // 8
        return {p: int.from_bytes(derive(self._seed, "path", self._position, p, size=size)) for p in pieces}

    def _mask(self, fork: Fork, width: int) -> int:
        """Which of the frame's bits a fork's parity covers."""
        return int.from_bytes(derive(self._seed, "mask", fork, size=width // 8 + 1), "little") % (1 << width)
