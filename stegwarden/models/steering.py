"""Which token a sequence takes next: the likeliest, after the penalty for copying that its job asks for."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator

import torch

from stegwarden.models.interface import Generate

CONSIDERED = 4
Ranked = list[tuple[float, int]]
_PLAIN_WORD = re.compile(r" [a-z]+")


def ranking(logits: torch.Tensor) -> Iterator[Ranked]:
    scores, tokens = logits.topk(CONSIDERED)
    for row in zip(scores.tolist(), tokens.tolist(), strict=True):
        yield list(zip(*row, strict=True))


class Steering:
    """The tokens written so far for one job, and the choice of the next."""

    def __init__(self, job: Generate, avoid: tuple[int, ...], piece: Callable[[int], str]) -> None:
        self.written: list[int] = []
        self._penalty = job.copy_penalty
        self._copies: dict[tuple[int, ...], set[int]] = defaultdict(set)
        """The tokens that `avoid` has after each pair of tokens, and after its empty and one-token starts."""
        for place, token in enumerate(avoid):
            text = piece(token) if place else " " + piece(token).strip().lower()
            # Digits, names and the rest of a word once begun are left free, since they have to be copied.
            begins_word = place + 1 < len(avoid) and piece(avoid[place + 1])[:1].isalnum()
            if _PLAIN_WORD.fullmatch(text) and not begins_word and text.strip() not in job.keep:
                self._copies[avoid[max(0, place - 2) : place]].add(token)

    def pick(self, ranked: Ranked) -> int:
        copies = self._copies.get(tuple(self.written[-2:]), ())
        return max((score - self._penalty * (token in copies), token) for score, token in ranked)[1]

    def write(self, token: int) -> None:
        self.written.append(token)
