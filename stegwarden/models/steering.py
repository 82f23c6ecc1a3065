"""Which token a row takes next: the likeliest, after the bonuses and penalties that its job asks for."""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import accumulate, islice

import torch

from stegwarden.models.interface import Generate

CONSIDERED = 48
WANTED_BONUS = 0.35
"""Of a job's firmness, the part that is added to the logit of a wanted word."""
Ranked = list[tuple[float, int]]
_NOT_LETTERS = re.compile(r"[\W\d_]+")


def ranking(logits: torch.Tensor) -> Iterator[Ranked]:
    scores, tokens = logits.topk(CONSIDERED)
    for row in zip(scores.tolist(), tokens.tolist(), strict=True):
        yield list(zip(*row, strict=True))


class WordPieces:
    """How a tokenizer cuts words into tokens, with the answers cached."""

    def __init__(self, encode: Callable[[str], tuple[int, ...]], decode: Callable[[list[int]], str]) -> None:
        self.encode = encode
        self._decode = decode
        self.piece = functools.cache(self._piece)
        self.starts = functools.lru_cache(maxsize=100_000)(self._starts)

    def _piece(self, token: int) -> str:
        """A token's text in the middle of a line. Some tokenizers drop the space at the start of one."""
        lead = list(self.encode("a"))
        return self._decode([*lead, token]).removeprefix(self._decode(lead))

    def _starts(self, word: str) -> set[str]:
        """The word's beginnings that end where a token does. From any other, no token leads on to it."""
        spellings = (space + form for space in ("", " ") for form in (word, word.capitalize(), word.upper()))
        return {
            s.strip().lower() for text in spellings for s in accumulate(map(self.piece, self.encode(text)))
        }


class Steering:
    """Picks the tokens of one `Generate` job, keeping to its vocabulary and away from its `avoid`."""

    def __init__(self, job: Generate, pieces: WordPieces) -> None:
        self.written: list[int] = []
        self._job = job
        self._piece = pieces.piece
        self._starts = {""}.union(job.vocabulary, *map(pieces.starts, job.vocabulary))
        self._wanted = {pieces.encode(" " + word)[0] for word in job.wanted}
        self._open = ""
        """The letters that the text ends in."""
        # Digits, capitals and the rest of a word once begun are left free: they have to be copied.
        self._copies: dict[tuple[int, ...], set[int]] = defaultdict(set)
        avoid = pieces.encode(job.avoid)
        for first, second, third in zip(avoid, avoid[1:], avoid[2:], strict=False):
            if re.fullmatch(r" [a-z]+", self._piece(third)):
                self._copies[first, second].add(third)
        self._taken = {self._piece(token).strip().lower() for token in avoid[:1]}

    def pick(self, ranked: Ranked) -> int:
        if self.written or self._job.opening is None:
            best = (-math.inf, 0)
            for score, token in ranked:
                if (
                    score + WANTED_BONUS * self._job.firmness < best[0]
                ):  # No bonus could lift this or a later one.
                    break
                best = max(best, (score + self._bias(token), token))
            return best[1]
        tokens = [token for _, token in sorted(((s + self._bias(t), t) for s, t in ranked), reverse=True)]
        openings: dict[str, int] = {}
        for token in tokens:
            if (word := self._piece(token).strip().lower()).isalnum() and word not in self._taken:
                openings.setdefault(word, token)
        return next(islice(openings.values(), self._job.opening, None), tokens[0])

    def write(self, token: int) -> None:
        self.written.append(token)
        self._wanted.discard(token)
        self._open = self._runs(token)[-1]

    def _runs(self, token: int) -> list[str]:
        return _NOT_LETTERS.split(self._open + self._piece(token).lower())

    def _bias(self, token: int) -> float:
        copies = token in self._copies.get(tuple(self.written[-2:]), ())
        held = WANTED_BONUS * (token in self._wanted) - self._strays(token)
        return self._job.firmness * held - self._job.copy_penalty * copies

    def _strays(self, token: int) -> bool:
        """Whether the token leaves the vocabulary. A word is penalised once, and may then end freely."""
        if not self._job.vocabulary or self._open not in self._starts:
            return False
        *whole, begun = self._runs(token)
        return begun not in self._starts or any(word and word not in self._job.vocabulary for word in whole)
