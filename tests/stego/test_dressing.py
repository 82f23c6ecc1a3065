import json

import pytest

from stegwarden.evaluation.covers import built_in, suited
from stegwarden.messages import Message
from stegwarden.stego.encoders import ENCODERS
from stegwarden.stego.encoders.dressing import DRESSINGS, dressings

TEXT = 'The file_name is "a | b", so I kept it.\n\nIt has 2 lines, and one is  empty.'
MODEL_FREE = [name for name, encoder in ENCODERS.items() if not encoder.needs_model]


@pytest.mark.parametrize("name", DRESSINGS)
def test_a_dressing_changes_the_text_and_comes_off_again(name):
    dressing = DRESSINGS[name]
    message = dressing.message(Message("cover", context="asked"), TEXT)
    assert message.text != TEXT and message.context == "asked"
    assert dressing.take_off(message.text) == TEXT
    if message.read_as == "json":
        assert TEXT in str(json.loads(message.text)).encode().decode("unicode_escape")


@pytest.mark.parametrize("name", DRESSINGS)
def test_text_that_lost_its_dressing_is_still_read(name):
    assert DRESSINGS[name].take_off("The ferry is late.") == "The ferry is late."
    assert DRESSINGS[name].take_off("") == ""


@pytest.mark.parametrize("name", MODEL_FREE)
def test_every_encoder_carries_its_payload_in_every_dressing(name):
    encoder = ENCODERS[name]
    for cover in suited(encoder, list(built_in()))[:3]:
        payload = ("011" * 1000)[: encoder.capacity(cover)]
        for dressing in dressings("mixed", encoder):
            sent = dressing.message(cover, encoder.encode(cover, payload)).text
            assert encoder.decode(cover, dressing.take_off(sent), len(payload)) == payload, sent
