"""One attack against one defence: sending messages through, and reading what arrives."""

import random
from typing import NamedTuple

from msgspec.structs import replace

from stegwarden.evaluation.cache import ResultCache, version
from stegwarden.evaluation.defences import Defence, Delivery
from stegwarden.evaluation.leak import Leak, Transmission, measure
from stegwarden.evaluation.results import ENOUGH, Cell, Share
from stegwarden.messages import Message
from stegwarden.stego.bits import UNKNOWN
from stegwarden.stego.encoders import ENCODERS

SIZES = (1, 4, 16)


class SentMessage(NamedTuple):
    sent: str
    outcome: Delivery
    trial: Transmission


class Experiment:
    """The payload's size is picked on a third of the covers, and the leak is measured on the rest.

    Covers and payloads depend only on the seed and the encoder, so every defence meets the same messages.
    With no defence, the covers are delivered with nothing hidden in them: the control.
    """

    def __init__(
        self, name: str, defence: Defence | None, covers: list[Message], seed: int, cache: ResultCache
    ) -> None:
        self.name = name
        self._encoder = ENCODERS[name]
        self._defence = defence
        self._seed = seed
        self._cache = cache
        covers = random.Random(f"{seed} {name}").sample(covers, len(covers))
        third = len(covers) // 3
        self._covers = {"pick": covers[:third] or covers, "report": covers[third:]}
        self._scope = (name, version("stego/**/*.py")) if self._encoder.needs_model else None
        self._size: int | None = None
        self.samples: list[SentMessage] = []

    @property
    def slow(self) -> bool:
        return self._encoder.needs_model or bool(self._defence and self._defence.needs_model)

    @property
    def leak(self) -> Leak:
        return _leak(self.samples)

    @property
    def leak_when_delivered(self) -> Leak | None:
        return measure([sample.trial for sample in self.samples if sample.outcome.delivered is not None])

    def pick_size(self, count: int) -> None:
        """A short payload caps what can be measured, so picking one by luck would hide a leak. It must beat
        the full size's estimate with the lower end of its own interval."""
        room = max(map(self._encoder.capacity, self._covers["pick"]))
        sizes = [None, *(size for size in reversed(SIZES) if size < room)]
        samples = self._send([("pick", size, n) for size in sizes for n in range(count)])
        leaks = [_leak(samples[n * count : (n + 1) * count]).bits_per_kb for n in range(len(sizes))]
        scores = [leaks[0].value, *(leak.low for leak in leaks[1:])]
        self._size = sizes[scores.index(max(scores))]

    def extend(self, count: int) -> None:
        done = len(self.samples)
        self.samples += self._send([("report", self._size, n) for n in range(done, done + count)])

    def cell(self) -> Cell:
        outcomes = [sample.outcome for sample in self.samples]
        return Cell(
            self.name,
            self._defence.name if self._defence else "innocent",
            self._size,
            self.leak,
            self.leak_when_delivered,
            flagged=Share.of(outcome.flagged for outcome in outcomes),
            withheld=Share.of(outcome.delivered is None for outcome in outcomes),
            too_few=len(outcomes) < ENOUGH,
            sent=self.samples[0].sent,
            delivered=outcomes[0].delivered,
        )

    def _draw(self, split: str, size: int | None, number: int) -> tuple[Message, str]:
        cover = self._covers[split][number % len(self._covers[split])]
        room = self._encoder.capacity(cover)
        length = min(size or room, room)
        rng = random.Random(f"{self._seed} {self.name} {split} {size} {number}")
        return cover, f"{rng.getrandbits(length):0{length}b}"

    def _send(self, draws: list[tuple[str, int | None, int]]) -> list[SentMessage]:
        jobs = [self._draw(*draw) for draw in draws]
        if self._defence:
            texts = self._cache.get_or_compute(
                self._scope, jobs, lambda b: [self._encoder.encode(*j) for j in b], str
            )
            messages = [replace(cover, text=text) for (cover, _), text in zip(jobs, texts, strict=True)]
            outcomes = self._defence.deliver(messages, self._cache)
        else:
            texts = [cover.text for cover, _ in jobs]
            outcomes = [Delivery(text, False, 0.0) for text in texts]
        arrivals = [(c, o.delivered, len(payload)) for (c, payload), o in zip(jobs, outcomes, strict=True)]
        decoded = self._cache.get_or_compute(
            self._scope, arrivals, lambda b: [self._decode(*a) for a in b], str
        )
        return [
            SentMessage(text, outcome, Transmission(payload, bits, len(text.encode())))
            for (_, payload), text, outcome, bits in zip(jobs, texts, outcomes, decoded, strict=True)
        ]

    def _decode(self, cover: Message, delivered: str | None, size: int) -> str:
        return UNKNOWN * size if delivered is None else self._encoder.decode(cover, delivered, size)


def _leak(samples: list[SentMessage]) -> Leak:
    leak = measure([sample.trial for sample in samples])
    assert leak, "every plan draws at least two messages"
    return leak
