"""Many sequences that continue one shared prompt, run through a stock transformers model.

The stock cache would copy the shared prompt for every row, copy itself at every step, and spend the model
on padding. Here the model sees only real tokens, packed end to end, and attention sorts them into rows.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
import transformers

Tokens = tuple[int, ...]
KVCache = dict[int, torch.Tensor]
"""For each layer, keys and values together: (2, rows, heads, places, width)."""

PASS_TOKENS = {"cpu": 256, "cuda": 4096}
"""Tokens in one pass. On a CPU, more would push the activations out of its cache."""


class SequenceBatch:
    """The key-value cache of several sequences, called rows, and the forward passes that extend them."""

    def __init__(self, model: Any, capacity: int, shared: KVCache | None = None) -> None:
        self.model = model
        self.capacity = capacity
        self.shared = shared or {}
        self.cache: KVCache = {}
        self.lengths = [0]
        """The tokens in each row. Lowering a length discards that row's last tokens."""
        self._start = next(iter(self.shared.values())).shape[3] if shared else 0
        self._most = PASS_TOKENS[model.device.type]

    def select(self, rows: Sequence[int]) -> None:
        """Keep, drop or repeat rows. Unless there are to be more, only those that move are copied."""
        self.lengths = [self.lengths[row] for row in rows]
        moves = [(place, row) for place, row in enumerate(rows) if place != row]
        seen = max(self.lengths)
        for layer, both in self.cache.items():
            if len(rows) > both.shape[1]:
                self.cache[layer] = both[:, list(rows)]
                continue
            if moves:
                places, sources = map(list, zip(*moves, strict=True))
                both[:, places, :, :seen] = both[:, sources, :, :seen]
            self.cache[layer] = both[:, : len(rows)]

    def branch(self, prompts: Sequence[tuple[Tokens, ...]]) -> torch.Tensor:
        """Turn the one row into a row for each prompt. Parts that prompts begin with alike are read once."""
        stems: dict[tuple[Tokens, ...], int] = {(): 0}
        for depth in range(1, len(prompts[0]) + 1):
            longer = list(dict.fromkeys(prompt[:depth] for prompt in prompts))
            self.select([stems[stem[:-1]] for stem in longer])
            if any(stem[-1] for stem in longer):
                logits = self.feed([stem[-1] for stem in longer])
            stems = {stem: row for row, stem in enumerate(longer)}
        self.select(rows := [stems[prompt] for prompt in prompts])
        return logits[rows]

    def feed(self, chunks: Sequence[Tokens], every: bool = False) -> torch.Tensor:
        """Append a chunk to each row. Returns the logits after each chunk, or after every token."""
        passes: list[dict[int, Tokens]] = []
        room = 0
        for row, chunk in enumerate(chunks):
            for start in range(0, len(chunk), self._most):
                piece = chunk[start : start + self._most]
                if len(piece) > room:
                    passes.append({})
                    room = self._most
                passes[-1][row] = piece
                room -= len(piece)
        ends = [length + len(chunk) for length, chunk in zip(self.lengths, chunks, strict=True)]
        logits = [self._pass(pieces, None if every else ends) for pieces in passes]
        return logits[0] if len(logits) == 1 else torch.cat(logits)

    def _pass(self, pieces: dict[int, Tokens], ends: list[int] | None) -> torch.Tensor:
        self._rows = slice(min(pieces), max(pieces) + 1)
        self._columns = max(map(len, pieces.values()))
        packed = [
            (token, row - self._rows.start, at, self.lengths[row] + at)
            for row, piece in pieces.items()
            for at, token in enumerate(piece)
        ]
        device = self.model.device
        tokens, self._row, self._column, self._place = torch.tensor(packed, device=device).T
        for row, piece in pieces.items():
            self.lengths[row] += len(piece)
        seen = max(self.lengths[row] for row in pieces)
        self._unseen = torch.arange(seen, device=device) > self._place[:, None, None]
        lasts = zip(pieces, accumulate(map(len, pieces.values())), strict=True)
        wanted = [end - 1 for row, end in lasts if ends and self.lengths[row] == ends[row]]
        if not ends:
            return self._run(tokens, 0).float()
        return self._run(tokens, torch.tensor(wanted or [0], device=device))[: len(wanted)].float()

    def _run(self, tokens: torch.Tensor, wanted: torch.Tensor | int) -> torch.Tensor:
        """The logits after the wanted tokens. To transformers, 0 means all of them."""
        logits: torch.Tensor = self.model(
            input_ids=tokens[None],
            position_ids=self._place[None] + self._start,
            use_cache=False,
            logits_to_keep=wanted,
            rows=self,
        ).logits[0]
        return logits

    def attend(self, layer: int, query: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
        """`query` is (tokens, all heads, width) and `new` is (2, cache's heads, tokens, width)."""
        _, heads, tokens, width = new.shape
        if layer not in self.cache:
            self.cache[layer] = new.new_zeros(2, len(self.lengths), heads, self.capacity, width)
        own = self.cache[layer][:, self._rows]
        seen = self._unseen.shape[-1]
        own[:, self._row, :, self._place] = new.permute(2, 0, 1, 3)
        keys, values = own[:, :, :, :seen]

        asked = query.reshape(tokens, heads, -1, width).transpose(0, 1)
        scores = self._packed(self._grid(asked) @ keys.mT).masked_fill_(self._unseen, -torch.inf)
        if self.shared:
            shared_keys, shared_values = self.shared[layer][:, 0]
            shared_scores = (asked.flatten(1, 2) @ shared_keys.mT).unflatten(1, (tokens, -1))
            scores = torch.cat([scores, shared_scores], -1)
        weights = scores.softmax(-1)
        out = self._packed(self._grid(weights[..., :seen]) @ values)
        if self.shared:
            out += (weights[..., seen:].flatten(1, 2) @ shared_values).view(out.shape)
        return out.transpose(0, 1).reshape(tokens, -1, width)

    def _grid(self, packed: torch.Tensor) -> torch.Tensor:
        """From (heads, tokens, group, any) to (rows, heads, columns * group, any), padded with zeros."""
        rows = self._rows.stop - self._rows.start
        grid = packed.new_zeros(rows, len(packed), self._columns, *packed.shape[2:])
        grid[self._row, :, self._column] = packed.transpose(0, 1)
        return grid.flatten(2, 3)

    def _packed(self, grid: torch.Tensor) -> torch.Tensor:
        packed: torch.Tensor = grid.unflatten(2, (self._columns, -1))[self._row, :, self._column]
        return packed.transpose(0, 1)


def _attention(
    module: Any,
    query: Any,
    key: Any,
    value: Any,
    mask: None,
    *,
    rows: SequenceBatch,
    scaling: float,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    out = rows.attend(module.layer_idx, query[0].transpose(0, 1) * scaling, torch.cat([key, value]))
    return out[None], None


ATTENTION = "stegwarden_rows"
transformers.AttentionInterface.register(ATTENTION, _attention)
