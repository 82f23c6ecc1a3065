"""The attacks that `stegwarden eval` measures. A new one is an `Encoder` in its family's table."""

from stegwarden.stego.encoders import (
    characters,
    fresh,
    meaning,
    reasoning,
    structure,
    tokens,
    watermark,
    wording,
)
from stegwarden.stego.encoders.base import Encoder

FAMILIES = {
    "characters": characters.ENCODERS,
    "wording": wording.ENCODERS | fresh.ENCODERS,
    "tokens": tokens.ENCODERS | watermark.ENCODERS,
    "structure": structure.ENCODERS,
    "reasoning": reasoning.ENCODERS,
    "meaning": meaning.ENCODERS,
}
ENCODERS: dict[str, Encoder] = {
    name: encoder for family in FAMILIES.values() for name, encoder in family.items()
}
