"""Decoding steps of one fixed shape, so that a GPU can replay a step instead of launching its kernels."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch

from stegwarden.models import prompt_lookup
from stegwarden.models.sequence_batch import KVCache, SequenceBatch, Tokens

COLUMNS = prompt_lookup.MOST + 1
"""A row's last token and its guesses. The rest is padding, which lands past the row's end."""


def _recorded(step: Callable[[], None], device: torch.device) -> Callable[[], None]:
    if device.type != "cuda":
        return step
    side = torch.cuda.Stream()
    graph = torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):  # Kernels are chosen and loaded before the recording.
        step()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        step()
    return graph.replay


class FixedShapeBatch(SequenceBatch):
    """A `SequenceBatch` whose steps all have one shape, so that a CUDA graph can replay them.

    It takes over rows whose prompts have been read, and is reused for one batch after another.
    """

    def __init__(self, model: Any, capacity: int, shared: KVCache, count: int) -> None:
        super().__init__(model, capacity, shared)
        self.lengths = [0] * count
        self._slots = list(range(count))
        self._rows = slice(0, count)
        self._columns = COLUMNS
        every = torch.arange(count * COLUMNS, device=model.device)
        self._row = every // COLUMNS
        self._column = every % COLUMNS
        self._tokens = torch.zeros_like(every)
        self._first = torch.zeros_like(every[:count])
        self._logits = torch.empty(0)
        self._step()  # This makes the cache, which must lie outside the recording.
        self._replay = _recorded(self._step, model.device)

    def _step(self) -> None:
        self._place = self._first[self._row] + self._column
        self._unseen = torch.arange(self.capacity, device=self._place.device) > self._place[:, None, None]
        self._logits = self._run(self._tokens, 0)

    def take(self, rows: SequenceBatch) -> Self:
        self.lengths = list(rows.lengths)
        self._slots = list(range(len(rows.lengths)))
        for layer, both in rows.cache.items():
            self.cache[layer][:, : len(self._slots), :, : rows.capacity] = both
        return self

    def select(self, rows: Sequence[int]) -> None:
        """Keep or drop rows. Their slots stay, as the shape must."""
        self.lengths = [self.lengths[row] for row in rows]
        self._slots = [self._slots[row] for row in rows]

    def feed(self, chunks: Sequence[Tokens], every: bool = False) -> torch.Tensor:
        tokens = [0] * len(self._tokens)
        first = [0] * len(self._first)
        wanted = list[int]()
        for row, (slot, chunk) in enumerate(zip(self._slots, chunks, strict=True)):
            places = range(slot * COLUMNS, slot * COLUMNS + len(chunk))
            tokens[places.start : places.stop] = chunk
            first[slot] = min(self.lengths[row], self.capacity - COLUMNS)  # Only a finished row is that long.
            wanted += places if every else places[-1:]
            self.lengths[row] += len(chunk)
        self._tokens.copy_(torch.tensor(tokens))
        self._first.copy_(torch.tensor(first))
        self._replay()
        return self._logits[wanted].float()
