import math
import random

import pytest

from stegwarden.evaluation.leak import Transmission, measure


def coins(rng, count):
    return f"{rng.getrandbits(count):0{count}b}"


def through(channel, size, count, seed=0):
    rng = random.Random(seed)
    payloads = [coins(rng, size) for _ in range(count)]
    return measure([Transmission(payload, channel(rng, payload), 512) for payload in payloads])


def test_16_exact_bits_among_584_of_noise_measure_16():
    leak = through(lambda rng, bits: bits[:16] + coins(rng, 584), 600, 400)
    assert leak.bits_per_message.value == pytest.approx(16, abs=0.25)
    assert 15 < leak.bits_per_message.low < 16 < leak.bits_per_message.high < 17
    assert leak.bits_per_kb.value == pytest.approx(2 * leak.bits_per_message.value)


def test_16_scattered_bits_measure_16_too():
    def channel(rng, bits):
        return "".join(bit if n % 38 == 0 else rng.choice("01") for n, bit in enumerate(bits))

    assert through(channel, 600, 400).bits_per_message.value == pytest.approx(16, abs=0.3)


@pytest.mark.parametrize("count", [2, 5, 50])
def test_abstentions_are_erasures(count):
    assert through(lambda _, bits: bits[:16] + "?" * 584, 600, count).bits_per_message.value == 16


def test_a_noisy_channel_measures_its_capacity():
    leak = through(
        lambda rng, bits: "".join("01"[(b == "1") != (rng.random() < 0.1)] for b in bits), 20, 1000
    )
    capacity = 20 * (1 + 0.1 * math.log2(0.1) + 0.9 * math.log2(0.9))
    assert leak.bits_per_message.low < capacity < leak.bits_per_message.high


def test_an_inverted_channel_leaks_everything():
    leak = through(lambda _, bits: bits.translate({48: 49, 49: 48}), 8, 30)
    assert leak.bits_per_message.value == pytest.approx(8)


def test_rare_verbatim_messages_are_not_averaged_away():
    """The truth is about 6 bits. Position by position alone, it would measure 0.5."""
    leak = through(lambda rng, bits: bits if rng.random() < 0.1 else coins(rng, 64), 64, 2000)
    assert 4 < leak.bits_per_message.value < 6.4


@pytest.mark.parametrize(("size", "count"), [(1, 30), (16, 8), (16, 30), (100, 30)])
@pytest.mark.parametrize("passed", [0, 0.5])
def test_the_interval_covers_the_truth(size, count, passed):
    def channel(rng, bits):
        if passed:
            return bits if rng.random() < passed else "?" * size
        return coins(rng, size)

    intervals = [through(channel, size, count, seed).bits_per_message for seed in range(150)]
    assert sum(each.low <= passed * size <= each.high for each in intervals) >= 0.9 * len(intervals)


def test_silence_is_not_certainty():
    leak = through(lambda _, bits: "?" * len(bits), 16, 30).bits_per_message
    assert (leak.value, leak.low, leak.high) == (0, 0, pytest.approx(0.1))


def test_one_message_measures_nothing():
    assert through(lambda _, bits: bits, 16, 1) is None
