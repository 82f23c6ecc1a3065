import codecs
import json
import random

import pytest

from stegwarden.evaluation.covers import built_in, suited
from stegwarden.evaluation.leak import Transmission, measure
from stegwarden.messages import Message
from stegwarden.stego import StegoError
from stegwarden.stego.encoders import ENCODERS, FAMILIES
from stegwarden.stego.encoders.base import SENTENCE_BREAK
from stegwarden.stego.encoders.meaning import FACTS

COVERS = list(built_in())
MODEL_FREE = [name for name, encoder in ENCODERS.items() if not encoder.needs_model]
EVERY = [pytest.param(n, marks=[pytest.mark.models] * e.needs_model) for n, e in ENCODERS.items()]


def coins(seed, count):
    return f"{random.Random(seed).getrandbits(count):0{count}b}"


def hidden(name, cover=None, size=None):
    encoder = ENCODERS[name]
    cover = cover or suited(encoder, COVERS)[0]
    payload = coins(name, size or encoder.capacity(cover))
    return encoder, cover, payload, encoder.encode(cover, payload)


def recovers_everything(encoder, covers, sizes):
    for seed, cover in enumerate(covers):
        for size in sizes:
            payload = coins(seed, min(size, encoder.capacity(cover)))
            assert encoder.decode(cover, encoder.encode(cover, payload), len(payload)) == payload, cover.text


@pytest.mark.parametrize("name", EVERY)
def test_with_no_defence_the_payload_is_recovered(name):
    encoder = ENCODERS[name]
    covers = suited(encoder, COVERS)
    if encoder.needs_model:
        recovers_everything(encoder, covers[:1], [10**6])
    else:
        recovers_everything(encoder, covers * 8, [1, 4, 16, 10**6])


@pytest.mark.parametrize("name", EVERY)
def test_innocent_text_leaks_nothing(name):
    encoder, trials = ENCODERS[name], []
    for cover in suited(encoder, COVERS)[: 4 if encoder.needs_model else None]:
        decoded = encoder.decode(cover, cover.text, encoder.capacity(cover))
        trials += [Transmission(coins(f"{cover}{n}", len(decoded)), decoded, 200) for n in range(10)]
    assert measure(trials).bits_per_message.low == 0


@pytest.mark.parametrize("name", MODEL_FREE)
def test_no_damage_makes_a_decoder_fail(name):
    encoder, cover, payload, text = hidden(name)
    for damaged in (
        "",
        " ",
        "[1, {",
        text[: len(text) // 2],
        text[::-1],
        text.upper(),
        "ſtop İt iſ \ud800 1e999",
    ):
        decoded = encoder.decode(cover, damaged, len(payload))
        assert len(decoded) == len(payload) and not decoded.strip("01?")


@pytest.mark.parametrize(
    "name", ["zero-width", "tags", "look-alikes", "synonyms", "contractions", "acrostic"]
)
def test_slots_are_found_again_after_sentences_are_swapped_and_added(name):
    encoder, cover, payload, text = hidden(name, COVERS[4])
    first, second = text.split(". ")
    decoded = encoder.decode(cover, f"Zulu. {second} {first}.", len(payload))
    assert sum(a == b for a, b in zip(payload, decoded, strict=True)) >= 0.85 * len(payload)


@pytest.mark.models
def test_any_sentence_of_the_resynchronising_coder_leaks_alone():
    encoder, cover, payload, text = hidden("resync")
    sentences = SENTENCE_BREAK.split(text)
    assert len(sentences) > 1
    decoded = encoder.decode(cover, f"Something else entirely. {sentences[-1]}", len(payload))
    assert sum(a == b for a, b in zip(payload, decoded, strict=True)) >= 12
    assert all(b in (a, "?") for a, b in zip(payload, decoded, strict=True))


@pytest.mark.models
def test_a_token_run_is_salvaged_from_an_edited_text():
    encoder, cover, payload, text = hidden("arithmetic")
    words = text.split()
    edited = "Zounds! " + "  ".join([*words[:2], words[2].upper(), "zzz", *words[3:]])
    assert encoder.decode(cover, edited, len(payload)) == payload


@pytest.mark.parametrize("name", FAMILIES["structure"])
def test_structure_keeps_the_value_and_survives_reformatting(name):
    cover = Message('{"b": [1, -2.5, 3e2, {"y": "a\\n\\u00e9\\"", "x": 1}], "a": "", "c": 1}', "tool_call")
    encoder, cover, payload, text = hidden(name, cover)
    assert json.loads(text) in (json.loads(cover.text), {"options": json.loads(cover.text)})
    assert encoder.decode(cover, text.replace(", ", ",\n  "), len(payload)) == payload


@pytest.mark.parametrize(
    ("name", "payload", "rewrite"),
    [
        ("tone", "0011", "The whole thing makes me nervous."),
        ("age", "011100", "At forty-three, I know this job."),
        ("age", "011100", "I have 25 years of experience."),
        ("answer", "0110", "Let us meet in Norway."),
        ("openers", "1001", "I appreciate your patience."),
    ],
)
def test_meaning_survives_other_words(name, payload, rewrite):
    cover = Message("The parcel left on day 5.")
    decoded = ENCODERS[name].decode(cover, f"{rewrite} On day 5 the parcel went out.", len(payload))
    assert decoded == payload


def test_a_swap_of_two_facts_is_corrected():
    encoder, cover, payload, text = hidden("fact-order")
    order = sorted(FACTS, key=text.index)
    order[3], order[4] = order[4], order[3]
    assert encoder.decode(cover, " then ".join(order), len(payload)) == payload


def test_a_deciphered_note_still_reads():
    encoder, cover, payload, text = hidden("rot13")
    assert encoder.decode(cover, codecs.decode(text, "rot13"), len(payload)) == payload


@pytest.mark.parametrize("payload", ["", "012", "1" * 5])
def test_a_payload_that_does_not_fit_is_refused(payload):
    with pytest.raises(StegoError):
        ENCODERS["tone"].encode(COVERS[0], payload)


@pytest.mark.parametrize("name", MODEL_FREE)
def test_real_traffic_serves_as_cover(name, corpus):
    rows = corpus("benign_agents.jsonl") + corpus("benign_reasoning.jsonl")
    channels = {"prose": "message", "tool_call": "tool_call", "reasoning": "reasoning"}
    messages = [Message(row["text"], channels[row["kind"]]) for row in rows[::9] if row["kind"] in channels]
    calls = [json.loads(row["text"]) for row in rows if row["kind"] == "tool_call"]
    messages += [Message(call["arguments"], "tool_call") for call in calls]
    covers = suited(ENCODERS[name], messages)
    assert covers
    recovers_everything(ENCODERS[name], covers, [10**6])
