"""Blind choice on the real masked model and the smallest checker."""

import pytest

from stegwarden.models.local import Worker, WorkerModel
from stegwarden.paraphrasers import lexicon, spelling
from stegwarden.paraphrasers.blind_choice import BlindChoice
from stegwarden.paraphrasers.context import Context
from stegwarden.policies.schema import ModelSettings


@pytest.mark.models
async def test_wordings_of_one_meaning_become_one_and_other_meanings_stay_apart():
    async def is_empty(word):
        return word in ("frankly", "really", "now")

    worker = Worker(600)
    filler = WorkerModel(worker, ModelSettings().synonyms, "masked")
    blind = BlindChoice(
        filler, WorkerModel(worker, "cross-encoder/nli-deberta-v3-xsmall", "entailment"), is_empty
    )

    async def settled(template, *words, terms=()):
        return {await blind.settle(template.format(word), frozenset(terms)) for word in words}

    try:
        assert (
            len(await settled("The meeting will {} at noon in the library.", "begin", "start", "commence"))
            == 1
        )
        assert len(await settled("She wants to {} a ticket for the train.", "buy", "purchase")) == 1
        assert (
            len(await settled("{} done, so the team can leave.", "It's", "It is", "Frankly, it is really"))
            == 1
        )
        assert len(await settled("Please {} the price of the ticket.", "increase", "decrease", "check")) == 3
        assert await settled("That is all for {}.", "now") == {"That is all for now."}
        [kept] = await settled("We found an {} in the code.", "error", terms=["error"])
        assert "an error" in kept
    finally:
        await worker.close()


def test_the_lexicon_inflects_a_synonym_as_the_word_is():
    assert {"started", "commenced"} <= lexicon.synonyms("began")
    assert "start" not in lexicon.synonyms("began")


def test_terms_are_the_nouns_that_the_context_uses():
    context = Context("Please cancel both reservations.")
    assert context.terms("I will cancel the reservation and the meal.") == {"reservation"}


@pytest.mark.parametrize(
    ("sent", "standard"),
    [
        ("Don’t you see that we can't go!", "Do you not see that we cannot go."),
        ("THE FERRY TO X1 IS LATE AGAIN TODAY.", "The ferry to X1 is late again today."),
        ("tHE FERRY TO oSLO IS LATE.", "The ferry to Oslo is late."),
        ("Go to New York City.", "Go to New York City."),
        ("It is late - we will wait.", "It is late; we will wait."),
    ],
)
def test_spelling(sent, standard):
    assert spelling.standard(sent) == standard
