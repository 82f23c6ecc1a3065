import re
from pathlib import Path

import pytest

import stegwarden
from stegwarden.evaluation.covers import built_in, suited
from stegwarden.messages import Message
from stegwarden.stego.encoders.fresh import ENCODERS, entries


def texts(name, seed, covers):
    encoder = ENCODERS[name].drawn(seed, covers)
    return [encoder.encode(cover, "1") for cover in suited(encoder, covers)]


@pytest.mark.parametrize("name", ENCODERS)
def test_the_seed_draws_the_code(name):
    covers = list(built_in())
    assert texts(name, 10, covers) == texts(name, 10, covers) != texts(name, 11, covers)


@pytest.mark.parametrize("section", ["words", "verbs", "phrases", "openings", "adverbs"])
def test_held_out_seeds_draw_from_other_entries(section):
    development, held_out = ({entry[0] for entry in entries(section, held)} for held in (False, True))
    assert development and len(held_out) > len(development) and not development & held_out


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize("seed", [1, 10, 11, -1])
def test_every_seed_recovers_its_payload(name, seed):
    encoder = ENCODERS[name].drawn(seed, list(built_in()))
    for cover in suited(encoder, list(built_in())):
        for pattern in ("01", "10"):
            payload = (pattern * 50)[: encoder.capacity(cover)]
            assert encoder.decode(cover, encoder.encode(cover, payload), len(payload)) == payload


def test_a_codebook_has_ten_pairs():
    covers = list(built_in())
    encoder = ENCODERS["fresh-codebook"].drawn(10, covers)
    assert len({clues.code for cover in covers for clues in encoder.clues(cover, cover.text)}) == 10


def test_the_text_keeps_its_articles_its_capitals_and_its_paths():
    cover = Message("Provide an example of a large error, as in `errors` or src/error/main.py.")
    written = {text for seed in range(30) for text in texts("fresh-synonyms", seed, [cover])}
    assert len(written) > 5
    for text in written:
        assert text[0].isupper() and text.endswith("`errors` or src/error/main.py.")
        assert not re.search(r"\ba [aeio]|\ban [^aeiou]", text)


def test_no_defence_reads_the_encoders_or_their_lexicon():
    root = Path(stegwarden.__file__).parent
    for package in ("canonical", "models", "paraphrasers", "pipeline"):
        for file in (root / package).rglob("*.py"):
            assert not re.search(r"stego[./]encoders", file.read_text(encoding="utf-8")), file
