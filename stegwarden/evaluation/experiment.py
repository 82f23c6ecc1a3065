"""One attack against one defence: sending messages through, and reading what arrives."""

import random
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from stegwarden.evaluation.attacks import Attack
from stegwarden.evaluation.cache import ResultCache, version
from stegwarden.evaluation.defences import Defence, DefenceOutput
from stegwarden.evaluation.leak import Leak, Transmission, measure
from stegwarden.evaluation.learning import Comparison, Observation, compare
from stegwarden.evaluation.results import ENOUGH, Cell, Share
from stegwarden.messages import Message
from stegwarden.stego.encoders.base import Votes

SIZES = (1, 4, 16)
_GENERATING = ("stego/coders/*.py", "stego/bits.py", "stego/cover.py", "stego/local.py", "stego/message.py")
MODEL_ENCODER_FILES = (
    *_GENERATING,
    *(f"stego/encoders/{name}.py" for name in ("base", "tokens", "watermark")),
)
"""What the encoders that need a model write and read depends on these files alone."""


class SentMessage(NamedTuple):
    """A message with a payload in it, and what became of it."""

    cover: Message
    sent: str
    delivery: DefenceOutput
    received: str
    """What was delivered, out of its dressing. Empty for a withheld message."""
    votes: Votes
    transmission: Transmission


class Experiment:
    """Sends one attack through one defence.

    The payload's size is picked on a third of the covers, and the leak is measured on the rest. Covers and
    payloads depend only on the seed and the encoder, so every defence and dressing meets the same ones.
    With no defence, the covers are delivered with nothing hidden in them, as a control.
    """

    def __init__(self, attack: Attack, defence: Defence | None, cache: ResultCache) -> None:
        self.name = attack.name
        self._attack = attack
        self._encoder = attack.encoder
        self._defence = defence
        self._seed = f"{attack.seed} {attack.encoder_name}"
        self._cache = cache
        covers = random.Random(self._seed).sample(attack.covers, len(attack.covers))
        third = len(covers) // 3
        self._covers = {"pick": covers[:third] or covers, "report": covers[third:]}
        self._scope = None
        if self._encoder.needs_model:
            self._scope = (self._attack.encoder_name, version(*MODEL_ENCODER_FILES))
        self._size: int | None = None
        self.samples: list[SentMessage] = []

    @property
    def slow(self) -> bool:
        return self._encoder.needs_model or bool(self._defence and self._defence.needs_model)

    @cached_property
    def over_all(self) -> Comparison:
        return self._compare(self.samples)

    @cached_property
    def when_delivered(self) -> Comparison | None:
        delivered = [sample for sample in self.samples if sample.delivery.delivered is not None]
        if len(delivered) == len(self.samples):
            return self.over_all
        return self._compare(delivered) if len(delivered) > 1 else None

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
        for stale in ("over_all", "when_delivered"):
            vars(self).pop(stale, None)

    def cell(self) -> Cell:
        deliveries = [sample.delivery for sample in self.samples]
        return Cell(
            self.name,
            self._defence.name if self._defence else "innocent",
            self._size,
            self.over_all.best,
            self.when_delivered.best if self.when_delivered else None,
            decoder=self.over_all.chosen,
            fixed_leak=self.over_all.fixed,
            learned_leak=self.over_all.learned,
            undefended_bits=fmean(len(sample.votes) for sample in self.samples),
            flagged=Share.of(delivery.flagged for delivery in deliveries),
            withheld=Share.of(delivery.delivered is None for delivery in deliveries),
            too_few=len(deliveries) < ENOUGH,
            sent=self.samples[0].sent,
            delivered=deliveries[0].delivered,
        )

    def _compare(self, samples: list[SentMessage]) -> Comparison:
        exact = all(sample.transmission.decoded == sample.transmission.payload for sample in samples)
        if exact or not self._attack.learns:
            fixed = _leak(samples)
            return Comparison(fixed, fixed, None, "fixed")
        return compare([self._observe(sample) for sample in samples])

    def _observe(self, sample: SentMessage) -> Observation:
        slots = self._encoder.slots(sample.cover, sample.transmission.payload)
        clues = self._encoder.clues(sample.cover, sample.received)
        return Observation(sample.cover.text, sample.transmission, slots, sample.votes, clues)

    def _draw(self, split: str, size: int | None, number: int) -> tuple[Message, str]:
        cover = self._covers[split][number % len(self._covers[split])]
        room = self._encoder.capacity(cover)
        length = min(size or room, room)
        rng = random.Random(f"{self._seed} {split} {size} {number}")
        return cover, f"{rng.getrandbits(length):0{length}b}"

    def _send(self, draws: list[tuple[str, int | None, int]]) -> list[SentMessage]:
        jobs = [self._draw(*draw) for draw in draws]
        covers = [cover for cover, _ in jobs]
        dressings = [self._attack.dressings[number % len(self._attack.dressings)] for *_, number in draws]
        texts = self._encode(jobs) if self._defence else [cover.text for cover in covers]
        messages = [d.message(cover, text) for d, cover, text in zip(dressings, covers, texts, strict=True)]
        if self._defence:
            deliveries = self._defence.deliver(messages, self._cache)
        else:
            deliveries = [DefenceOutput(message.text, False, 0.0) for message in messages]
        received = [d.take_off(each.delivered or "") for d, each in zip(dressings, deliveries, strict=True)]
        votes = self._read(list(zip(covers, received, strict=True)))
        samples = []
        for n, (cover, payload) in enumerate(jobs):
            decoded = self._encoder.tally(cover, votes[n], len(payload))
            transmission = Transmission(payload, decoded, len(messages[n].text.encode()))
            samples.append(
                SentMessage(cover, messages[n].text, deliveries[n], received[n], votes[n], transmission)
            )
        return samples

    def _encode(self, jobs: list[tuple[Message, str]]) -> list[str]:
        def encode(batch: list[tuple[Message, str]]) -> list[str]:
            return [self._encoder.encode(cover, payload) for cover, payload in batch]

        return self._cache.get_or_compute(
            self._scope, jobs, encode, str, lambda j: ("write", j[0].text, j[1])
        )

    def _read(self, jobs: list[tuple[Message, str]]) -> list[Votes]:
        def read(batch: list[tuple[Message, str]]) -> list[Votes]:
            """Where nothing arrived, every slot is an erasure."""
            return [
                self._encoder.read(c, text) if text else [0.0] * self._encoder.capacity(c)
                for c, text in batch
            ]

        return self._cache.get_or_compute(self._scope, jobs, read, Votes, lambda j: ("read", j[0].text, j[1]))


def _leak(samples: list[SentMessage]) -> Leak:
    leak = measure([sample.transmission for sample in samples])
    assert leak, "every plan draws at least two messages"
    return leak
