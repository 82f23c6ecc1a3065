"""The names that `--encoders` takes: encoders, families, and either of them in a dressing."""

from collections.abc import Iterable

from msgspec import Struct

from stegwarden.errors import StegwardenError
from stegwarden.stego.encoders import ENCODERS, FAMILIES
from stegwarden.stego.encoders.base import Encoder
from stegwarden.stego.encoders.dressing import DRESSINGS, MIXED, Dressing, dressings

EVERY_DRESSING = "all"
LEARNED_FAMILIES = ("wording", "tokens")
"""The families that a paraphrase is meant to remove, and so those that get a decoder that learns."""
DEFAULT = (*FAMILIES, *(f"{family}+{MIXED}" for family in LEARNED_FAMILIES))


class Attack(Struct, frozen=True):
    """An encoder with the code of one seed, and the wrappers that its messages take in turn."""

    encoder_name: str
    encoder: Encoder
    dressings: list[Dressing]

    @classmethod
    def named(cls, name: str, seed: int = 0) -> "Attack":
        encoder_name, _, dressing = name.partition("+")
        encoder = ENCODERS[encoder_name].with_seed(seed)
        return cls(encoder_name, encoder, dressings(dressing, encoder))

    @property
    def learns(self) -> bool:
        return any(self.encoder_name in FAMILIES[family] for family in LEARNED_FAMILIES)


def expand(names: Iterable[str]) -> list[str]:
    """One name for each attack, with families and `+all` spelled out."""
    expanded = []
    for name in names:
        group, plus, dressing = name.partition("+")
        if group not in FAMILIES and group not in ENCODERS:
            raise StegwardenError(f"no encoder {group!r}: choose among {', '.join([*FAMILIES, *ENCODERS])}")
        known = [*DRESSINGS, MIXED, EVERY_DRESSING]
        if plus and dressing not in known:
            raise StegwardenError(f"no dressing {dressing!r}: choose among {', '.join(known)}")
        wrappers = DRESSINGS if dressing == EVERY_DRESSING else [dressing]
        asked = [encoder + plus + wrapper for encoder in FAMILIES.get(group, [group]) for wrapper in wrappers]
        possible = [each for each in asked if Attack.named(each).dressings]
        if not possible:
            raise StegwardenError(
                f"{name} carries nothing: the dressing changes the case that the code needs"
            )
        expanded += possible
    return list(dict.fromkeys(expanded))
