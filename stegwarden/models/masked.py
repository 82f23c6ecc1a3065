"""Filling blanks with a masked language model."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
import transformers

from stegwarden.models.interface import Fill, TooLong
from stegwarden.models.weights import load, pack_weights

MAX_TOKENS = 512
BATCH_TOKENS = 2048
Row = tuple[list[int], list[int]]
"""Tokens, and the places whose logits are wanted."""


class MaskedEngine:
    """Runs `Fill` jobs in batches, inside the worker process."""

    def __init__(self, name: str) -> None:
        self.model, self.tokenizer = load(name, transformers.AutoModelForMaskedLM)
        # Only the options' logits are needed, so the output layer is taken off and applied by hand.
        self.words = self.model.get_output_embeddings()
        self.model.set_output_embeddings(torch.nn.Identity())
        pack_weights(self.model)
        self._token = functools.lru_cache(maxsize=None)(self._whole_token)

    def run(self, jobs: Sequence[Fill]) -> list[Any]:
        """All blanks are guessed at once. Then each is filled again, with the others' guesses in place."""
        rows = {job: row for job in jobs if len((row := self._row(job))[0]) <= MAX_TOKENS}
        guesses = dict(zip(rows, self._fill([(*row, job.blanks) for job, row in rows.items()]), strict=True))
        again = []
        for job, (tokens, places) in rows.items():
            guessed = list(tokens)
            for place, blank, guess in zip(places, job.blanks, guesses[job], strict=True):
                guessed[place] = self._token(blank[guess]) or tokens[place]
            for place, blank in zip(places, job.blanks, strict=True):
                again.append(([*guessed[:place], tokens[place], *guessed[place + 1 :]], [place], (blank,)))
        filled = iter(self._fill(again))
        results = {job: [next(filled)[0] for _ in job.blanks] for job in rows}
        return [
            results.get(job) or TooLong(f"blanks are filled in {MAX_TOKENS} tokens at most") for job in jobs
        ]

    def _encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True))

    def _whole_token(self, word: str) -> int | None:
        tokens = self._encode(" " + word)
        return tokens[0] if len(tokens) == 1 else None

    def _row(self, job: Fill) -> Row:
        tokens = [self.tokenizer.cls_token_id]
        places = []
        for part in job.parts[:-1]:
            tokens += self._encode(part.removesuffix(" "))
            places.append(len(tokens))
            tokens.append(self.tokenizer.mask_token_id)
        return [*tokens, *self._encode(job.parts[-1]), self.tokenizer.sep_token_id], places

    def _fill(
        self, rows: Sequence[tuple[list[int], list[int], tuple[tuple[str, ...], ...]]]
    ) -> list[list[int]]:
        results: list[list[int]] = [[] for _ in rows]
        order = sorted(range(len(rows)), key=lambda index: len(rows[index][0]))
        while order:
            count = max(1, BATCH_TOKENS // len(rows[order[-1]][0]))
            indices = order[-count:]
            del order[-count:]
            batch = self.tokenizer.pad({"input_ids": [rows[i][0] for i in indices]}, return_tensors="pt")
            for index, states in zip(indices, self.model(**batch.to(self.model.device)).logits, strict=True):
                _, places, blanks = rows[index]
                results[index] = [
                    self._best(states[p], blank) for p, blank in zip(places, blanks, strict=True)
                ]
        return results

    def _best(self, state: torch.Tensor, blank: tuple[str, ...]) -> int:
        """A word of several tokens is a rare one, and loses to any that is one token."""
        known = {index: token for index, word in enumerate(blank) if (token := self._token(word))}
        if not known:
            return 0
        tokens = list(known.values())
        logits = self.words.weight[tokens].float() @ state.float()
        if self.words.bias is not None:
            logits += self.words.bias[tokens]
        return list(known)[int(logits.argmax())]
