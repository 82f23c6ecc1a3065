"""Guessing hidden words, and comparing words in context, with a masked language model."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
import transformers

from stegwarden.models.interface import Compare, Fill, Guess, Guesses, TooLong
from stegwarden.models.weights import load, pack_weights

MAX_TOKENS = 512
BATCH_TOKENS = {"cpu": 512, "cuda": 16_384}
GUESSES = 60
_LEAD = "Okay. "
"""Put before each text, so that its first word is tokenised as any other is, with a space in front."""
DEPTH = 0.82
"""Words are compared this far up the model, where the states best told synonyms from other words."""
_SAMPLE = (
    "Please check the attached report and tell me whether the latest figures are correct. I found several "
    "errors in the previous version, so we should carefully review each step before we send the final "
    "answer. The program reads a large file, calculates the total cost and displays the result. However, "
    "customers often need additional help to change a booking or obtain a refund. If you encounter any "
    "problem, simply contact our team, which will quickly provide detailed information and explain "
    "the available options."
)
"""A few channels dwarf the rest, so each is scaled by its spread on this model-written text."""
Row = tuple[tuple[int, ...], int, int]
"""Tokens, and the start and end of the word among them."""


class MaskedEngine:
    """Runs `Fill` and `Compare` jobs in batches, inside the worker process."""

    def __init__(self, name: str) -> None:
        self.model, self.tokenizer = load(name, transformers.AutoModelForMaskedLM, dtype=torch.float32)
        # Logits are needed only at the blank, so the output layer is taken off and applied there.
        self._output = self.model.get_output_embeddings()
        self.model.set_output_embeddings(torch.nn.Identity())
        pack_weights(self.model)
        weight = self._output.weight
        self._embeddings = torch.nn.functional.normalize(weight - weight.mean(0), dim=1)
        self._layer = round(DEPTH * self.model.config.num_hidden_layers)
        sample = self._row("", self._encode(" " + _SAMPLE), "")
        states = next(self._forward([sample]))[2]
        self._mean = states.mean(0)
        self._spread = states.std(0)

    def run(self, jobs: Sequence[Any]) -> list[Any]:
        """One result for each job. The jobs are of one kind."""
        results = self._fill(jobs) if isinstance(jobs[0], Fill) else self._compare(jobs)
        too_long = TooLong(f"the masked model reads at most {MAX_TOKENS} tokens")
        return [too_long if result is None else result for result in results]

    def _fill(self, jobs: Sequence[Fill]) -> list[Guesses | None]:
        rows = [self._row(job.before, [self.tokenizer.mask_token_id], job.after) for job in jobs]
        states = {row: last[0] for row, last, _ in self._forward(rows)}
        fitting = [(job, states[row]) for job, row in zip(jobs, rows, strict=True) if row in states]
        if not fitting:
            return [None] * len(jobs)
        logprobs = self._output(torch.stack([state for _, state in fitting])).log_softmax(-1)
        guesses = {job: self._guesses(job, own) for (job, _), own in zip(fitting, logprobs, strict=True)}
        return [guesses.get(job) for job in jobs]

    def _compare(self, jobs: Sequence[Compare]) -> list[float | None]:
        pairs = [
            [self._row(job.before, self._encode(" " + word), job.after) for word in (job.word, job.other)]
            for job in jobs
        ]
        states = {
            row: (inner.mean(0) - self._mean) / self._spread
            for row, _, inner in self._forward([row for pair in pairs for row in pair])
        }
        return [
            float(torch.cosine_similarity(states[one], states[other], dim=0))
            if one in states and other in states
            else None
            for one, other in pairs
        ]

    def _forward(self, rows: Sequence[Row]) -> Iterator[tuple[Row, torch.Tensor, torch.Tensor]]:
        """Each row that fits the model, with its word's last states and those at which words are compared."""
        order = sorted({row for row in rows if len(row[0]) <= MAX_TOKENS}, key=lambda row: (len(row[0]), row))
        device = self.model.device
        while order:
            count = max(1, BATCH_TOKENS[device.type] // len(order[-1][0]))
            some = order[-count:]
            del order[-count:]
            batch = self.tokenizer.pad({"input_ids": [list(row[0]) for row in some]}, return_tensors="pt")
            out = self.model(**batch.to(device), output_hidden_states=True)
            for row, last, inner in zip(some, out.logits, out.hidden_states[self._layer], strict=True):
                yield row, last[row[1] : row[2]].clone(), inner[row[1] : row[2]]

    def _encode(self, text: str) -> list[int]:
        """The text of a mask token cannot add a second blank."""
        tokens = self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)
        return [token for token in tokens if token != self.tokenizer.mask_token_id]

    def _row(self, before: str, word: list[int], after: str) -> Row:
        head = [self.tokenizer.cls_token_id, *self._encode((_LEAD + before).removesuffix(" "))]
        return (
            (*head, *word, *self._encode(after), self.tokenizer.sep_token_id),
            len(head),
            len(head) + len(word),
        )

    def _token(self, word: str) -> int | None:
        tokens = self._encode(word)
        return tokens[0] if len(tokens) == 1 else None

    def _guesses(self, job: Fill, logprobs: torch.Tensor) -> Guesses:
        hidden = self._token(" " * (_LEAD + job.before).endswith(" ") + job.word)
        own = None if hidden is None else float(logprobs[hidden])
        plain = self._token(" " + job.word.lower())
        likelier = []
        for logprob, token in zip(*(part.tolist() for part in logprobs.topk(GUESSES)), strict=True):
            if own is not None and logprob <= own:
                break
            word = self.tokenizer.decode([token], clean_up_tokenization_spaces=False).strip()
            # Words are compared in lower case, where the first of a sentence is like any other.
            other = self._token(" " + word.lower()) if word.isalpha() else None
            if other is not None and word.istitle() == job.word.istitle():
                similarity = (
                    None if plain is None else float(self._embeddings[other] @ self._embeddings[plain])
                )
                likelier.append(Guess(word.lower(), logprob, similarity))
        return Guesses(own, tuple(likelier))
