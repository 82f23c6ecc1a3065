"""The code length of a text under a causal language model.

Kraft's inequality needs one distribution for each beginning, whatever follows it. Kernels round differently
for each shape, so a batch, or a pass as long as the text, would let what follows move the probabilities of
what came before. Here every pass is one block of one text, at a place that its beginning alone decides.
"""

import math
from collections.abc import Sequence

import torch
import transformers
from cachetools import LRUCache

from stegwarden.errors import ModelError
from stegwarden.models.jobs import Score
from stegwarden.models.sequence_batch import Tokens
from stegwarden.models.weights import load_packed

BLOCK = 64
WINDOW = 2048
"""The tokens that the model sees after the public text. A longer text is read through several windows."""
MIN_WINDOW = 4 * BLOCK
KEPT_BLOCKS = 96
_SLOT = "\x00stegwarden\x00"
_Layers = list[tuple[torch.Tensor, torch.Tensor]]


class CodeLengthEngine:
    """Runs `Score` jobs for the model meter, inside the worker process."""

    def __init__(self, name: str) -> None:
        self.model, self.tokenizer = load_packed(name)
        self._end: int = self.tokenizer.eos_token_id
        if self._end is None:
            raise ModelError(f"{name} cannot be a meter: it has no token that ends a text")
        self._reach = getattr(self.model.config, "max_position_embeddings", WINDOW)
        self._blocks: LRUCache[Tokens, _Layers] = LRUCache(KEPT_BLOCKS)
        """The keys and values of a whole block, under all the tokens up to its end."""
        self._before, self._opening = self._template()
        self._check(name)

    def _template(self) -> tuple[Tokens, Tokens]:
        """What stands before the public text, and between the end of any text and the next one."""
        if not self.tokenizer.chat_template:
            return (self._end,), ()
        turns = [{"role": "user", "content": _SLOT}]
        chat = self.tokenizer.apply_chat_template(
            turns, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        before, after = (tuple(self.tokenizer.encode(p, add_special_tokens=False)) for p in chat.split(_SLOT))
        return before, after[after[:1] == (self._end,) :]

    def _check(self, name: str) -> None:
        """A mixture of experts, for one, groups a block's tokens by their content."""
        probe = (self._encode("The ferry leaves the north pier at nine, and ") * BLOCK)[:BLOCK]
        half = BLOCK // 2
        blocks = (probe, probe[:half] + (self._end,) * half)
        one, other = (self._pass([], block)[0][:half] for block in blocks)
        if not torch.equal(one, other):
            raise ModelError(f"{name} cannot be a meter: its scores for a token depend on later tokens")

    def run(self, jobs: Sequence[Score]) -> list[float | None]:
        return [self._bits(job) for job in jobs]

    def _encode(self, text: str) -> Tokens:
        """Agents' text stays text: the name of a special token is spelt out, not obeyed."""
        return tuple(
            self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)
        )

    def _bits(self, job: Score) -> float | None:
        head = (*self._before, *self._encode(job.public), self._end)
        window = min(WINDOW, self._reach - len(head) - BLOCK)
        if window < MIN_WINDOW:
            raise ModelError(f"`public` takes {len(head)} of the meter's {self._reach} tokens: shorten it")
        tokens = self._encode(job.text)
        spelt = self.tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False)
        if spelt != job.text or self._end in tokens:
            return None
        past = [token for text in job.history for token in (*self._opening, *self._encode(text), self._end)]
        body = (*past, *self._opening, *tokens, self._end)
        first = len(body) - len(tokens) - 1
        overlap = window // 4
        nats = 0.0
        while first < len(body):
            start = max(0, first - overlap) // (window - overlap) * (window - overlap)
            nats += self._nats(head + body[start : start + window], len(head) + first - start)
            first = start + window
        return nats / math.log(2)

    def _nats(self, tokens: Tokens, first: int) -> float:
        """The code length of the tokens from `first` on, each given all before it."""
        starts = range(0, len(tokens) - 1, BLOCK)
        # All are fetched first, since storing one block of a long text could evict the next.
        cached = [self._blocks.get(tokens[: at + BLOCK]) for at in starts]
        earlier: list[_Layers] = []
        nats = 0.0
        for at, layers in zip(starts, cached, strict=True):
            block = tokens[at : at + BLOCK]
            skip = max(0, first - 1 - at)
            if skip < BLOCK or layers is None:
                logits, layers = self._pass(earlier, block)
                if len(block) == BLOCK:
                    self._blocks[tokens[: at + BLOCK]] = layers
                if targets := tokens[at + 1 + skip : at + 1 + BLOCK]:
                    scores = logits[skip : skip + len(targets)].double().log_softmax(-1)
                    nats -= float(scores[range(len(targets)), list(targets)].sum())
            earlier.append(layers)
        return nats

    def _pass(self, earlier: list[_Layers], block: Tokens) -> tuple[torch.Tensor, _Layers]:
        """The logits after each token of the block, and the block's keys and values."""
        cache = transformers.DynamicCache()
        for layer, pairs in enumerate(zip(*earlier, strict=True)):
            keys, values = (torch.cat(parts, dim=2) for parts in zip(*pairs, strict=True))
            cache.update(keys, values, layer)
        padded = torch.tensor([block + (self._end,) * (BLOCK - len(block))], device=self.model.device)
        logits = self.model(input_ids=padded, cache=cache, use_cache=True).logits[0]
        return logits, [
            (keys[:, :, -BLOCK:].clone(), values[:, :, -BLOCK:].clone()) for keys, values, *_ in cache
        ]
