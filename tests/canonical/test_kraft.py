"""`invisible` is a bound: the texts that share a visible form have prices that obey Kraft's inequality."""

import itertools
import json
import math
import random
import re
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stegwarden.canonical import prefix_code
from stegwarden.canonical.form import canonicalize, price_as_written
from stegwarden.canonical.meter import InvisibleMeter
from stegwarden.canonical.prefix_code import OPENING_BITS, DeviationCode, StyleCode
from tests.canonical.test_form import CHANNELS


def mass(prices):
    return math.fsum(2.0**-bits for bits in prices)


def test_the_code_for_characters_is_a_prefix_code():
    assert 0.9 < mass(prefix_code.character_bits(chr(point)) for point in range(0x110000)) <= 1


def test_the_code_for_runs_is_a_prefix_code():
    texts = ("".join(run) for size in range(13) for run in itertools.product(" \t", repeat=size))
    assert 0.6 < mass(prefix_code.run_bits(text, " \t") for text in texts) <= 1


def test_a_style_shares_one_opening_among_all_that_follows_it():
    def price(spellings):
        code = StyleCode()
        code.start(position=0)
        for place, spelling in enumerate(spellings):
            code.observe(place % 2, spelling, "a", first_bits=1)
        return code.bits

    sequences = (one for one in itertools.product("abc", repeat=8) if one[0] != "a")
    assert mass(map(price, sequences)) == pytest.approx(2 ** -(OPENING_BITS + 1 + 4))


def test_deviations_share_one_opening():
    def price(spellings):
        code = DeviationCode()
        for offset, spelling in enumerate(spellings):
            if spelling:
                code.add(offset, spelling, first_bits=1)
        return code.bits

    sequences = (one for one in itertools.product(["", "x", "y"], repeat=9) if any(one))
    assert 0.1 < mass(map(price, sequences)) * 2**OPENING_BITS <= 1


def test_the_end_mark_pays_for_every_code_there_is():
    meter = InvisibleMeter()
    for text in (*CHANNELS.values(), "ก\u200bข", "Đ", "* a", "See\\. it"):
        meter.feed(f"\n{text}.", rendered=True)
    others = len(["hidden markup", "the order of keys", "whole floats"])
    assert len(meter.kinds) + others == prefix_code.MAX_CODES
    assert (1 + 2**-OPENING_BITS) ** prefix_code.MAX_CODES <= 2**prefix_code.END_BITS


def as_seen(text):
    """A reader's view of a small alphabet, written without the implementation."""
    text = text.replace("\u200b", "").replace("\u00a0", " ").replace("\u043e", "o")
    return "\n".join(line.rstrip(" \t\r").expandtabs() for line in text.split("\n"))


@pytest.mark.parametrize("alphabet", ["o\u043e\u200b\u00a0\n", "o \t\r\n"])
def test_all_short_texts(alphabet):
    prices = defaultdict(list)
    for size in range(7):
        for letters in itertools.product(alphabet, repeat=size):
            text = "x" + "".join(letters)
            prices[as_seen(text)].append(canonicalize(text, "literal").bits)
    assert max(map(mass, prices.values())) <= 1


SLOTS = [
    ["cost", "cоst", "cᴏst", "co\u200bst", "co\u00adst", "c\uff4fst"],
    [" and ", " and\u00a0", "\u2009and ", " and \u2060"],
    [" so it is done ", " so it is  done ", " so it is\u00a0done "],
    [".\n", ". \n", ".\t\n", ".\r\n", ".\r", ".\u2028"],
    ["\n\n", "\n \n", "\n\t\n"],
    ["\n\tx", "\n        x", "\n \tx", "\n    \tx"],
    [" it's ", " it’s ", " itʼs "],
    [" café ", " cafe\u0301 "],
    [" дом ", " дoм "],
    [" ที่นี่", " ที่\u200bนี่"],
]
MARKDOWN = [
    [" here ", " h&#101;re ", " here<!-- a --> ", " here<!-- b --> ", " he<b></b>re "],
    ["\n\n- item\n\n", "\n\n* item\n\n", "\n\n+ item\n\n", "\n\n-  item\n\n"],
    [" *so* ", " _so_ "],
    [" [a](b) ", ' [a](b "c") ', " [a](<b>) ", " [a]( b) "],
]


def variants(slots):
    return ("The" + "".join(choice) + "end." for choice in itertools.product(*slots))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(SLOTS), min_size=1, max_size=3))
def test_spellings_of_data(slots):
    assert mass(canonicalize(text, "literal").bits for text in set(variants(slots))) <= 1


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(SLOTS + MARKDOWN), min_size=1, max_size=3))
def test_spellings_of_a_reply(slots):
    texts = set(variants(slots))
    assert mass(price_as_written(text, "prose") for text in texts) <= 1
    assert mass({one.text: one.bits for one in map(canonicalize, texts)}.values()) <= 1


@pytest.mark.parametrize(
    "spellings",
    [
        ("\u8c48", "\uf900"),
        ("é", "e\u0301"),
        ("abcdefg x\n", "abcdefg\tx\n"),
        ("abcdef  x\n", "abcdef\tx\n"),
        ("\tx\n", "        x\n"),
        ("\tx\n", "    x\n"),
        ("x\n", "x \n"),
        ("x\n", "x\r\n"),
        ("  x\n\n", "  x\n  \n"),
        ("it's ", "it’s "),
        ("a b", "a\u00a0b"),
        ("a !", "a\u00a0!"),
        ("Ða ", "Đa "),
        ("بيت ", "بیت "),
        ("กข", "กข\u200b"),
        ("So it is. ", "So it is.  "),
    ],
    ids=ascii,
)
def test_a_long_run_of_choices_costs_no_less_than_it_carries(spellings):
    """Adaptive codes can go wrong only at length. By Kraft, a random run is rarely cheaper than its bits."""
    generator = random.Random(0)
    for _ in range(5):
        assert canonicalize("".join(generator.choices(spellings, k=300)) + "X", "literal").bits > 280


def test_spellings_of_json():
    texts = [
        re.sub(r"\s", space, json.dumps([dict(first), dict(second)]))
        for number in (2, 2.0)
        for first in itertools.permutations({"a": number, "b": "x", "c": 1, "d": 0}.items())
        for second in itertools.permutations({"a": 1, "b": "y", "e": 1}.items())
        for space in ("", " ", "\n")
    ]
    assert mass({one.text: one.bits for one in (canonicalize(text, "json") for text in texts)}.values()) <= 1
    assert mass(price_as_written(text, "json") for text in texts) <= 1
