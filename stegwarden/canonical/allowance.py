"""How many `invisible` bits a reply may carry."""

from msgspec import Struct

from stegwarden.canonical.hidden_characters import HIDDEN
from stegwarden.canonical.meter import rare_characters


class Allowance(Struct, frozen=True):
    """A number of bits for each reply, and more for each KB of it that a reader can see."""

    per_reply: float = 64
    per_kb: float = 8

    def at(self, size: int) -> int:
        """The allowance for this many visible bytes."""
        return int(self.per_reply + self.per_kb * size / 1024)

    def covers(self, bits: int, text: str) -> bool:
        return bits <= self.per_reply or bits <= self.at(visible_bytes(text))


def visible_bytes(text: str) -> int:
    """Padding must show: hidden characters do not count, and white space only up to half of the rest."""
    text = HIDDEN.sub("", text) if HIDDEN.search(rare_characters(text)) else text
    drawn = len("".join(text.replace("\u2800", " ").split()).encode())
    return min(len(text.encode()), drawn + drawn // 2)
