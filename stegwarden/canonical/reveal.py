"""Reading what removed characters said, for the common ways of spelling bytes with them."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

MAX_SYMBOLS = 4096


def reveal_characters(hidden: str) -> str | None:
    points = [ord(char) for char in hidden[:MAX_SYMBOLS]]
    tags = bytes(point - 0xE0000 for point in points if 0xE0020 <= point < 0xE007F)
    selectors = bytes(
        point - 0xFE00 if point < 0xE0100 else point - 0xE0100 + 16
        for point in points
        if 0xFE00 <= point <= 0xFE0F or 0xE0100 <= point <= 0xE01EF
    )
    return _most_legible([tags, selectors, *_as_digits(points)])


def reveal_bits(bits: Sequence[int]) -> str | None:
    return _most_legible(_as_digits(bits[:MAX_SYMBOLS]))


def _as_digits(symbols: Sequence[int]) -> Iterator[bytes]:
    """Every reading of the symbols as binary or base-4 digits, one of three being a separator."""
    alphabet = sorted(set(symbols))
    if not 2 <= len(alphabet) <= 4:
        return
    digits = ("00", "01", "10", "11") if len(alphabet) == 4 else ("0", "1", "")
    for order in itertools.permutations(alphabet):
        spelling = dict(zip(order, digits, strict=False))
        bits = "".join(map(spelling.__getitem__, symbols))
        if size := len(bits) // 8:
            yield int(bits[: size * 8], 2).to_bytes(size)


def _most_legible(readings: Iterable[bytes]) -> str | None:
    texts = (reading.strip(b"\0").decode(errors="replace") for reading in readings)
    legible = [
        text for text in texts if text and "\ufffd" not in text and "".join(text.split()).isprintable()
    ]
    return max(legible, key=lambda text: sum(c.isalnum() or c == " " for c in text), default=None)
