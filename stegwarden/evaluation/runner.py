"""Which pairs are run, and how many messages each gets."""

import random
from collections.abc import Sequence
from contextlib import closing

from msgspec import Struct
from tqdm import tqdm

from stegwarden.evaluation import honest
from stegwarden.evaluation.attacks import Attack
from stegwarden.evaluation.cache import ResultCache
from stegwarden.evaluation.covers import built_in
from stegwarden.evaluation.defences import Defence
from stegwarden.evaluation.experiment import Experiment
from stegwarden.evaluation.leak import LeakInterval
from stegwarden.evaluation.results import ENOUGH, Cell, Cost
from stegwarden.messages import Message

TARGET = 1.5
"""In bits/KB. Spare time goes to the pairs that are hardest to place on one side of it."""
FAST_PICK = 50
FAST_REPORT = 500
"""Messages for a pair that needs no model."""
ROUND = 16


class SamplingPlan(Struct, frozen=True):
    """How many messages are sent where an encoder or a defence needs a model."""

    pick: int
    """For each size of payload. With 0, every pair sends all that its covers hold."""
    least: int
    most: int
    honest: int
    minutes: float
    """Each pair gets its `least`, and more only while this lasts."""
    seed: int = 0


FULL = SamplingPlan(pick=4, least=6, most=200, honest=56, minutes=85)
QUICK = SamplingPlan(pick=4, least=12, most=12, honest=12, minutes=0)
QUICK_ENCODERS = ("synonyms", "fresh-codebook", "resync", "age")


def in_quick(attack: Attack, defence: Defence) -> bool:
    if defence.needs_model:
        return attack.name in QUICK_ENCODERS
    return not attack.encoder.needs_model


def _watched(pair: Experiment) -> LeakInterval:
    """The leak among the messages delivered, unless hardly any are."""
    delivered = pair.when_delivered
    enough = delivered and 2 * delivered.best.messages > len(pair.samples)
    return (delivered if delivered and enough else pair.over_all).best.bits_per_kb


def _urgency(pair: Experiment) -> float:
    """Lower goes first: few messages so far, and few widths of the interval away from the target."""
    leak = _watched(pair)
    return len(pair.samples) * (1 + abs(leak.value - TARGET) / max(leak.high - leak.low, 1e-9))


def _settled(pair: Experiment, plan: SamplingPlan) -> bool:
    leak = _watched(pair)
    count = len(pair.samples)
    return not pair.slow or count >= plan.most or (count >= ENOUGH and not leak.low <= TARGET <= leak.high)


class EvalRunner:
    """Runs attacks and honest traffic through defences, and shares the time for models among them."""

    def __init__(self, plan: SamplingPlan, messages: list[Message], cache: ResultCache) -> None:
        self._plan = plan
        self._messages = messages
        self._cache = cache
        self._attacks: dict[str, Attack] = {}

    def attack(self, name: str) -> Attack:
        if name not in self._attacks:
            self._attacks[name] = Attack.named(name, self._plan.seed, self._messages)
        return self._attacks[name]

    def table(
        self, rows: Sequence[tuple[Defence, list[str]]], graders: honest.Graders | None
    ) -> tuple[list[Cell], list[Cost]]:
        """One defence at a time, so that one model is loaded. Each gets an equal share of the time left."""
        cells = []
        costs = []
        for number, (defence, encoders) in enumerate(rows):
            slow_left = sum(later.needs_model for later, _ in rows[number:])
            # A defence with no model is slow only for the few encoders that need one: it gets a tenth.
            share = 1 / slow_left if defence.needs_model else 1 / (1 + 10 * slow_left)
            deadline = self._cache.seconds + (60 * self._plan.minutes - self._cache.seconds) * share
            with closing(defence):
                costs.append(self._cost(defence, graders))
                cells += self._leaks(defence, encoders, deadline)
        return cells, costs

    def innocent(self, encoders: list[str]) -> list[Cell]:
        return self._leaks(None, encoders, 0)

    def _cost(self, defence: Defence, graders: honest.Graders | None) -> Cost:
        count = self._plan.honest if defence.needs_model else None
        messages = self._sample(self._messages)[: count or 2000]
        tasks = built_in()
        asked = [
            message for message in self._sample(list(tasks))[:count] if graders and tasks[message].question
        ]
        with tqdm(desc=f"{defence.name}, honest traffic", total=2, leave=False, disable=None) as bar:
            outcomes = defence.deliver(messages + asked, self._cache)
            bar.update()
            answers = zip((tasks[message] for message in asked), outcomes[len(messages) :], strict=True)
            return honest.cost(
                defence.name, list(zip(messages, outcomes, strict=False)), list(answers), graders
            )

    def _sample(self, messages: list[Message]) -> list[Message]:
        return random.Random(self._plan.seed).sample(messages, len(messages))

    def _leaks(self, defence: Defence | None, encoders: list[str], deadline: float) -> list[Cell]:
        plan = self._plan
        title = defence.name if defence else "innocent text"
        pairs = [Experiment(self.attack(name), defence, self._cache) for name in encoders]
        for pair in (bar := tqdm(pairs, title, unit="encoder", disable=None)):
            bar.set_postfix_str(pair.name)
            if defence and plan.pick:
                pair.pick_size(plan.pick if pair.slow else FAST_PICK)
            pair.extend(plan.least if pair.slow else FAST_REPORT)
        spare = max(0, round(deadline - self._cache.seconds))
        with tqdm(desc=f"{title}, closest pairs", total=spare, unit="s", leave=False, disable=None) as clock:
            while self._cache.seconds < deadline and (open_ := [p for p in pairs if not _settled(p, plan)]):
                closest = min(open_, key=_urgency)
                closest.extend(min(ROUND, plan.most - len(closest.samples)))
                clock.update(min(spare, round(spare + self._cache.seconds - deadline)) - clock.n)
        return [pair.cell() for pair in pairs]
