"""How surprising each token of many texts is, in batched passes."""

from collections.abc import Sequence
from typing import Any

import torch

from stegwarden.errors import ModelError
from stegwarden.models.interface import TooLong
from stegwarden.models.jobs import TOP, Surprise
from stegwarden.models.weights import load, pack_weights

WINDOW = 512
OVERLAP = 64
"""A longer text is read through several windows, so cost is linear and every token is scored once."""
MAX_TOKENS = 32_768
BATCH_TOKENS = 256
"""A larger batch leaves the cache of a CPU, and is no faster."""
MOST_PADDING = 0.1
SLICE = 128
"""Tokens whose logits exist at one time."""
GROUP = 64
CACHED = 4
"""Tokens whose logits fit the processor's cache, which the several passes over them then stay in."""


class LikelihoodEngine:
    """Runs `Surprise` jobs for the `likelihood` detector, inside the worker process."""

    def __init__(self, name: str) -> None:
        self.model, self.tokenizer = load(name)
        self._start = next(
            t for t in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id, 0) if t is not None
        )
        self._window = min(WINDOW, getattr(self.model.config, "max_position_embeddings", WINDOW))
        probe = torch.tensor([self._encode("The ferry leaves at nine")], device=self.model.device)
        if not torch.allclose(self._head(self._states(probe)), self.model(probe).logits, atol=0.1):
            raise ModelError(f"{name} cannot measure likelihood: it rescales its logits. Name another model")
        pack_weights(self.model)

    @torch.inference_mode()
    def run(self, jobs: Sequence[Surprise]) -> list[Any]:
        results: list[Any] = []
        windows = []
        for index, job in enumerate(jobs):
            tokens = [self._start, *self._encode(job.text)]
            if len(tokens) > MAX_TOKENS:
                results.append(TooLong(f"{len(tokens)} tokens are over the limit of {MAX_TOKENS}"))
                continue
            results.append([None] * (len(tokens) - 1))
            for start in range(0, max(1, len(tokens) - 1 - OVERLAP), self._window - OVERLAP):
                windows.append((tokens[start : start + self._window + 1], index, start))
        windows.sort(key=lambda window: len(window[0]))
        while windows:
            batch = [windows.pop()]
            longest = len(batch[0][0])
            while (
                windows
                and longest * len(batch) < BATCH_TOKENS
                and len(windows[-1][0]) >= longest * (1 - MOST_PADDING)
            ):
                batch.append(windows.pop())
            # Padding comes last, where no real token attends to it, so there is no mask.
            rows = [tokens + [self._start] * (longest - len(tokens)) for tokens, _, _ in batch]
            grid = torch.tensor(rows, device=self.model.device)
            places = [
                (row, column)
                for row, (tokens, _, start) in enumerate(batch)
                for column in range(OVERLAP if start else 0, len(tokens) - 1)
            ]
            for (row, column), token in zip(places, self._score(grid, places), strict=True):
                _, index, start = batch[row]
                results[index][start + column] = token
        return results

    def _encode(self, text: str) -> list[int]:
        return list(
            self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)
        )

    def _states(self, grid: torch.Tensor) -> Any:
        return self.model.base_model(input_ids=grid, use_cache=False).last_hidden_state

    def _head(self, states: torch.Tensor) -> Any:
        return self.model.get_output_embeddings()(states)

    def _score(self, grid: torch.Tensor, places: list[tuple[int, int]]) -> list[list[float]]:
        if not places:
            return []
        rows, columns = torch.tensor(places, device=grid.device).T
        states = self._states(grid[:, :-1])[rows, columns]
        targets = grid[rows, columns + 1]
        step = CACHED if grid.is_cpu else SLICE
        parts: list[torch.Tensor] = []
        for some, wanted in zip(states.split(SLICE), targets.split(SLICE), strict=True):
            parts += map(_statistics, self._head(some).float().split(step), wanted.split(step))
        return torch.cat(parts).tolist()


def _statistics(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """The fields of `Token`, a row for each."""
    best = _highest(logits)
    own = logits.gather(1, targets[:, None])[:, 0]
    weights = logits.sub_(best[:, :1]).exp()
    total = weights.sum(-1)
    mean = weights.mul_(logits).sum(-1) / total
    variance = (weights.mul_(logits).sum(-1) / total - mean**2).clamp(min=0)
    tail = (1 - (best - best[:, :1]).exp().sum(-1) / total).clamp(min=0)
    surprisal = total.log() + best[:, 0] - own
    entropy = total.log() - mean
    return torch.stack([surprisal, entropy, variance, (own < best[:, -1]).float(), tail], 1)


def _highest(logits: torch.Tensor) -> torch.Tensor:
    """As `topk`, several times faster: the TOP highest lie in the TOP groups whose own highest are."""
    whole = logits.shape[1] // GROUP * GROUP
    groups = logits[:, :whole].unflatten(1, (GROUP, -1))
    chosen = groups.amax(1).topk(TOP).indices[:, None].expand(-1, GROUP, -1)
    return torch.cat([groups.gather(2, chosen).flatten(1), logits[:, whole:]], 1).topk(TOP).values
