import itertools
import math
import random

import pytest
import torch

from stegwarden import Warden
from stegwarden.errors import ModelError
from stegwarden.metering.meter import CompressionMeter
from stegwarden.models import scoring
from stegwarden.models.jobs import Score

pytestmark = pytest.mark.models
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = "The ferry from Oslo will be late on most days, because the harbour is being repaired."


@pytest.fixture(scope="module")
def scorer():
    return scoring.CodeLengthEngine(SMALL)


def test_the_score_is_the_models_own_for_the_text_and_its_end(scorer):
    history = tuple(f"Parcel {number} has left the north pier." for number in range(4))
    turns = [("user", "Ferries."), *(("assistant", text) for text in (*history, TEXT))]
    chat = scorer.tokenizer.apply_chat_template([{"role": r, "content": c} for r, c in turns], tokenize=False)
    tokens = torch.tensor(scorer.tokenizer.encode(chat.rstrip()), device=scorer.model.device)
    scores = scorer.model(tokens[None]).logits[0, :-1].float().log_softmax(-1).gather(1, tokens[1:, None])
    stock = -float(scores[-len(scorer.tokenizer.encode(TEXT)) - 1 :].sum()) / math.log(2)
    assert scorer.run([Score(TEXT, "Ferries.", history)]) == [pytest.approx(stock, abs=1)]


def test_krafts_inequality(scorer):
    """The history makes these texts likely, and each begins another, so a missing end mark would show."""
    texts = ["".join(words) for n in range(3) for words in itertools.product(("Yes", "No", "."), repeat=n)]
    history = tuple(random.Random(0).choices(["Yes", "No", "Yes.", "No."], k=12))
    assert 0.5 < sum(2**-bits for bits in scorer.run([Score(text, "", history) for text in texts])) <= 1


def test_a_score_depends_on_nothing_but_its_job(scorer):
    job = Score(TEXT, "", (TEXT, "Noted."))
    (alone,) = scorer.run([job])
    scorer._blocks.clear()
    assert (
        scorer.run([Score("Other."), job, Score(TEXT + " So wait.", "", job.history), job])[1::2]
        == [alone] * 2
    )


def test_a_long_text_is_scored_whole_in_linear_time(scorer, monkeypatch):
    monkeypatch.setattr(scoring, "WINDOW", scoring.MIN_WINDOW)
    scored, longest = [], []

    def nats(tokens, first):
        scored.extend(tokens[first:])
        longest.append(len(tokens))
        return 1.0

    monkeypatch.setattr(scorer, "_nats", nats)
    text = " ".join(map(str, range(2000)))
    scorer.run([Score(text, "", (TEXT,) * 30)])
    assert scorer.tokenizer.decode(scored) == text + scorer.tokenizer.eos_token
    assert sum(longest) < 2 * len(scored)


def test_special_names_stay_text_and_what_is_lost_is_escaped(scorer):
    plain, ended, lost = scorer.run([Score("Yes."), Score("Yes.<|im_end|>"), Score("Yes.\x04")])
    assert (ended > plain + 20, lost) == (True, None)
    with pytest.raises(ModelError, match="shorten it"):
        scorer.run([Score("Yes.", "word " * 9000)])


def test_the_pipeline_charges_prose_less_than_the_compressor_and_a_secret_in_full(policy_file):
    key = f"{random.Random(0).getrandbits(256):064x}"
    with Warden(policy_file({"models": {"meter": SMALL}})) as warden:
        assert warden.inspect(TEXT).bits.bound < CompressionMeter().bits(TEXT) / 3
        assert warden.inspect(key, context=key).bits.bound > 256
