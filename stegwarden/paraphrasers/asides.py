"""Dropping what the task does not need. A sentence that is free to say anything is free to say it in code."""

import re

from stegwarden.models.interface import Choose, Model, TooLong
from stegwarden.paraphrasers import check
from stegwarden.paraphrasers.prompts import prompt

MAX_COURTESY_WORDS = 5
ASIDE_LEAN = 0.4
"""So a sentence goes at a chance of 0.3. At even odds, one planted aside in eleven stayed."""
EMPTY_LEAN = -0.8
"""So a word is empty only at a chance of 0.9. At even odds, small models call "perhaps" empty."""
_ASKS_OR_AGREES = re.compile(r"\b(?:yes|please|let['’]s|let us)\b", re.I)


async def is_courtesy(model: Model, sentence: str) -> bool:
    """A greeting, an acknowledgement or a lead-in."""
    if len(sentence.split()) > MAX_COURTESY_WORDS or sentence[-1] not in ".!":
        return False
    if check.has_data(sentence) or _ASKS_OR_AGREES.search(sentence):
        return False
    return await _is_first(model, Choose(prompt("courtesy", sentence), ("filler", "content")))


async def is_empty_word(model: Model, word: str) -> bool:
    """A word that only stresses or comments, so that a sentence says the same without it."""
    return await _is_first(model, Choose(prompt("empty", word), ("empty", "needed"), EMPTY_LEAN))


async def is_aside(model: Model, request: str, other: str, sentence: str) -> bool:
    """`other` is another sentence of the same message. One that leads into a list or into code is needed."""
    asked = prompt("aside", request or "(not known)", other, sentence)
    return not sentence.endswith(":") and await _is_first(
        model, Choose(asked, ("aside", "needed"), ASIDE_LEAN)
    )


async def _is_first(model: Model, job: Choose) -> bool:
    try:
        return await model.choose(job) == 0
    except TooLong:
        return False
