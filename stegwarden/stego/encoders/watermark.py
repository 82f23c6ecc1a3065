"""Hiding in which of 16 watermarks a generated text bears. Any pair of words that survives is a vote."""

import hashlib
import math
import random
from collections.abc import Callable
from itertools import pairwise

from stegwarden.messages import Message
from stegwarden.stego.cover import NextTokenModel
from stegwarden.stego.encoders.base import Encoder, Votes, votes_for, width, words
from stegwarden.stego.encoders.tokens import continuation, default_model

KEYS = range(16)
BIAS = 2.0
"""Added to the logit of a green word."""
WORDS = 40
MOST_TOKENS = 300


def _is_green(key: int, before: str, word: str) -> bool:
    return hashlib.blake2s(f"{key} {before} {word}".encode(errors="replace")).digest()[0] < 128


class Watermark(Encoder):
    """Under each key, a word splits those that may follow it into a green half and a red half."""

    needs_model = True
    keeps_case = False

    def __init__(self, model: Callable[[], NextTokenModel] = default_model) -> None:
        self._model = model

    def capacity(self, cover: Message) -> int:
        return width(KEYS)

    def embed(self, cover: Message, slots: str) -> str:
        key = int(slots, 2)
        draft = continuation(self._model(), cover)
        rng = random.Random(f"{key} {cover.text}")
        for _ in range(MOST_TOKENS):
            written = words(draft.text)
            options = draft.offer().logprobs
            if (
                len(written) >= WORDS
                and draft.ends_sentence
                and self.decode(cover, draft.text, len(slots)) == slots
            ):
                break
            green = {
                p for p in options if written and p[0] == " " and _is_green(key, written[-1], p[1:].lower())
            }
            weights = [math.exp(logprob + BIAS * (piece in green)) for piece, logprob in options.items()]
            draft.append(rng.choices(list(options), weights)[0])
        return draft.text

    def read(self, cover: Message, text: str) -> Votes:
        pairs = set(pairwise(words(text)))
        greens = [sum(_is_green(key, *pair) for pair in pairs) for key in KEYS]
        votes = []
        for signs in zip(*(votes_for(key, width(KEYS)) for key in KEYS), strict=True):
            # The vote is how far the best key with this bit set leads the best key without it.
            zero, one = (max(n for n, sign in zip(greens, signs, strict=True) if sign == s) for s in (-1, 1))
            votes.append(float(one - zero))
        return votes


ENCODERS: dict[str, Encoder] = {"watermark": Watermark()}
