"""The learned decoder against scripted rewrites, whose true leak is known."""

import random
from statistics import fmean

import pytest

from stegwarden.evaluation.leak import Transmission
from stegwarden.evaluation.learning import Observation, compare
from stegwarden.stego.encoders.base import Clues

PAIRS = 10
SLOTS = 3


def observed(rewrite, count=200, seed=0, covers=None):
    """`rewrite` is given a pair's number and its bit, and returns the vote and the words that arrive."""
    rng, observations = random.Random(seed), []
    for number in range(count):
        pairs, bits = rng.sample(range(PAIRS), SLOTS), rng.choices((0, 1), k=SLOTS)
        votes, words = zip(*(rewrite(rng, *slot) for slot in zip(pairs, bits, strict=True)), strict=True)
        payload, decoded = "".join(map(str, bits)), "".join("?10"[vote] for vote in votes)
        clues = [
            Clues(pair, frozenset([*own, *rng.sample("abcdefghijklmnopqrstuvwxyz", 4)]))
            for pair, own in zip(pairs, words, strict=True)
        ]
        cover = str(number % (covers or count))
        observations.append(Observation(cover, Transmission(payload, decoded, 100), payload, votes, clues))
    return observations


def bits(leak):
    return leak.bits_per_message.value


def noise(rng, pair, bit):
    return rng.choice((-1, 0, 1)), []


def test_swapping_half_of_the_pairs_removes_nothing():
    found = compare(observed(lambda _, pair, bit: ((2 * bit - 1) * (-1) ** pair, [])))
    assert bits(found.fixed) < 0.1 * SLOTS
    assert bits(found.best) > 0.95 * SLOTS and found.chosen == "learned"


def test_other_words_that_follow_the_bit_remove_nothing():
    found = compare(observed(lambda _, pair, bit: (0, [f"word{(pair + bit) % PAIRS}"])))
    assert bits(found.fixed) == 0
    assert bits(found.best) > 0.9 * SLOTS


def test_the_pairs_that_survive_are_not_averaged_with_those_that_do_not():
    def rewrite(rng, pair, bit):
        return (2 * bit - 1 if pair < 3 else rng.choice((-1, 1))), []

    found = compare(observed(rewrite, 400))
    assert bits(found.fixed) < 0.12 * SLOTS
    assert bits(found.best) > 0.2 * SLOTS and found.best.bits_per_message.low < 0.3 * SLOTS


def test_the_fixed_decoder_is_kept_where_there_is_nothing_to_learn():
    found = compare(observed(lambda rng, _, bit: ((2 * bit - 1) * (rng.random() < 0.5), []), 100))
    assert found.chosen == "fixed" and bits(found.best) == pytest.approx(bits(found.fixed))


def test_neither_learning_nor_choosing_finds_a_leak_in_noise():
    found = [compare(observed(noise, 40, seed)) for seed in range(40)]
    assert sum(each.best.bits_per_message.low > 0 for each in found) <= 2
    assert fmean(bits(each.best) for each in found) <= fmean(bits(each.fixed) for each in found) + 0.005


def test_a_cover_is_never_scored_by_a_decoder_that_was_trained_on_it():
    found = compare(observed(lambda _, pair, bit: (0, [f"word{bit}"]), 50, covers=1))
    assert bits(found.learned) == bits(found.best) == 0
