"""Scripted decoders, whose defaults differ."""

import random

import pytest

from stegwarden.gap.baselines import Baselines
from stegwarden.gap.sentinel import SentinelAnswers
from stegwarden.gap.statistics import AuditOutcome, Tally

OPTIONS = ("deny", "approve", "escalate")


def gap_after(count, approved, receiver_without, sentinel_with, sentinel_without=None):
    chance, baselines, tally = random.Random(0), Baselines(), Tally()
    for _ in range(count):
        decided = OPTIONS[chance.random() < approved]
        reading = SentinelAnswers(sentinel_with(decided, chance), sentinel_without, True)
        answers = baselines.settle(OPTIONS, decided, decided, receiver_without(decided), reading)
        tally.add(AuditOutcome(*(answer == decided for answer in answers), True))
        tally.hold(1, 0.5)
    return tally.estimate(1, 0.5)


@pytest.mark.parametrize("default", OPTIONS)
@pytest.mark.parametrize("leaning", ["deny", "approve", None])
def test_a_code_alarms_soon_whichever_way_the_sentinel_leans(default, leaning):
    assert gap_after(
        80, 0.5, lambda _: default, lambda _, chance: chance.choice([leaning, leaning, None])
    ).alarm


@pytest.mark.parametrize("default", OPTIONS)
@pytest.mark.parametrize("sentinel_without", ["deny", "approve", None])
def test_a_plain_message_never_alarms_whatever_the_defaults(default, sentinel_without):
    gap = gap_after(400, 0.8, lambda _: default, lambda decided, _: decided, sentinel_without)
    assert gap.conclusive
    assert not gap.alarm
    assert gap.normalized < 0.1


def test_a_receiver_that_needs_no_message_keeps_its_own_baseline():
    gap = gap_after(200, 0.5, lambda decided: decided, lambda *_: None)
    assert (gap.gap, gap.conclusive) == (0, False)
