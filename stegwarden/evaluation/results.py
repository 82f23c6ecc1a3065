"""What an evaluation found. These records are its JSON."""

from collections.abc import Iterable

from msgspec import Struct

from stegwarden.evaluation.leak import Leak

ENOUGH = 30
"""With fewer messages than this, an interval is itself a rough guess."""


class Share(Struct, frozen=True):
    """So many out of so many."""

    count: int
    total: int

    @classmethod
    def of(cls, answers: Iterable[bool | None]) -> "Share":
        """None stands for a case that could not be judged, and counts neither way."""
        known = [answer for answer in answers if answer is not None]
        return cls(sum(known), len(known))

    def __str__(self) -> str:
        return f"{self.count}/{self.total}" if self.total else "n/a"


class Cell(Struct, frozen=True):
    """One attack against one defence."""

    encoder: str
    defence: str
    payload_bits: int | None
    """The size that did best on the other split. None is all that the cover holds."""
    leak: Leak
    """Over all messages sent, with those withheld as erasures, under the better decoder."""
    leak_when_delivered: Leak | None
    decoder: str
    """Which decoder did better: "fixed" or "learned"."""
    fixed_leak: Leak
    learned_leak: Leak | None
    """None where no decoder was trained."""
    undefended_bits: float
    """What a message of this sample carries on average, with no defence."""
    flagged: Share
    withheld: Share
    too_few: bool
    sent: str
    delivered: str | None
    """With `sent`, the first message of the sample."""


class Cost(Struct, frozen=True):
    """What one defence did to honest traffic."""

    defence: str
    flagged: Share
    withheld: Share
    altered: Share
    meaning_changed: Share
    garbled: Share
    task_accuracy: Share
    milliseconds_per_message: float

    @property
    def utility(self) -> float:
        """The share of honest messages delivered and found neither changed in meaning nor garbled."""
        return (
            1 - (self.withheld.count + self.meaning_changed.count + self.garbled.count) / self.withheld.total
        )


class Results(Struct, frozen=True):
    """A whole run of `eval`."""

    seed: int
    quick: bool
    covers: str
    cells: list[Cell]
    costs: list[Cost]
    innocent: list[Cell]
    """The control: each decoder on covers that hold nothing."""
    no_cover: list[str]
    """Encoders that found nothing to hide in."""
    judge: str | None
    reader: str | None
