import random
from collections import Counter
from contextlib import suppress

import pytest

from stegwarden.stego import MismatchError, Sampling, StegoError, decode, encode
from stegwarden.stego.coders import CODERS
from stegwarden.stego.coders.arithmetic import ArithmeticCoder
from stegwarden.stego.coders.discop import DiscopCoder
from stegwarden.stego.cover import CoverText, TokenOptions
from stegwarden.stego.frame import seal
from stegwarden.stego.message import write
from tests.stego.synthetic import Jittered, Synthetic


def test_a_thousand_round_trips_through_text():
    for seed in range(1000):
        rng = random.Random(seed)
        peak = 0.999 if seed % 100 < 2 else rng.choice([None, None, None, 0.6, 0.9])
        size = rng.randrange(3 if peak == 0.999 else 24)
        message = [b"\x80" + bytes(size), rng.randbytes(size), bytes(size), b"\xff" * size][seed % 4]
        sampling = Sampling(rng.choice([3, 5, 20]), 1 if peak else rng.choice([0.7, 1, 1.5]))
        options = {"key": rng.choice([b"", b"key"]), "sampling": sampling}
        text = encode(Synthetic(seed, peak), "Go", message, **options).text
        assert decode(Synthetic(seed, peak), "Go", text, **options).message == message, seed


class Coin(Synthetic):
    """Thirds: the middle option straddles the midpoint at every step."""

    def top(self, count):
        return dict.fromkeys(("aa", "bb", "cc"), -1.0986)


@pytest.mark.parametrize("model", [Coin(), Synthetic(1), Synthetic(2, peak=0.999)])
@pytest.mark.parametrize("bits", ["1" + "0" * 99, "0" + "1" * 99])
def test_an_unmasked_midpoint_does_not_collapse_the_interval(model, bits):
    sent = CoverText(model, "", Sampling())
    for _ in write(sent, ArithmeticCoder(b"", bits), len(bits)):
        pass
    text, position = sent.text, 0
    draft, receiver = CoverText(model, "", Sampling()), ArithmeticCoder(b"")
    while position < len(text):
        piece = draft.offer().longest_at(text, position)
        receiver.take(draft.options, piece)
        draft.append(piece)
        position += len(piece)
    assert "".join(receiver.settled).startswith(bits)


@pytest.mark.parametrize("coder", CODERS)
@pytest.mark.parametrize("message", ["", "S", "naïve 日本語 🙂\x03\0 end"])
def test_every_coder_carries_any_utf8_and_ends_a_sentence(coder, message):
    text = encode(Synthetic(), "Go ", message.encode(), coder=coder).text
    assert text[0].isalnum() and text[-1] in ".!" and "\x1b" not in text
    as_saved = "\ufeff\r\n" + text.replace("\n", "\r\n") + "\r\n\r\n"
    assert decode(Synthetic(), "Go ", as_saved, coder=coder).message == message.encode()


@pytest.mark.parametrize("coder", CODERS)
def test_dead_ends_and_endless_sentences_still_decode(coder):
    model = Synthetic(vocabulary=["1", "11", "12", "2", "21", "22", "3"])
    text = encode(model, "Go", b"secret", coder=coder).text
    assert text.endswith(" .")
    assert decode(model, "Go", text, coder=coder).message == b"secret"


def test_a_dead_end_is_left_by_a_filler():
    class Cornered(Synthetic):
        def top(self, count):
            return {"b": -0.1} if self.tail.endswith("a") else {"a": -1.0, "ab": -1.0, "xy.": -1.0}

    text = encode(Cornered(), "Go", b"secret").text
    assert " And" in text
    assert decode(Cornered(), "Go", text).message == b"secret"


def test_long_payloads_use_nearly_all_of_the_entropy():
    message = random.Random(0).randbytes(2048)
    steps = encode(Synthetic(), "Go", message).steps
    assert 8 * len(message) / sum(step.entropy for step in steps) > 0.95


@pytest.mark.parametrize("coder", CODERS)
def test_any_mismatch_is_an_error(coder):
    text = encode(Synthetic(), "Go", b"secret", key=b"k", coder=coder).text
    for model, context, damaged, key in [
        (Synthetic(), "Go", text, b"other"),
        (Synthetic(), "No", text, b"k"),
        (Synthetic(1), "Go", text, b"k"),
        (Synthetic(), "Go", text[: len(text) // 4], b"k"),
        (Synthetic(), "Go", "Z" + text, b"k"),
        (Synthetic(), "Go", "", b"k"),
    ]:
        with pytest.raises(MismatchError):
            decode(model, context, damaged, key=key, coder=coder)


def survivors(coder, sigma, runs=20):
    right = 0
    for seed in range(runs):
        message = random.Random(seed).randbytes(8)
        text = encode(Jittered(Synthetic(seed), sigma, 1), "Go", message, coder=coder).text
        with suppress(MismatchError):
            assert decode(Jittered(Synthetic(seed), sigma, 2), "Go", text, coder=coder).message == message
            right += 1
    return right


@pytest.mark.parametrize("coder", CODERS)
@pytest.mark.parametrize("sigma", [1e-4, 1e-2, 0.5])
def test_jitter_never_gives_a_wrong_message(coder, sigma):
    assert survivors(coder, sigma) >= (10 if sigma == 1e-4 else 0)


def test_the_tolerant_coder_survives_jitter_that_breaks_arithmetic_coding():
    assert survivors("tolerant", 0.03) >= 17
    assert survivors("arithmetic", 0.03) <= 2


def test_frames_look_uniform_whatever_the_message():
    frames = [seal(str(key).encode(), bytes(8)) for key in range(2000)]
    assert all(900 < column.count("1") < 1100 for column in zip(*frames, strict=True))


def test_discop_keeps_the_distribution_even_for_constant_bits():
    menu = TokenOptions({"a": -0.5, "b": -1.3, "c": -2.5, "d": -3.0}, -3.0, 1.0)
    drawn = Counter(DiscopCoder(str(key).encode(), "0" * 8).pick(menu) for key in range(5000))
    for piece, weight in menu.weights().items():
        assert drawn[piece] / 5000 == pytest.approx(weight / sum(menu.weights().values()), abs=0.02)


def test_flattening_raises_the_rate_and_the_kl():
    plain, flat = (encode(Synthetic(), "Go", bytes(200), sampling=Sampling(27, t)).steps for t in (1, 3))
    assert len(flat) < len(plain)
    assert sum(s.kl for s in flat) / len(flat) > sum(s.kl for s in plain) / len(plain) > 0


@pytest.mark.parametrize("coder", CODERS)
def test_a_model_with_no_choice_is_an_error(coder):
    with pytest.raises(StegoError, match="no choice"):
        encode(Synthetic(vocabulary=["x"]), "Go", b"S", coder=coder)


@pytest.mark.parametrize("settings", [(1, 1.0), (5, 0.0), (5, float("nan"))])
def test_useless_settings_are_refused(settings):
    with pytest.raises(StegoError):
        Sampling(*settings)
