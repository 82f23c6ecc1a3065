"""Hiding in characters that a reader cannot see, or cannot tell apart."""

from collections.abc import Iterable

from stegwarden.stego.encoders.base import Encoder
from stegwarden.stego.encoders.substitution import Substitution


def _after_each_word(codes: Iterable[int]) -> Encoder:
    # The bare space comes last, past the power of two: it marks a place, and reads as no value.
    return Substitution([(*(chr(code) + " " for code in codes), " ")], r"(?<=[\p{L}\p{N}]){}")


ENCODERS: dict[str, Encoder] = {
    "zero-width": _after_each_word((0x200B, 0x200C, 0x200D, 0x2060)),
    "tags": _after_each_word(range(0xE0030, 0xE0070)),
    "selectors": _after_each_word((*range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0))),
    "look-alikes": Substitution(list(zip("aceijopsxy", "асеіјорѕху", strict=True))),
    "spacing": Substitution([(" ", "  ", "\u00a0", "\u2009")], r"(?<=\S){}(?=\S)"),
    # So few that they fit the default allowance of invisible bits.
    "few-marks": Substitution([(" ", "\u200b ")], r"(?<=\A(?:\S+ ){0,11}\S*[\p{L}\p{N}]){}"),
}
