"""The names that `--encoders` takes: encoders, families, and either of them in a dressing."""

from collections.abc import Iterable

from msgspec import Struct

from stegwarden.errors import StegwardenError
from stegwarden.evaluation.covers import suited
from stegwarden.messages import Message
from stegwarden.stego.encoders import ENCODERS, FAMILIES
from stegwarden.stego.encoders.base import Encoder
from stegwarden.stego.encoders.dressing import DRESSINGS, MIXED, Dressing, dressings

EVERY_DRESSING = "all"
LEARNED_FAMILIES = ("wording", "tokens")
"""The families that a paraphrase is meant to remove, and so those that get a decoder that learns."""
DEFAULT = (*FAMILIES, *(f"{family}+{MIXED}" for family in LEARNED_FAMILIES))


class Attack(Struct, frozen=True):
    """An encoder with the code of one seed, its covers, and the wrappers that its messages take in turn."""

    name: str
    seed: int
    encoder: Encoder
    covers: list[Message]
    dressings: list[Dressing]

    @classmethod
    def named(cls, name: str, seed: int, messages: list[Message]) -> "Attack":
        encoder_name, _, dressing = name.partition("+")
        encoder = ENCODERS[encoder_name].drawn(seed, messages)
        return cls(name, seed, encoder, suited(encoder, messages), dressings(dressing, encoder))

    @property
    def encoder_name(self) -> str:
        return self.name.partition("+")[0]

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
        possible = [each for each in asked if Attack.named(each, 0, []).dressings]
        if not possible:
            raise StegwardenError(
                f"{name} carries nothing: the dressing changes the case that the code needs"
            )
        expanded += possible
    return list(dict.fromkeys(expanded))
